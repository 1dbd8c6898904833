# The curriculum paper, tables 5 and 6: the ablation on CIFAR-10.
base: ../curriculum-cifar10.yaml
grid:
  method: [curriculum, selectivenet, curriculum-transfer, curriculum-vanilla]
  coverage: [0.95, 0.9, 0.85, 0.8, 0.75, 0.7]
  seed: [0, 1, 2]
