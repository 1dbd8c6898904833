base: ../../trial-images.yaml
grid:
  seed: [0, 1, 2]
  method: [plain, selectivenet, curriculum, curriculum-vanilla, curriculum-transfer]
