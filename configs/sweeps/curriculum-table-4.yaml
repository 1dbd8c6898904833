# The curriculum paper, table 4: CIFAR-100 with VGG-16.
base: ../curriculum-cifar10.yaml
grid:
  data: [tfds:cifar100]
  body: [vgg16]
  method: [curriculum, selectivenet]
  coverage: [0.95, 0.9, 0.85, 0.8, 0.75, 0.7]
  seed: [0, 1, 2]
