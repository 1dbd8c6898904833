# The curriculum paper, table 3: SVHN, whose digits are not flipped.
base: ../curriculum-cifar10.yaml
grid:
  data: [tfds:svhn_cropped]
  augmentation.flip: [false]
  method: [curriculum, selectivenet]
  coverage: [0.95, 0.9, 0.85, 0.8, 0.75, 0.7]
  seed: [0, 1, 2]
