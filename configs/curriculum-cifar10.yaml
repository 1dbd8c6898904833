# The curriculum paper's recipe. Batch size, momentum's form and augmentation, which the paper
# leaves out, are the original SelectiveNet code's.
method: curriculum
data: tfds:cifar10
body: cnn
selector: head
epochs: 300
batch_size: 128
# With no warm-up, the paper's own selection head is stuck at 1 after a few steps.
model: {l2: 0.0005, head: original}
curriculum: {start: 0.04, growth: 1.9, step_length: 100}
training:
  optimizer: sgd
  learning_rate: 0.1
  warmup: 0
  schedule: step
  decay_epochs: 25
  decay_factor: 0.5
  step_decay: 0.000001
augmentation: {rotation: 15, shift: 0.1, flip: true}
# The papers have no gate.
gate: {share: 0}
