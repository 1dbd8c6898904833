# The recommended config beside two methods with nothing else set, on data that did not shape it.
base: ../../recommended.yaml
grid:
  seed: [0, 1, 2]
  data: [../../../data/fashion.npz]
  arm:
    - {name: recommended}
    - {name: plain, body: small-cnn, inference.flips: false}
    - {name: curriculum, body: small-cnn, inference.flips: false, method: curriculum}
