# The confidence paper, table 1: the columns for cifar10h with resnet34.
base: ../confidence-cifar10h-resnet34.yaml
grid:
  method: [plain, ls, mcls, hcls, mccl-mcls, mccl-hcls, hccl-mcls, hccl-hcls]
  seed: [0, 1, 2]
