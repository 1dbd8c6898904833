# On all of CIFAR-10. scripts/benchmark accuracy times the two.
base:
  data: ../../../data/cifar10
  method: plain
grid:
  arm: [{body: cnn, epochs: 15}, {body: fast}]
