# For images: selcurr-keras train configs/recommended.yaml --data photos/ --out runs/photos
# With few or noisy labels on photographs, also try: --body resnet18 --set model.frozen=true
# docs/results.md has the evidence, and the parts that did not pay.
method: plain
body: fast
inference: {flips: true}
