# Candidates for the recommended config, on plain training. All but the first add one part to flips.
base: ../../study-base.yaml
grid:
  seed: [0, 1, 2]
  common: [{method: plain, inference.flips: true}]
  arm:
    - {name: flips}
    - {name: smoothing, smoothing: uniform}
    - {name: averaging, training.averaging: 0.25}
    # A mask that never opens leaves out the tenth whose labels the reference model doubts most.
    - {name: dropping, curriculum: {kind: mask, admitted: 0.9, mask_epochs: 10000}, difficulty: model-confidence}
    - {name: pretrained, body: resnet18, model: {frozen: true, min_side: 80}, epochs: 10}
