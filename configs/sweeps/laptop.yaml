# Eighteen short runs on the digits, from three reference models: minutes on a laptop.
base:
  data: digits
  epochs: 10
  gate: {share: 0}
grid:
  method: [curriculum, curriculum-vanilla, selectivenet]
  coverage: [0.9, 0.8]
  seed: [0, 1, 2]
