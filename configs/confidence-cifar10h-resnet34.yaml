# The confidence paper's image setting with ResNet-34. It trains on CIFAR-10H's 10,000 images and
# tests on CIFAR-10's 50,000 training images. docs/methods.md lists the differences.
method: hccl-hcls
data: tfds:cifar10_h
body: resnet34
selector: softmax
epochs: 200
batch_size: 1024
model: {min_side: 64, dropout: 0}
smoothing: {alpha: 0.1, gamma: 0.01}
difficulty: {reference_share: 1}
curriculum: {admitted: 0.8, mask_epochs: 20}
training:
  optimizer: sgd
  learning_rate: 0.1
  nesterov: false
  warmup: 0
  schedule: step
  decay_epochs: [60, 120, 160]
  decay_factor: 0.2
  # Keras applies decay outside the momentum of 0.9, so this matches a coupled 5e-4.
  weight_decay: 0.005
augmentation: {shift: 0.125, flip: true}
# The papers have no gate.
gate: {share: 0}
