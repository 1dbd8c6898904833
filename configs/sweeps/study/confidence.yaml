# The confidence paper's eight arms on a frozen body, and three with much more smoothing.
# For CIFAR-10H, give its table as --data.
base:
  data: ../../../data/wikiart-titles.csv
  model: {frozen: true, min_side: 96}
  selector: softmax
grid:
  seed: [0, 1, 2]
  arm:
    - {method: plain}
    - {method: ls}
    - {method: mcls}
    - {method: hcls}
    - {method: mccl-mcls}
    - {method: mccl-hcls}
    - {method: hccl-mcls}
    - {method: hccl-hcls}
    - {name: ls-large, method: ls, smoothing.alpha: 0.3}
    - {name: mcls-large, method: mcls, smoothing.gamma: 0.3}
    - {name: hcls-large, method: hcls, smoothing.gamma: 0.3}
