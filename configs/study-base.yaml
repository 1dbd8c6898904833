# What the short runs of docs/results.md have in common. scripts/study/run writes the data.
data: {source: ../data/cifar10.npz, image_size: 24}
body: fast
epochs: 4
