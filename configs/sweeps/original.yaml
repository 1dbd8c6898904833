# What the original SelectiveNet code's train.py runs, three times over.
base: ../original-cifar10.yaml
grid:
  method: [selectivenet-original]
  coverage: [0.95, 0.9, 0.85, 0.8, 0.75, 0.7]
  seed: [0, 1, 2]
