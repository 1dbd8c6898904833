# For text: selcurr-keras train configs/recommended-text.yaml --data tickets.csv --out runs/tickets
# For a quicker and rougher run, add: --set model.frozen=true
# docs/results.md has the evidence.
method: plain
body: minilm
