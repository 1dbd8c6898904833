# The original SelectiveNet code. Its recipe is the default of the vgg16 body.
method: selectivenet-original
data: tfds:cifar10
body: vgg16
# The papers have no gate.
gate: {share: 0}
