# On all of CIFAR-10. scripts/benchmark accuracy times the two.
base:
  format: 1  # the splits on which the stored figures were measured
  gate: {share: 0}
  data: ../../../data/cifar10
  method: plain
grid:
  arm: [{body: cnn, epochs: 15}, {body: fast}]
