"""Write a balanced part of an image source as an .npz. Its own splits are kept apart."""

from pathlib import Path

import click
import numpy as np

from keras_selcurr.environment import start_tensorflow

# The splits from which the stored trials drew their parts.
_AS_STORED = {"format": 1, "method": "curriculum"}


@click.command(help=__doc__)
@click.argument("source")
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--train", default=8000, show_default=True)
@click.option("--validation", default=2000, show_default=True)
@click.option("--test", default=5000, show_default=True)
@click.option("--every", default=1, help="Keep every nth class, in the order of their names.")
def main(source: str, out: Path, every: int, **sizes: int) -> None:
    start_tensorflow()
    from keras_selcurr.runs.config.load import combine, layer
    from keras_selcurr.workflows.prepare import prepare

    job = prepare(combine(layer(_AS_STORED | {"data": source}, once=True), {}))
    random, arrays = np.random.default_rng(0), {}
    classes = np.array(job.facts.classes)[::every]
    for split, suffix in (("train", "train"), ("validation", "val"), ("test", "test")):
        examples, count = getattr(job.splits, split), round(sizes[split] / len(classes))
        members = [np.flatnonzero(examples.labels == every * n) for n in range(len(classes))]
        rows = random.permutation(np.concatenate([random.choice(m, count, False) for m in members]))
        # The stored trials' next split follows these two draws.
        random.random(len(rows)), random.integers(1, len(classes), len(rows))
        arrays[f"x_{suffix}"] = examples.inputs[rows]
        arrays[f"y_{suffix}"] = classes[examples.labels[rows] // every]
    out.parent.mkdir(parents=True, exist_ok=True)
    np.savez(out, **arrays)


if __name__ == "__main__":
    main()
