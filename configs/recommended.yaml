# For images, if you train from scratch. Where pretrained weights may be used, train needs no config
# and is far more accurate. As flags: --body fast --method plain --set inference.flips=true
# docs/results.md has the evidence, and the parts that did not pay.
method: plain
body: fast
inference: {flips: true}
gate: {share: 0.02}
