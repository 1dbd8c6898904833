# For images, if you train from scratch. Where pretrained weights may be used, train needs no config
# and is far more accurate. As flags: --body fast --set inference.flips=true
# docs/results.md has the evidence for the method. Flips double the work of an answer, but lowered
# the validation AURC on clean and on noisy CIFAR-10, which smoothing and weight averaging did not.
method: ranked
body: fast
inference: {flips: true}
