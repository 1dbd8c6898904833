"""The commands `train` and `audit`, from Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_selcurr.api import PathLike, Run, Source
from keras_selcurr.runs.config.cluster import cluster
from keras_selcurr.runs.config.load import IN_MEMORY, load_config, source_name
from keras_selcurr.workflows import audit as auditing
from keras_selcurr.workflows.prepare import Sources
from keras_selcurr.workflows.train import start_training

if TYPE_CHECKING:
    import pandas as pd


def train(
    config: PathLike | None = None,
    *,
    out: PathLike,
    data: Source | None = None,
    test_data: Source | None = None,
    method: str | None = None,
    body: str | None = None,
    coverage: float | None = None,
    max_risk: float | None = None,
    delta: float | None = None,
    selector: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    label_column: str | None = None,
    effort: str | None = None,
    fine_tune: bool | None = None,
    class_risk: Mapping[Any, float] | None = None,
    extra_data: Source | list[Source] | None = None,
    validation_data: Source | None = None,
    columns: str | Sequence[str] | None = None,
    column_kinds: Mapping[str, str] | None = None,
    tags: bool | None = None,
    accept: str | None = None,
    max_miss: Mapping[Any, float] | None = None,
    review_cost: float | None = None,
    mistake_cost: float | Mapping[Any, float] | None = None,
    time_column: str | None = None,
    group_column: str | None = None,
    segment_column: str | None = None,
    tolerance: float | str | None = None,
    hierarchy: str | None = None,
    guess_column: str | None = None,
    confidence_column: str | None = None,
) -> Run:
    """Train, calibrate, evaluate and export, as `selcurr-keras train` does.

    Whatever you leave out is chosen to suit the data.

    Args:
        config: A YAML file of settings. The other arguments stand above it.
        out: The run's folder.
        data: A source's name or path, a pandas data frame with a table's columns, or a pair
            `(x, y)` of pictures, texts or rows of numbers and their labels.
        test_data: A second source, all of which is the test split.
        method: A preset, such as "blend", "solved", "ranked", "selectivenet" or "curriculum".
        body: The network that computes features, such as "dinov2", "minilm" or "cnn".
        coverage: The share of the inputs to accept; 0.8 by default.
        max_risk: Accept as much as can be certified at this error instead.
        delta: The chance that the certificate is false; 0.05 by default.
        selector: The score that ranks answers, such as "softmax" or "head".
        epochs: The length of training, for a method that trains by steps.
        batch_size: The examples in a step, over all devices.
        seed: Of the weights and the batches, but not of the splits.
        settings: Any others, as in `{"gate.share": 0}`. The method must read them.
        resume: Go on with an interrupted run.
        overwrite: Replace an existing run.
        label_column: The column of a table that has the classes.
        effort: "quick", "normal" or "best": what the body and its size are chosen for.
        fine_tune: True trains a pretrained body too, and False only the heads.
        class_risk: With `max_risk`, the error among the inputs accepted as each of some classes.
        extra_data: One source or a list of them that only train, such as reviewed abstentions.
        validation_data: A source, all of which is the validation split.
        columns: The columns of a table to read, or "all".
        column_kinds: "number", "category", "text", "date" or "time" for some columns, by name.
        tags: Whether each label is any number of tags, joined by |. Lists are tags without it.
        accept: For tags, automate an input's "whole" set, or give each of the sure "tags".
        max_miss: With `max_risk`, the share of each of some classes that may be accepted as
            another, as in `{"fraud": 0.01}`.
        review_cost: What a review costs. Answers and abstentions are then chosen by cost.
        mistake_cost: What a mistake costs, 1 by default, or a mapping from `(truth, answer)` to
            that mistake's cost, in which "*" stands for all others.
        time_column: When each example arose, or "none". By default, one is looked for.
        group_column: Whose each example is, or "none". By default, one is looked for.
        segment_column: The promise holds within each of its values.
        tolerance: The label is a number, and an answer is wrong if it is further off than this
            distance, or than a share of the truth such as "15%".
        hierarchy: What stands between the parts of a label such as "cards > lost". An answer may
            then stop at a parent.
        guess_column: A column with the class that an LLM or a rule has guessed.
        confidence_column: A column that says how sure each guess is, on any scale.

    Raises:
        InputError: A setting or the data is wrong. Nothing has been trained.
        NotCertifiedError: `max_risk` cannot be certified. The message says where the model is.
        SelcurrError: Training diverged.

    Example:
    >>> run = train(data="digits", body="identity", max_risk=0.05, out="runs/pixels")
    >>> run.metrics["test"]["selective_risk"] < 0.05
    True
    """
    given = {"data": data, "validation_data": validation_data, "test_data": test_data}
    # A mapping is the config's section of that name.
    named = str | os.PathLike | Mapping | None
    in_memory = {key: value for key, value in given.items() if not isinstance(value, named)}
    extras = _several(extra_data)
    flags = {
        **given,
        "extra_data": [s if isinstance(s, str | os.PathLike) else IN_MEMORY for s in extras]
        or None,
        **dict.fromkeys(in_memory, IN_MEMORY),
        "method": method,
        "body": body,
        "coverage": coverage,
        "max_risk": max_risk,
        "class_risk": class_risk and dict(class_risk),
        "max_miss": max_miss and dict(max_miss),
        "review_cost": review_cost,
        "mistake_cost": mistake_cost,
        "tags": tags,
        "accept": accept,
        "delta": delta,
        "selector": selector,
        "epochs": epochs,
        "batch_size": batch_size,
        "seed": seed,
        "label_column": label_column,
        "time_column": time_column,
        "group_column": group_column,
        "segment_column": segment_column,
        "tolerance": tolerance,
        "hierarchy": hierarchy,
        "guess_column": guess_column,
        "confidence_column": confidence_column,
        "columns": columns if isinstance(columns, str | None) else list(map(str, columns)),
        "column_kinds": [f"{name}={kind}" for name, kind in (column_kinds or {}).items()] or None,
        "effort": effort,
        "model.frozen": None if fine_tune is None else not fine_tune,
    }
    file = None if config is None else Path(config)
    held = tuple(source for source in extras if not isinstance(source, str | os.PathLike))
    sources = Sources(**in_memory, extra_data=held)
    run = start_training(file, flags, settings or {}, Path(out), resume, overwrite, sources)
    return Run(run.path, run.config().body if cluster().is_chief else body)


def audit(
    data: Source, *, test_data: Source | None = None, settings: Mapping[str, Any] | None = None
) -> "pd.DataFrame":
    """Return the rows that `selcurr-keras audit` writes, the most doubtful first.

    Args:
        data: A source, as for `train`. It is not changed.
        test_data: A second source, which is audited with the first.
        settings: As for `train`, for example `{"data.label_column": "category"}`.

    Example:
    >>> from sklearn.datasets import load_iris
    >>> x, y = load_iris(return_X_y=True)
    >>> y[7] = 2
    >>> audit((x, y)).loc[0, ["example", "suggested", "finding"]].tolist()
    ['7', '0', 'wrong-label']
    """
    import pandas as pd  # slow to import

    config = load_config(settings=settings)
    first, second = (
        source_name(each) if isinstance(each, str | os.PathLike) else each
        for each in (data, test_data)
    )
    return pd.DataFrame(auditing.audit(config, first, second).rows())


def _several(sources: Any) -> list[Source]:
    """Return the extra sources as a list. A pair `(x, y)` is one source."""
    if sources is None:
        return []
    whole = (str, os.PathLike, tuple) if isinstance(sources, list) else (str, os.PathLike)
    is_several = isinstance(sources, list | tuple) and all(
        isinstance(each, whole) or hasattr(each, "columns") for each in sources
    )
    return list(sources) if is_several else [sources]
