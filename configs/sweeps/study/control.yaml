# Our side of the control against the original code in docs/results.md: 1,500 steps of its recipe,
# with a quarter of its batch and of its learning rate.
base:
  data: ../../../data/cifar10-control.npz
  method: selectivenet-original
  body: vgg16
  coverage: 0.8
  epochs: 10
  batch_size: 32
  training: {learning_rate: 0.025, decay_epochs: 4}
  gate: {share: 0}
  speed: {precision: float32}
grid:
  seed: [0, 1]
