# The curriculum paper's CIFAR-10 runs at 80% coverage, with its schedule shortened five times.
base: ../../curriculum-cifar10.yaml
grid:
  data: [{data: ../../../data/cifar10-png}]
  epochs: [60]
  training.decay_epochs: [5]
  selector: [auto]
  seed: [0, 1, 2]
  method: [plain, selectivenet, curriculum]
