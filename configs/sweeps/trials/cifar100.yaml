base: ../../trial-images.yaml
grid:
  data: [{data: ../../../data/cifar100-part.npz}]
  seed: [0, 1, 2]
  method: [plain, selectivenet, curriculum]
