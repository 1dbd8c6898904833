# The confidence paper, table 1: the columns for wikiart with bert.
base: ../confidence-wikiart-bert.yaml
grid:
  method: [plain, ls, mcls, hcls, mccl-mcls, mccl-hcls, hccl-mcls, hccl-hcls]
  seed: [0, 1, 2]
