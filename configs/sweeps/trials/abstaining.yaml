# Objectives with an abstain output. Their rows go into the table of cifar10.yaml.
base: ../../trial-images.yaml
grid:
  seed: [0, 1, 2]
  method: [gamblers, sat]
