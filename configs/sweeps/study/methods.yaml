# The published methods, with one body and one recipe. Give another set as --data.
base: ../../study-base.yaml
grid:
  seed: [0, 1, 2]
  method: [plain, selectivenet, curriculum, curriculum-vanilla, gamblers, sat]
