"""What is wrong with the splits, found before any training."""

import collections
import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from keras_selcurr.data.columns.guesses import guessed_classes
from keras_selcurr.data.examples import Examples, Listing, Splits
from keras_selcurr.data.job import Dataset, Job
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import Reader
from keras_selcurr.data.score_files import ExampleScores, read_difficulty
from keras_selcurr.data.sources.numbers import refuse_measurements
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import say, warn
from keras_selcurr.report.text import describe_reading
from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.presets import HUMAN
from keras_selcurr.runs.config.resolved import Resolved
from keras_selcurr.runs.config.schema import CATEGORY, NUMBER, TEXT, Config, DataSettings
from keras_selcurr.runs.config.unread import is_scored_by
from keras_selcurr.selection.roles import NO_SAMPLE
from keras_selcurr.selection.rules.misses import too_few_members
from keras_selcurr.selection.rules.procedure import errors_allowed, examples_needed, segment_size
from keras_selcurr.selection.rules.rule import Goal

if TYPE_CHECKING:
    from keras_selcurr.models.encodings import TextEncoding

_FEW_ERRORS = 2
# A column leaks if, sorted by it, the label changes at most this share as often as by chance.
_LEAK_SHARE = 0.03
_MAX_LEAK_ROWS = 5000
_MIN_LEAK_ROWS = 30
_MIN_EXPECTED_CHANGES = 12
_MEASURED_TEXTS = 1000
_MAX_UNKNOWN_SHARE = 0.02


def check_bodies(config: Resolved) -> None:
    for body in filter(None, config.bodies.values()):
        bodies.check_name(body)


def given_scores(config: Config, splits: Splits, classes: list[str]) -> ExampleScores:
    """Read the scores of `difficulty.file`, which must have every training example."""
    if not config.difficulty.file:
        return ExampleScores()
    names, labels = splits.train.names.tolist(), splits.train.label_names(classes)
    return read_difficulty(Path(config.difficulty.file), names, labels)


def check_roles(listing: Listing, settings: DataSettings) -> None:
    """Refuse a column for the time or the segments where the data has no such values."""
    for role, values in (("time", listing.times), ("segment", listing.segments)):
        if (name := settings.column_for(role)) and values is None:
            raise InputError(
                f"--{role}-column names {name}, but {listing.source} has no values under that "
                "name. Give a table with that column, or leave the option out."
            )


def check_labels(listing: Listing, config: Config, takes_numbers: bool) -> None:
    """Refuse labels and guesses that do not suit the settings.

    A config that a run has stored has settled that its labels are classes, whatever they look like.
    """
    settings = config.data
    if settings.hierarchy:
        config.target.check_classes(listing.source, listing.classes, len(listing.labels))
    elif takes_numbers and settings.tolerance is None and "format" not in config.model_fields_set:
        refuse_measurements(listing)
    if guess := settings.guess_column:
        if listing.table is None or listing.kind == "image":
            raise InputError(
                f"--guess-column needs a table of texts or other columns, and {listing.source} is "
                "none. A model reads pictures alone."
            )
        guessed_classes(listing.table, guess, listing.classes)


def check_splits(splits: Splits, classes: list[str], config: Config, certifying: int) -> None:
    _check_votes(splits, config)
    if config.max_risk:
        check_sample(splits.validation, config.data.source)
    _check_certifiable(certifying, config)
    goal = config.goal.among(classes)
    if goal.max_misses and (short := too_few_members(goal, splits.validation.labels, classes)):
        raise InputError(short)


def check_segments(data: Dataset, goal: Goal) -> None:
    """Name the segments that are too small for a promise, and refuse if all of them are."""
    if goal.max_risk is None or (segments := data.splits.validation.segments) is None:
        return
    everywhere = [part.segments for part in vars(data.splits).values() if part.segments is not None]
    sizes = dict.fromkeys(np.unique(np.concatenate(everywhere)).tolist(), 0)
    sizes |= collections.Counter(segments[data.validation_roles.certify].tolist())
    needed = segment_size(goal.max_risk, goal.risk_delta)
    if not (small := {name: size for name, size in sizes.items() if size < needed}):
        return
    rows = math.ceil(needed * sum(data.facts.examples.values()) / len(segments))
    problem = (
        f"At {100 * goal.max_risk:g}%, a segment needs {needed:,} certifying rows, or about "
        f"{rows:,} rows of its own in the data. These have fewer that certify: "
        f"{listed((f'{name} ({size:,})' for name, size in small.items()), 20)}."
    )
    if len(small) == len(sizes):
        raise InputError(f"{problem} Add rows, merge segments, or allow a higher risk.")
    warn(f"{problem} The promise will not cover them. Add rows, or merge them with others.")


