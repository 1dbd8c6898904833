"""Many runs, one after another, with their reference models in common."""

import time
import traceback
from pathlib import Path

import keras
from tqdm import tqdm

from keras_selcurr import files
from keras_selcurr.config.schema import Config
from keras_selcurr.errors import InputError, SelcurrError
from keras_selcurr.progress import say
from keras_selcurr.runs.folder import RunFolder, exclusive, is_vacant
from keras_selcurr.runs.store import Store
from keras_selcurr.workflows.conclude import SweepPart
from keras_selcurr.workflows.train import train


def sweep(runs: dict[str, Config], out: Path, export: bool = True) -> None:
    """Finished runs are checked and passed over, and a run that fails does not stop the rest."""
    part = SweepPart(Store(out / "shared"), export)
    if not is_vacant(out) and not (out / "sweep.json").exists():
        raise InputError(f"{out} exists and is no sweep. Choose a new or empty folder as --out.")
    failures: dict[str, str] = {}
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
                keras.backend.clear_session()
                train(config, RunFolder(out / name), resume=True, sweep=part)
            except Exception as error:
                failures[name] = str(error).strip() or type(error).__name__
                expected = isinstance(error, SelcurrError | OSError)
                say(f"Failed: {error}" if expected else traceback.format_exc())
            if name in waiting:
                waiting.remove(name)
                seconds.append(time.monotonic() - began)
    if failures:
        causes = "".join(f"\n  {name}: {cause.splitlines()[0]}" for name, cause in failures.items())
        raise SelcurrError(
            f"{len(failures)} of {len(runs)} runs failed:{causes}\nThe others are in {out}. "
            "The same command tries these again; first delete any whose settings you change."
        )
