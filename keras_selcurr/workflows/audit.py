"""Wrong labels, duplicates and outliers among all examples of a source."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

from keras_selcurr import limits
from keras_selcurr.arrays import Arrays, sharing, unit
from keras_selcurr.data import tables
from keras_selcurr.data.copies import copy_hashes
from keras_selcurr.data.examples import Examples, Listing
from keras_selcurr.data.job import Job
from keras_selcurr.data.outputs import Output
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import Reader
from keras_selcurr.data.readers.mixed import MixedReader
from keras_selcurr.data.sources import list_beside, list_source
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError
from keras_selcurr.models.blend.columns import ColumnSpace
from keras_selcurr.models.blend.doubt import judge_labels
from keras_selcurr.models.blend.fitting import fit_blend
from keras_selcurr.models.blend.problem import Problem
from keras_selcurr.progress import Progress, say
from keras_selcurr.report.findings import Findings
from keras_selcurr.runs.config import bodies, recipes
from keras_selcurr.runs.config.bodies import KINDS
from keras_selcurr.runs.config.objectives import SolvedSettings
from keras_selcurr.runs.config.presets import METHODS
from keras_selcurr.runs.config.resolved import Resolved
from keras_selcurr.runs.config.schema import Config
from keras_selcurr.runs.config.unread import reads
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.targets.classes import SUPPOSED_WRONG
from keras_selcurr.workflows.choose import chosen, suits_pretrained

_NEIGHBOURS = 5
_BLOCK_VALUES = 2**24
# In interquartile ranges above the upper quartile of the distances to the neighbours.
_FAR = 2.5
# These are listed among the doubtful labels, even where their own label is plain.
_MIN_DOUBT = {"conflicting-duplicate": 0.5, "outlier": 0.25}
_ACROSS_SPLITS = 0.25
# For a run's report, which must not keep anyone waiting.
_MAX_IN_PASSING = 4000
_SOLVED = METHODS["solved"] | {"method": "solved"}


def audit(config: Config, data: Any, test_data: Any = None) -> Findings:
    given = config.given()
    if unread := [key for key in given if not reads(given | _SOLVED, key)]:
        raise InputError(f"audit trains no network, so it does not read {unread[0]}. Leave it out.")
    if config.data.guess_column:
        raise InputError("audit takes no data.guess_column. To read the guesses, use --columns.")
    listings = _listings(config, data, test_data)
    own, classes = listings[0], listings[-1].classes
    is_raw = own.kind in ("vector", "table") or (
        own.kind == "image" and not (config.body or suits_pretrained(config, own))
    )
    if not is_raw:
        config = chosen(config.updated(_SOLVED, only_set=True), own)
    body = KINDS[own.kind].default_body if is_raw else recipes.choose_body(config, own.kind)
    reader = reader_of(Facts(kind=own.kind, classes=classes)).measured(own, config, body)
    reader.check_supported()
    parts = [reader.read(listing, config.data.skip_broken) for listing in listings]
    examples = Examples.joined([replace(part, votes=None) for part in parts], len(classes))
    reader = reader.standardised(examples, body)
    filled = recipes.resolve(config, reader.facts.summary(len(examples)))
    say(
        f"Data: {len(examples):,} {reader.describe()} in {len(classes):,} classes, compared by "
        f"{'their own values' if is_raw else f'the features of {body}'}."
    )
    if own.kind == "table":
        space = ColumnSpace.of_columns(reader.facts.columns)
        features = space.smooth(cast(MixedReader, reader).numbers(examples.inputs))
    elif is_raw:
        features = reader.own_features(examples.inputs)
    else:
        features = _encoded(filled, reader, examples)
    return _findings(config, reader, examples, features)


def training_doubts(job: Job, out_of_fold: Predictions | None) -> tuple[np.ndarray, ...] | None:
    """Return training rows with their doubts and suggested classes, if that is quick."""
    reader, train, related = reader_of(job.facts), job.splits.train, job.data.related
    rows, doubt, suggested = (
        getattr(out_of_fold, name, None) for name in ("training_rows", "doubt", "suggested")
    )
    if rows is None or doubt is None or suggested is None:
        is_quick = len(train) <= _MAX_IN_PASSING and reader.has_own_features
        if out_of_fold or not is_quick or job.config.data.is_number:
            return None
        features, classes = reader.own_features(train.inputs), len(job.facts.classes)
        problem = Problem(features, train.labels, classes, related, train.copies, job.target)
        if not (found := _suspects(replace(problem, seed=job.config.seed))):
            return None
        rows, doubt, suggested = np.arange(len(train)), found["doubt"], found["suggested"]
    judged = ~_is_alone(train.labels, related)[rows]
    return rows[judged], doubt[judged], suggested[judged]


def _is_alone(labels: np.ndarray, related: np.ndarray) -> np.ndarray:
    """Return which examples have no other of their class, but for their copies or group."""
    kinds = np.unique(np.column_stack([labels, related]), axis=0)
    return np.bincount(kinds[:, 0])[labels] == 1


def _listings(config: Config, data: Any, test_data: Any) -> list[Listing]:
    if data is None:
        raise InputError("There is no data to audit. Give --data SOURCE.")
    listings = [list_source(data, config.data)]
    listings[0].target.require_one_class("audit")
    if test_data is not None:
        own, test = listings[0], list_beside(test_data, config.data, listings[0], "split")
        names = [f"test-data:{name}" for name in test.names]
        listings = [
            replace(own, splits=own.splits or ["train"] * len(own.labels)),
            replace(test, splits=["test"] * len(names), names=names),
        ]
    if (count := sum(len(listing.labels) for listing in listings)) > limits.AUDITED:
        raise InputError(
            f"audit compares all pairs, and takes up to {limits.AUDITED:,} examples, but the data "
            f"has {count:,}. Audit it in parts."
        )
    if len(np.unique(np.concatenate([listing.labels for listing in listings]))) < 2:
        raise InputError(f"audit needs at least 2 classes, but {listings[0].source} has only one.")
    return listings


def _encoded(config: Resolved, reader: Reader, examples: Examples) -> np.ndarray:
    """Compute features as `train` does for training, so that each finds the other's cached."""
    bodies.check_name(config.body)
    start_tensorflow()
    from keras_selcurr.models.encoder import frozen_features, pretrained_encoder
    from keras_selcurr.models.encodings import encoding_of

    encoder = pretrained_encoder(config, encoding_of(reader.facts).fetched(config))
    parts, quick = [encoder.encoding.prepared(examples.inputs)], config.speed.precision == "auto"
    return frozen_features(encoder, parts, "Computing features", quick)[0].features


