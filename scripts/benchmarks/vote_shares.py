"""What a blend gains from votes. Each split trains with the labels alone, and with them.

Figures are in % on the test split. A difference has its 95% interval over the splits.
"""

from typing import Any

import click
import numpy as np

from keras_selcurr.progress import quietly
from keras_selcurr.research.differences import paired_difference
from keras_selcurr.runs.config.load import load_config, parse_assignments
from keras_selcurr.selection.records import Metrics
from keras_selcurr.workflows.finish import train_in_memory
from keras_selcurr.workflows.prepare import prepare


def tested(settings: dict[str, Any]) -> Metrics:
    with quietly():
        result = train_in_memory(prepare(load_config(None, {"method": "solved"}, settings)))
    metrics = result.model.measure(result.test)
    assert metrics is not None
    return metrics


@click.command(help=__doc__)
@click.argument("assignments", nargs=-1, metavar="data=SOURCE [KEY=VALUE]...")
@click.option("--splits", default=5, show_default=True, type=click.IntRange(2))
def main(assignments: tuple[str, ...], splits: int) -> None:
    settings = [parse_assignments(assignments) | {"data.split_seed": n} for n in range(splits)]
    arms = [[tested(s | {"objective.votes": votes}) for s in settings] for votes in (False, True)]
    print("measure    labels   votes  difference")
    for name in ("accuracy", "ece", "aurc", "nll"):
        labels, votes = ([100 * getattr(metrics, name) for metrics in arm] for arm in arms)
        paired = paired_difference(dict(enumerate(votes)), dict(enumerate(labels)))
        assert paired is not None
        difference = "{:+.2f} [{:+.2f}, {:+.2f}]".format(paired["mean"], *paired["interval"])
        print(f"{name:9}{np.mean(labels):8.2f}{np.mean(votes):8.2f}  {difference}")


if __name__ == "__main__":
    main()
