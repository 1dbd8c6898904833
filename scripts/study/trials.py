"""Train the runs of a sweep that its table lacks, and add each run's figures as it ends.

The table, not the run folders, says what is done, so another machine can go on from it.
"""

import time
from pathlib import Path

import click
from tables import Outcome, read_table

from keras_selcurr.research.sweep import load_sweep
from keras_selcurr.runs.changes import Store
from keras_selcurr.runs.config.resolved import NetworkConfig
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.workflows.prepare import Datasets
from keras_selcurr.workflows.train import SweepPart, train_run


def outcome(run: RunFolder, core_seconds: int) -> Outcome:
    config, speed, history = run.config(), run.record().speed, run.history()
    validation, test = run.predictions("validation"), run.predictions("test")
    assert validation and test and speed and isinstance(config, NetworkConfig)
    return Outcome(config, str(speed["precision"]), history, validation, test, core_seconds)


@click.command(help=__doc__)
@click.argument("sweep", type=click.Path(exists=True, path_type=Path))
@click.argument("table", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="For the run folders.")
@click.option("--seed", "seeds", multiple=True, type=int, help="Only these.")
@click.option("--arm", "arms", multiple=True, help="Only these.")
@click.option("--detailed", is_flag=True, help="Also keep each run's answers, beside the table.")
def main(
    sweep: Path,
    table: Path,
    out: Path,
    seeds: tuple[int, ...],
    arms: tuple[str, ...],
    detailed: bool,
) -> None:
    loaded: Datasets = {}
    for name, config in load_sweep(sweep, {}).items():
        done = {(row["arm"], int(row["seed"])) for row in read_table(table)}
        arm, seed = config.name or config.method, config.seed
        if (arm, seed) in done or seed not in (seeds or [seed]) or arm not in (arms or [arm]):
            continue
        began, run = time.process_time(), RunFolder(out / name)
        part = SweepPart(Store(out / "shared"), False, loaded, [])
        train_run(config, run, resume=True, sweep=part)
        outcome(run, round(time.process_time() - began)).add_to(table, detailed)


if __name__ == "__main__":
    main()