def _suspects(problem: Problem, settings: SolvedSettings | None = None) -> Arrays:
    """Judge each label by the default model, fitted without that example."""
    # On a busy machine, threads that wait for each other make a small problem ten times slower.
    with threadpool_limits(1 if len(problem) <= _MAX_IN_PASSING else None):
        return judge_labels(fit_blend(problem, settings=settings))


def _findings(config: Config, reader: Reader, examples: Examples, features: np.ndarray) -> Findings:
    hashes = copy_hashes(examples.inputs, examples.hashes, reader.similarity)
    copies, distances = np.unique(hashes, return_inverse=True)[1], _distances(examples, features)
    related, classes = sharing(examples.groups, copies), reader.facts.classes
    problem = Problem(features, examples.labels, len(classes), related, hashes, seed=config.seed)
    suspects = _suspects(problem, config.objective)

    def varies(values: np.ndarray) -> np.ndarray:
        return np.isin(
            copies, copies[values != values[np.unique(copies, return_index=True)[1]][copies]]
        )

    is_copy, known = np.bincount(copies)[copies] > 1, distances[np.isfinite(distances)]
    low, high = np.quantile(known, [0.25, 0.75]) if len(known) else (0, 0)
    is_alone = _is_alone(examples.labels, related)
    own_doubt = np.where(is_alone, SUPPOSED_WRONG, suspects["doubt"])
    suggested = np.where(is_alone, examples.labels, suspects["suggested"])
    found = {
        "conflicting-duplicate": varies(examples.labels),
        "cannot-be-judged": is_alone,
        "wrong-label": (own_doubt > 0.5) & (suggested != examples.labels),
        "outlier": np.isfinite(distances) & (distances > high + _FAR * (high - low)),
        "duplicate": is_copy,
    }
    floors = [found[name] * least for name, least in _MIN_DOUBT.items()]
    across = varies(examples.declared)
    doubt = np.max([own_doubt, *floors, across * _ACROSS_SPLITS], axis=0)
    return Findings(
        examples,
        classes,
        np.lexsort((-own_doubt, -doubt)),
        doubt,
        suggested,
        np.select(list(found.values()), list(found), ""),
        copies,
        across,
        distances,
        reader,
    )


def _distances(examples: Examples, features: np.ndarray) -> np.ndarray:
    """Measure each example's mean distance from its nearest others."""
    # Of exact copies only the first is compared, so that they do not fill all the places.
    _, firsts, exact = np.unique(
        examples.all_hashes.normalised, return_index=True, return_inverse=True
    )
    with Progress("Comparing", len(firsts)) as progress:
        apart = _neighbour_distances(features[firsts], _NEIGHBOURS, progress.advance)
    return apart.mean(axis=1)[exact]


def _neighbour_distances(
    features: np.ndarray, count: int, advance: Callable[[int], None]
) -> np.ndarray:
    """Return each example's distances to its nearest others, as `[examples, count]`.

    The nearest comes first. Where there are too few others, the distance is infinite.
    """
    x, count = unit(features), min(count, len(features))
    cosines = np.empty((len(x), count), np.float32)
    step = max(1, _BLOCK_VALUES // len(x))
    for start in range(0, len(x), step):
        own = slice(start, start + step)
        block = x[own] @ x.T
        places = np.arange(len(block))
        block[places, start + places] = -np.inf
        for k in range(count):  # for so few, this is quicker than a partition
            best = block.argmax(axis=1)
            cosines[own, k], block[places, best] = block[places, best], -np.inf
        advance(len(block))
    return np.sqrt(np.maximum(2 - 2 * cosines, 0))


def write_findings(findings: Findings, title: str, out: Output, report: Output | None) -> None:
    first = next(rows := findings.rows())
    cells = (row.values() for row in itertools.chain([first], rows))
    out.write(tables.csv_lines(itertools.chain([first], cells)))
    if report:
        from keras_selcurr.report.pages import render  # Matplotlib is slow to import

        report.write([render("audit.html", findings=findings, title=title)])
