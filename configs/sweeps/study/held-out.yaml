# The recommended config beside two methods with nothing else set, on data that did not shape it.
base: ../../recommended.yaml
# The study compares methods, so it has no gate.
grid:
  seed: [0, 1, 2]
  data: [../../../data/fashion.npz]
  arm:
    - {name: recommended, gate.share: 0}
    - {name: plain, body: small-cnn, inference.flips: false, gate.share: 0}
    - {name: curriculum, body: small-cnn, inference.flips: false, method: curriculum, gate.share: 0}
