# The curriculum paper, CIFAR-10: error (table 1), steps to converge (7), coverage violation (8).
base: ../curriculum-cifar10.yaml
grid:
  method: [curriculum, selectivenet]
  coverage: [0.95, 0.9, 0.85, 0.8, 0.75, 0.7]
  seed: [0, 1, 2]
