# Fashion-MNIST chose nothing about the preset.
base: ../../trial-images.yaml
grid:
  data: [{data: ../../../data/fashion-part.npz}]
  seed: [0, 1, 2]
  method: [plain, ranked]