def _lacking(examples: Examples, others: Examples) -> np.ndarray:
    """Return the classes or tags that the `others` have, and the examples do not."""
    return np.setdiff1d(others.present_classes, examples.present_classes)


def check_sample(held_out: Examples, source: object, use: str = "certify or calibrate") -> None:
    """Refuse to set a threshold by rows that people chose to check."""
    if held_out.picked:
        hint = held_out.target.blank_hint
        raise InputError(
            f"Only some rows of {source} have been checked.{hint} Rows that people choose are no "
            f"random sample, so they cannot {use}, though --extra-data can learn from them. "
            f"{NO_SAMPLE}"
        )


def warn_of_picked(examples: Examples) -> None:
    if examples.picked:
        warn(
            "Only some rows have been checked. Unless those were drawn at random from all inputs, "
            "figures from them say little about the rest. They never certify."
        )


def warn_of_splits(splits: Splits, classes: list[str], settings: DataSettings) -> None:
    warn_of_picked(splits.test if splits.test.picked else splits.validation)
    _announce_copies(splits)
    for name, held_out in (("validation", splits.validation), ("test", splits.test)):
        if (unlearnt := _lacking(splits.train, held_out)).size:
            warn(held_out.target.report_unlearnt(name, [classes[i] for i in unlearnt]))
        if len(held_out) and (absent := _lacking(held_out, splits.train)).size:
            warn(
                f"The {name} split has no example of {listed(classes[i] for i in absent)}, so its "
                "figures say nothing about them."
            )
        twins = held_out.names[np.isin(held_out.copies, splits.train.copies)]
        if twins.size and held_out.draws is None:  # otherwise some are there on purpose
            warn(
                f"{len(twins):,} {name} examples are identical to training examples, or nearly so "
                f"({listed(twins, 3)}), which can flatter the results."
            )
    named = splits.train.group_hashes[splits.train.group_hashes != 0]
    if related := np.isin(splits.test.group_hashes, named).sum():
        warn(
            f"{related:,} test examples share a group with training, which can flatter the results."
        )


def _announce_copies(splits: Splits) -> None:
    copies, hashes, names = (
        np.concatenate([getattr(part, key) for part in vars(splits).values()])
        for key in ("copies", "hashes", "names")
    )
    _, firsts, sizes = np.unique(copies, return_index=True, return_counts=True)
    if len(sizes) < len(copies):
        distinct = len(np.unique(hashes))
        say(
            f"Copies: {len(copies):,} examples are {len(sizes):,} distinct inputs, with "
            f"{len(copies) - distinct:,} exact and {distinct - len(sizes):,} near copies. Example "
            f"{names[firsts[sizes.argmax()]]} is the most frequent, at {sizes.max():,} times."
        )


def warn_of_leaks(reader: Reader, train: Examples) -> None:
    """Warn of columns that each give the label away: rows that are alike in one share a label."""
    random = np.random.default_rng(0)
    rows = random.permutation(np.unique(train.copies, return_index=True)[1])[:_MAX_LEAK_ROWS]
    kinds, places = reader.column_kinds(DataSettings()), reader.places()
    if len(rows) < _MIN_LEAK_ROWS or not places:
        return
    cells, labels, found = train.inputs[rows], train.target.strata(train.labels)[rows], []
    shares = np.bincount(labels) / len(rows)
    for name, (place, *more) in places.items():
        if more or kinds[name] == TEXT:
            continue
        values = cells[:, place].astype(float) if kinds[name] == NUMBER else cells[:, place]
        order = np.argsort(values, kind="stable")
        changes = labels[order][1:] != labels[order][:-1]
        if kinds[name] == CATEGORY:  # they have no order, so only equal ones are neighbours
            changes = changes[values[order][1:] == values[order][:-1]]
        needed = 0 if kinds[name] == CATEGORY else np.count_nonzero(shares) - 1
        by_chance = (1 - np.sum(shares**2)) * len(changes)
        is_judged = len(changes) > len(rows) / 2 and by_chance >= _MIN_EXPECTED_CHANGES
        if is_judged and changes.sum() - needed <= _LEAK_SHARE * by_chance:
            found.append(name)
    if found:
        option = shlex.quote(f"data.ignore_columns={','.join(found)}")
        warn(
            f"{listed(found)} alone gives the label away. If that is known only once the label is, "
            f"the results will not hold in use. To leave it out, add --set {option}."
        )


