"""What allowing for copies costs in certified coverage, on real data.

Each seed splits and trains twice: as `train` does, and as if every example were distinct.
"""

from dataclasses import replace
from typing import Any
from unittest import mock

import click
import numpy as np

from keras_selcurr.data.examples import Examples
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.progress import quietly
from keras_selcurr.runs.config.load import load_config, parse_assignments
from keras_selcurr.workflows import prepare


def all_distinct(parts: list[Examples], kind: str) -> list[Examples]:
    return [replace(part, copies=np.arange(1, len(part) + 1, dtype=np.uint64)) for part in parts]


def share_accepted(settings: dict[str, Any]) -> float:
    from keras_selcurr.workflows.finish import train_in_memory

    with quietly():
        result = train_in_memory(prepare.prepare(load_config(settings=settings)))
    assert result.test is not None
    return float(result.model.rule.accepts(result.test.by(result.model.selector)).mean())


@click.command(help=__doc__)
@click.argument("assignments", nargs=-1, metavar="data=SOURCE max_risk=R [KEY=VALUE]...")
@click.option("--seeds", default=5, show_default=True)
def main(assignments: tuple[str, ...], seeds: int) -> None:
    start_tensorflow()
    print("seed  allowing for copies  ignoring them")
    shares = []
    for seed in range(seeds):
        settings = parse_assignments(assignments) | {"data.split_seed": seed}
        ours = share_accepted(settings)
        with mock.patch.object(prepare, "with_copies", all_distinct):
            shares.append([ours, share_accepted(settings)])
        print("{:4} {:20.1%} {:14.1%}".format(seed, *shares[-1]), flush=True)
    print("mean {:20.1%} {:14.1%}".format(*np.mean(shares, axis=0)))


if __name__ == "__main__":
    main()
