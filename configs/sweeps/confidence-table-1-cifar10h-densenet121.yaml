# The confidence paper, table 1: the columns for cifar10h with densenet121.
base: ../confidence-cifar10h-densenet121.yaml
grid:
  method: [plain, ls, mcls, hcls, mccl-mcls, mccl-hcls, hccl-mcls, hccl-hcls]
  seed: [0, 1, 2]
