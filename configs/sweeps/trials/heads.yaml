# Heads that might beat softmax. Their rows go into the table of cifar10.yaml.
base: ../../trial-images.yaml
grid:
  seed: [0, 1, 2]
  arm:
    - {method: ranked}
    - {name: corrected, method: ranked, objective.ranking: 0}
    - {name: out-of-fold, method: curriculum, difficulty: out-of-fold, objective.teaching: 1}
    - {method: distilled}
