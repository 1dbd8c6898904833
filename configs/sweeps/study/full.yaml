# The published methods and the recommended config on all of CIFAR-10, with the whole recipe of fast.
base:
  data: ../../../data/cifar10
  body: fast
grid:
  seed: [0, 1, 2]
  arm:
    - {method: plain}
    - {method: selectivenet}
    - {method: curriculum}
    - {method: curriculum-vanilla}
    - {method: gamblers}
    - {method: sat}
    - {name: recommended, method: plain, inference.flips: true}
