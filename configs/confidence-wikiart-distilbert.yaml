# The confidence paper's text setting with distilbert-base-uncased. Give the CSV of titles and votes
# as --data, or put it where the next lines expect it. docs/methods.md lists the differences.
method: hccl-hcls
data: ../data/wikiart-titles.csv
body: distilbert
selector: softmax
epochs: 50
batch_size: 32
model: {max_tokens: 30, dropout: 0.1}
smoothing: {alpha: 0.1, gamma: 0.01}
difficulty: {reference_share: 1}
curriculum: {admitted: 0.8, mask_epochs: 5}
training: {optimizer: adamw, learning_rate: 0.00002, schedule: linear, warmup: 0}
# The papers have no gate.
gate: {share: 0}
