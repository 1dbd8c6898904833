"""Many runs, one after another, with their reference models in common."""

import collections
import time
import traceback
from pathlib import Path

from tqdm import tqdm

from keras_selcurr import files
from keras_selcurr.commands.resuming import fit_key
from keras_selcurr.commands.train import SweepPart, train_run
from keras_selcurr.config.schema import Config
from keras_selcurr.errors import InputError, SelcurrError, out_of_memory
from keras_selcurr.pipeline.prepare import Datasets
from keras_selcurr.progress import say
from keras_selcurr.runs.changes import exclusive, is_vacant
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.store import Store


def sweep(runs: dict[str, Config], out: Path, export: bool = True) -> None:
    """Finished runs are checked and passed over, and a run that fails does not stop the rest."""
    loaded: Datasets = {}
    twins = collections.defaultdict(list)
    for name, config in runs.items():
        twins[fit_key(config)].append(RunFolder(out / name))
    if not is_vacant(out) and not (out / "sweep.json").exists():
        raise InputError(f"{out} exists and is no sweep. Choose a new or empty folder as --out.")
    failures: dict[str, str] = {}
    mistakes = 0
    seconds: list[float] = []
    with exclusive(out):
        files.write_text(out / "sweep.json", files.to_json({"format": 1, "runs": list(runs)}))
        files.remove_partials(out / "shared")
        waiting = {name for name in runs if not RunFolder(out / name).metrics_file.exists()}
        for number, (name, config) in enumerate(runs.items(), 1):
            left = sum(seconds) / len(seconds) * len(waiting) if seconds else None
            estimate = f" (about {tqdm.format_interval(left)} left in all)" if left else ""
            say(f"\nRun {number} of {len(runs)}: {name}{estimate}")
            began = time.monotonic()
            try:
                part = SweepPart(Store(out / "shared"), export, loaded, twins[fit_key(config)])
                train_run(config, RunFolder(out / name), resume=True, sweep=part)
            except Exception as error:
                cause = out_of_memory(error)
                failures[name] = cause or str(error).strip() or type(error).__name__
                mistakes += isinstance(error, InputError)
                expected = cause or isinstance(error, SelcurrError | OSError)
                say(f"Failed: {failures[name]}" if expected else traceback.format_exc())
            if name in waiting:
                waiting.remove(name)
                seconds.append(time.monotonic() - began)
    if failures:
        causes = "".join(f"\n  {name}: {cause.splitlines()[0]}" for name, cause in failures.items())
        raise (InputError if mistakes == len(runs) else SelcurrError)(
            f"{len(failures)} of {len(runs)} runs failed:{causes}\nThe others are in {out}. "
            "The same command tries these again; first delete any whose settings you change."
        )
