# The curriculum paper's regime on one core: 5,120 steps, after which the training set is fitted.
# scripts/study/trials writes the data.
data: {source: ../data/cifar10-part.npz, image_size: 24}
method: curriculum
body: fast
epochs: 64
batch_size: 64
model: {l2: 0.0005}
curriculum: {step_length: 100}
training: {optimizer: sgd, learning_rate: 0.05, schedule: cosine, weight_decay: 0}
# Runs are paired by seed across processors, of which only some would choose bfloat16.
speed: {precision: float32}
# The papers have no gate.
gate: {share: 0}
