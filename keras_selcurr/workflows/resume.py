"""A run's settings and data must stay the same over time, and across its workers."""

import dataclasses
from typing import Any

from keras_selcurr.data.job import Job
from keras_selcurr.errors import InputError
from keras_selcurr.runs import migrations
from keras_selcurr.runs.config.cluster import cluster
from keras_selcurr.runs.config.load import beneath
from keras_selcurr.runs.config.objectives import OBJECTIVES
from keras_selcurr.runs.config.schema import Config, SharedSettings
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.folder import RunFolder

# The data may have moved: its content is what has to be the same.
_PLACES = ("data.source", "data.validation_source", "data.test_source", "data.extra_sources")


def as_begun(run: RunFolder, asked: Config) -> Config:
    """Give the config what a migrated run needs to go on as it began."""
    return beneath(asked, migrations.kept_on_resume(run.stored_format, run.config().flat()))


def resumable(run: RunFolder, job: Job, asked: Config) -> Job:
    """Check that the job is the one that the run began with, and return it to go on with.

    `asked` is its config before the recipe filled it in.
    """
    stored = run.config()
    used = stored.pretrained_bodies.values()
    if all(asked.at_revision(body) in (body, stored.at_revision(body)) for body in used):
        # Whatever the hub has published since.
        job = dataclasses.replace(job, config=job.config.updated({"revisions": stored.revisions}))
    was, now = _identity(stored, run.facts()), _identity(job.config, job.facts)
    if changes := _changes(was, now, "{key} was {was}, and is now {now}", "then", "now"):
        raise InputError(
            f"--resume needs the settings and the data that {run.home} began with, but "
            f"{changes}. Restore them, or start afresh with --overwrite."
        )
    return job


def fit_key(config: SharedSettings) -> str:
    """Return a key that is the same for configs which train the same weights."""
    follows = {"name", "method", "selector", "max_risk", "class_risk", "delta", "inference", "gate"}
    follows |= {"max_miss", "review_cost", "mistake_cost", "accept"}
    flat = config.flat()
    is_paced_by_coverage = flat.get("curriculum.kind") == "coverage"
    if not (OBJECTIVES[flat["objective.kind"]].aims_at_coverage or is_paced_by_coverage):
        follows.add("coverage")
    return config.model_dump_json(exclude=follows)


def check_workers_match(job: Job, fitting: bool = True) -> bool:
    """Check that all workers have one job, and return the chief's `fitting`."""
    if cluster().workers == 1:
        return fitting
    from keras_selcurr.training import workers

    chief, *others = workers.exchange(_identity(job.config, job.facts) | {"fitting": fitting})
    for rank, other in enumerate(others, 1):
        if not chief["settings"]["revisions"]:  # it resumes a run that recorded none
            del other["settings"]["revisions"]
        wording = "{key} is {now}, not {was}"
        if changes := _changes(chief, other, wording, "on the chief", "there"):
            raise InputError(
                f"All workers need the same settings and data, but on worker {rank} {changes}. "
                "Give each the same command."
            )
    return chief["fitting"]


def _identity(config: SharedSettings, facts: Facts) -> dict[str, Any]:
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
