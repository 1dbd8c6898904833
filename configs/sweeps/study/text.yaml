# Candidates for the recommended text config.
base:
  data: ../../../data/wikiart-titles.csv
grid:
  seed: [0, 1, 2]
  arm:
    - {name: frozen, method: plain, model.frozen: true}
    - {name: frozen-curriculum, model.frozen: true}
    - {name: frozen-distilbert, method: plain, body: distilbert, model.frozen: true}
    - {name: fine-tuned, method: plain}
