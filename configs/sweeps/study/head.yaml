# What mends the selection head? Each arm changes one thing in curriculum or in selectivenet.
base: ../../study-base.yaml
grid:
  seed: [0, 1, 2]
  arm:
    - {name: small-lambda, objective.penalty: 2}
    - {name: balanced-pacing, curriculum.start: 0.3, curriculum.balanced: true}
    - {name: by-confidence, difficulty: model-confidence}
    - {name: taught, difficulty: model-confidence, objective.teaching: 1}
    - {name: second-phase, curriculum.delay: 0.5}
    - {name: longer, epochs: 12, method: selectivenet}
