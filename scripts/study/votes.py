"""Write CIFAR-10H's table of votes for the lossless pictures, and a test set from the others.

VOTES names JPEG copies of CIFAR-10's test pictures, and LOSSLESS has `train/` and `test/` with
other file names. Each JPEG is matched to the nearest lossless picture of its class. The paper
trains on those 10,000 pictures, so a random part of `train/` becomes the test split.
"""

import os
from pathlib import Path

import click
import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import pairwise_distances_argmin


def pixels(files: list[Path]) -> np.ndarray:
    return np.stack([np.asarray(Image.open(f).convert("RGB"), np.float64).ravel() for f in files])


@click.command(help=__doc__)
@click.argument("votes", type=click.Path(exists=True, path_type=Path))
@click.argument("lossless", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--test", default=1000, show_default=True, help="Test pictures of each class.")
def main(votes: Path, lossless: Path, out: Path, test: int) -> None:
    table, random, tests = pd.read_csv(votes).assign(split="train"), np.random.default_rng(0), []
    for label, rows in table.groupby("label"):
        files = sorted((lossless / "test" / str(label)).glob("*.png"))
        copies = pixels([votes.parent / name for name in rows.image])
        nearest = pairwise_distances_argmin(copies, pixels(files))
        if len(set(nearest)) < len(rows):
            raise click.ClickException(f"The pictures of {label} do not match one to one.")
        table.loc[rows.index, "image"] = [os.path.relpath(files[i], out.parent) for i in nearest]
        others = sorted((lossless / "train" / str(label)).glob("*.png"))
        drawn = random.choice(len(others), test, replace=False)
        names = [os.path.relpath(others[i], out.parent) for i in drawn]
        # A test picture has no votes, so its label counts as one.
        tests.append(pd.DataFrame({"image": names, "label": label, f"votes_{label}": 1}))
    pd.concat([table, pd.concat(tests).assign(split="test")]).to_csv(out, index=False)


if __name__ == "__main__":
    main()
