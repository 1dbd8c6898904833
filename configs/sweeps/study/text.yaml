# Candidates for the recommended text config.
base:
  format: 1  # the splits on which the stored figures were measured
  gate: {share: 0}
  data: ../../../data/wikiart-titles.csv
grid:
  seed: [0, 1, 2]
  arm:
    - {name: frozen, method: plain, model.frozen: true}
    - {name: frozen-curriculum, method: curriculum, model.frozen: true}
    - {name: frozen-distilbert, method: plain, body: distilbert, model.frozen: true}
    - {name: fine-tuned, method: plain}