def announce_unread(job: Job, encoding: "TextEncoding | None") -> None:
    """Say what share of the training texts goes unread, or is unknown to the tokenizer."""
    if encoding is None:
        return
    inputs, model = job.splits.train.inputs, job.config.model
    texts = reader_of(job.facts).texts(inputs[:: 1 + len(inputs) // _MEASURED_TEXTS])
    lengths, unknown = encoding.tokenizer.coverage(texts)
    has_words = job.config.objective.reads_input
    say(describe_reading(model, lengths, has_words, unknown.total()))
    affected = sum(any(word in unknown for word in text.split()) for text in texts)
    if affected > _MAX_UNKNOWN_SHARE * len(texts):
        examples = listed((word[:20] for word, _ in unknown.most_common()), 5)
        fix = "" if has_words else " The default blend adds frequent symbols to BERT's tokenizers."
        warn(
            f"{affected / len(texts):.0%} of the texts have words that the tokenizer does not "
            f"know, such as {examples}. They all look the same to the model, so it cannot learn a "
            f"label that only they carry.{fix} --body minilm-multilingual knows more scripts."
        )


def announce_risks(job: Job) -> None:
    """Say what the certifying examples can show, whatever the model turns out to be."""
    goal, labels = job.config.goal.among(job.facts.classes), job.splits.validation.labels
    labels, risk = labels[job.data.validation_roles.certify], goal.max_risk
    assert risk is not None
    delta = goal.risk_delta / len(goal.decision(job.target, job.facts.classes).promises)
    allowed, least = errors_allowed(len(labels), risk, delta), examples_needed(risk, delta)
    say(
        f"Risk: {len(labels):,} examples can certify. For {100 * risk:g}%, at least {least:,} must "
        f"be accepted with no error; if all are accepted, {allowed:,} may be wrong."
    )
    if allowed < _FEW_ERRORS:
        warn(
            "With so few examples, only a model that is nearly always right can be certified. Add "
            "data, or allow a higher risk."
        )
    classes = job.facts.classes
    have = dict(zip(classes, job.target.sizes(labels, len(classes)).tolist(), strict=True))
    for name, need in goal.members_needed.items():
        limit = goal.max_misses[name]
        missed = errors_allowed(have[name], limit, goal.miss_delta)
        outlook = f", of which {missed:,} may be missed" if missed >= 0 else ", which is too few"
        (say if missed >= 0 else warn)(
            f"Misses: {100 * limit:g}% of {name} takes at least {need:,} examples of that class. "
            f"{have[name]:,} can certify{outlook}."
        )
    needs = {name: examples_needed(r, goal.class_delta) for name, r in goal.tested_risks.items()}
    if short := [f"{n} ({have[n]:,} of {need:,})" for n, need in needs.items() if have[n] < need]:
        warn(
            f"Too few examples can certify the risk of {listed(short)}, so nothing will be "
            "accepted as such. Add examples of the class, or allow it a higher risk."
        )


def _check_votes(splits: Splits, config: Config) -> None:
    is_scored = is_scored_by(config.flat(), HUMAN) and not config.difficulty.file
    needed = config.smoothing.kind == HUMAN or is_scored
    votes = splits.train.votes
    if needed and (votes is None or not votes.any(axis=1).all()):
        raise InputError(
            f"Human confidence needs votes for every training example, and {config.data.source} "
            "lacks them. Use a CSV with a votes_CLASS column for each class, or model confidence "
            "(--method mccl-mcls)."
        )


def _check_certifiable(have: int, config: Config) -> None:
    if config.max_risk is None:
        return
    need = examples_needed(config.max_risk, delta := config.goal.risk_delta)
    if have < need:
        least = np.ceil(1000 * (1 - delta ** (1 / max(have, 1)))) / 1000
        part = "" if config.is_blend else "less those that tune the model, "
        raise InputError(
            f"A risk of {100 * config.max_risk:g}% takes at least {need:,} certifying examples "
            f"even with no error, and validation has {have:,} ({part}one of each "
            "group, and no copies of other examples). Raise data.validation_share and "
            f"data.max_validation, add data, or ask for --max-risk {least:g} or more."
        )
