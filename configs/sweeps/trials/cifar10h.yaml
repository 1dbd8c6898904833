# The confidence paper's table 1 for images, on one core: about half an hour a run.
# scripts/study/votes.py writes the data. docs/results.md says how the recipe was chosen.
base:
  format: 1  # the splits on which the stored figures were measured
  gate: {share: 0}
  data: {source: ../../../data/cifar10h-png.csv, validation_share: 0.1}
  body: resnet34
  selector: softmax
  epochs: 10
  batch_size: 128
  model: {min_side: 64, dropout: 0}
  difficulty: {reference_share: 1}
  augmentation: {shift: 0.125, flip: true}
grid:
  seed: [0, 1, 2]
  method: [plain, ls, mcls, hcls, mccl-mcls, mccl-hcls, hccl-mcls, hccl-hcls]
