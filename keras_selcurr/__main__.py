from keras_selcurr.cli import main

main(prog_name="selcurr-keras")
