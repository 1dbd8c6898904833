"""A run's settings and data must stay the same over time, and across its workers."""

from typing import Any

from keras_selcurr.config.schema import Config
from keras_selcurr.data.prepare import Job
from keras_selcurr.errors import InputError
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.training import workers

# The data may have moved: its content is what has to be the same.
_PLACES = ("data.source", "data.test_source")


def check_resumable(run: RunFolder, job: Job) -> None:
    was, now = _identity(run.config(), run.facts()), _identity(job.config, job.facts)
    if changes := _changes(was, now, "{key} was {was}, and is now {now}", "then", "now"):
        raise InputError(
            f"--resume needs the settings and the data that {run.path} began with, but "
            f"{changes}. Restore them, or start afresh with --overwrite."
        )


def agree(job: Job, fitting: bool = True) -> bool:
    """Check that all workers have one job, and return the chief's `fitting`."""
    chief, *others = workers.exchange(_identity(job.config, job.facts) | {"fitting": fitting})
    for rank, other in enumerate(others, 1):
        wording = "{key} is {now}, not {was}"
        if changes := _changes(chief, other, wording, "on the chief", "there"):
            raise InputError(
                f"All workers need the same settings and data, but on worker {rank} {changes}. "
                "Give each the same command."
            )
    return chief["fitting"]


def _identity(config: Config, facts: Facts) -> dict[str, Any]:
    return {"settings": config.flat(), "data": facts.fingerprints, "sizes": facts.examples}


def _changes(a: dict[str, Any], b: dict[str, Any], wording: str, at_a: str, at_b: str) -> str:
    changes = [
        wording.format(key=key, was=a["settings"].get(key), now=value)
        for key, value in b["settings"].items()
        if value != a["settings"].get(key) and key not in _PLACES
    ]
    changes += [
        f"the {split} data differs ({a['sizes'].get(split, 0):,} examples {at_a}, "
        f"{b['sizes'][split]:,} {at_b})"
        for split, fingerprint in b["data"].items()
        if a["data"].get(split) != fingerprint
    ]
    return "; ".join(changes)
