"""Write a part of an image source as an .npz, with rarer classes and wrong labels if asked.

The source's own splits are kept apart. Validation is made like training, since a user with noisy
labels has no clean ones to tune on. The test split stays balanced and clean.
"""

from pathlib import Path

import click
import numpy as np

from keras_selcurr.environment import start_tensorflow


@click.command(help=__doc__)
@click.argument("source")
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--train", default=8000, show_default=True)
@click.option("--validation", default=2000, show_default=True)
@click.option("--test", default=5000, show_default=True)
@click.option("--every", default=1, help="Keep every so many classes, by name.")
@click.option("--imbalance", default=1.0, help="The largest class over the smallest.")
@click.option("--noise", default=0.0, help="The share of labels changed to another class.")
def main(source: str, out: Path, every: int, imbalance: float, noise: float, **sizes: int) -> None:
    start_tensorflow()
    from keras_selcurr.config.load import load_config
    from keras_selcurr.pipeline.prepare import prepare

    job, random, arrays = prepare(load_config(None, {"data": source})), np.random.default_rng(0), {}
    classes = np.array(job.facts.classes)[::every]
    for split, suffix in (("train", "train"), ("validation", "val"), ("test", "test")):
        examples, clean = getattr(job.splits, split), split == "test"
        shares = np.geomspace(1, 1 if clean else imbalance, len(classes))[::-1]
        counts = np.round(sizes[split] * shares / shares.sum()).astype(int)
        members = [np.flatnonzero(examples.labels == every * n) for n in range(len(classes))]
        drawn = [random.choice(m, n, replace=False) for m, n in zip(members, counts, strict=True)]
        rows = random.permutation(np.concatenate(drawn))
        changed = random.random(len(rows)) < (0 if clean else noise)
        labels = examples.labels[rows] // every
        labels = labels + changed * random.integers(1, len(classes), len(rows))
        arrays[f"x_{suffix}"] = examples.inputs[rows]
        arrays[f"y_{suffix}"] = classes[labels % len(classes)]
    out.parent.mkdir(parents=True, exist_ok=True)
    np.savez(out, **arrays)


if __name__ == "__main__":
    main()
