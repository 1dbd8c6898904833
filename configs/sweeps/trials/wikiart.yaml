# The confidence paper's regime: a body that is fine-tuned until `plain` is overconfident.
base:
  format: 1  # the splits on which the stored figures were measured
  gate: {share: 0}
  data: ../../../data/wikiart-titles.csv
  body: minilm
  selector: softmax
  epochs: 6
  model: {max_tokens: 30}
  difficulty: {reference_share: 1}
grid:
  seed: [0, 1, 2]
  method: [plain, ls, hcls, mccl-mcls, hccl-hcls]
