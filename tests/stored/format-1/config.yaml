format: 1
method: curriculum
body: tests.bodies:tiny
coverage: 0.8
selector: softmax
max_risk: null
delta: 0.05
epochs: 5
batch_size: 19
seed: 0
data:
  source: ../pictures
  test_source: null
  split_seed: 0
  test_share: 0.2
  validation_share: 0.2
  max_validation: 5000
  image_size:
  - 12
  - 12
  channels: 3
  skip_broken: false
  image_column: image
  text_column: text
  label_column: label
  split_column: split
  group_column: group
  votes_prefix: votes_
model:
  pretrained: true
  frozen: false
  head: paper
  min_side: 64
  max_tokens: 128
  dropout: 0.0
  l2: 0.0
objective:
  kind: selective
  form: paper
  penalty: 32.0
  alpha: 0.5
  entropy: 0.0
  reward: 1.6
  momentum: 0.9
  warmup: null
  class_weights: none
smoothing:
  kind: none
  alpha: 0.1
  gamma: 0.01
difficulty:
  kind: mcd
  file: null
  dimensions: 32
  reference_share: 0.5
  transfer_body: resnet18
curriculum:
  kind: coverage
  balanced: false
  start: 0.04
  growth: 1.9
  step_length: 1
  admitted: 0.8
  mask_epochs: 2
training:
  optimizer: adamw
  learning_rate: 0.001
  schedule: cosine
  warmup: 0.05
  decay_epochs: 25
  decay_factor: 0.5
  step_decay: 0.0
  momentum: 0.9
  nesterov: true
  weight_decay: 0.01
  max_steps: null
augmentation:
  rotation: 0.0
  shift: 0.0
  flip: false
speed:
  tuned_layers: true
