"""Training, validation and test: as the source declares them, the latest, or drawn at random."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keras_selcurr.arrays import ceil_share, rank_in_class
from keras_selcurr.data.columns.times import as_numbers
from keras_selcurr.data.examples import Examples, Splits
from keras_selcurr.errors import InputError
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.selection.roles import AS_ROW, FOR_COPIES, UNDRAWN

TEST, VALIDATION, TRAIN = range(3)
# With fewer distinct inputs, a split of whole sets of copies would measure next to nothing.
_MIN_DISTINCT = 30
_MAX_LATE_SHARE = 0.5  # of the latest rows, those whose classes are not in the earlier ones


def split(
    examples: Examples,
    classes: list[str],
    settings: DataSettings,
    test: Examples | None,
    tested: bool = True,
    validation: Examples | None = None,
    by_content: bool = False,
) -> Splits:
    """Return the three splits. The sources `test` and `validation` replace those splits.

    Unless the model is to be `tested`, no test split is cut. Examples that are drawn
    `by_content` mostly stay in their splits when others are added.
    """
    _check_groups(examples)
    train = examples.take(np.isin(examples.declared, ("", "train")))
    if validation is None:
        validation = examples.take(examples.declared == "validation")
    test = examples.take(examples.declared == "test") if test is None else test
    lacks_test, lacks_validation = tested and not len(test), not len(validation)
    _check_class_sizes(train, classes, least=1 + lacks_test + (tested and lacks_validation))
    test_count = ceil_share(len(train), settings.test_share) if lacks_test else 0
    if lacks_test or lacks_validation:
        count = validation_count(len(train) - test_count, settings) if lacks_validation else 0
        strata, seed = train.target.strata(train.labels), settings.split_seed
        if train.times is None:
            columns = strata, train.groups, train.copies
            hashes = train.hashes if by_content else None
            places, draws = hold_out(*columns, test_count, count, seed, hashes)
        else:
            strata = train.target.to_be_learnt(train.labels)
            places = hold_out_latest(strata, train.groups, train.times, test_count, count, seed)
            train = replace(train, draws=(draws := np.full(len(train), FOR_COPIES)))
        if lacks_test:
            test = train.take(places == TEST)
        if lacks_validation:
            validation = replace(train, draws=draws).take(places == VALIDATION)
        train = train.take(places == TRAIN)
    return Splits(train, validation, test)


def hold_out(
    labels: np.ndarray,
    groups: np.ndarray,
    copies: np.ndarray,
    test: int,
    validation: int,
    seed: int,
    hashes: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Choose each row's split, and say how the rows of validation were drawn.

    Rows are drawn one by one, and each set of copies goes where one of its rows, its leader, was
    drawn. A row that was itself drawn for validation stays there, so that those rows are a fair
    sample with all their repeats. Groups that the user has named are drawn whole instead.

    With `hashes`, a row's luck follows from its own hash and the seed, and not from its place.
    """
    random, rows = np.random.default_rng([seed, 2]), np.arange(len(labels))
    offsets, order, by_group = random.random(labels.max() + 1), random.permutation(rows), None
    if hashes is not None:
        for_drawing, for_leading = _lots(hashes, seed)
        # A group has the lot of its first row, as its lowest would favour large groups.
        by_group = np.argsort(for_drawing[np.unique(groups, return_index=True)[1]])
        order = np.argsort(for_leading)
    drawn = _draw(labels, groups, [test, validation], seed, offsets, by_group)
    _, firsts, sets = np.unique(copies[order], return_index=True, return_inverse=True)
    leaders = order[firsts][sets][np.argsort(order)]
    if len(np.unique(groups)) < len(groups) or len(firsts) < _MIN_DISTINCT:
        leaders = rows
    # A class with few distinct inputs must still be learnt, and no split may be left empty.
    is_learnt = np.isin(labels, labels[(drawn[leaders] == TRAIN) & (drawn != VALIDATION)])
    leaders = np.where(is_learnt, leaders, rows)
    places = np.where(drawn == VALIDATION, VALIDATION, drawn[leaders])
    if test and TEST not in places:
        places, leaders = drawn, rows
    as_drawn = np.where(leaders == rows, FOR_COPIES, AS_ROW)
    return places, np.where(drawn == VALIDATION, as_drawn, UNDRAWN)


def hold_out_latest(
    labels: np.ndarray, groups: np.ndarray, times: np.ndarray, test: int, validation: int, seed: int
) -> np.ndarray:
    """Choose each row's split: the latest are the test, and those before them validation.

    Groups go whole, by the mean place of their rows. Rows with no time count as the earliest, and
    ties fall at random. Each class's first group trains, so that the model knows every class.
    """
    lots = np.random.default_rng([seed, 3]).random(len(times))
    ranks = np.argsort(np.lexsort((lots, np.nan_to_num(as_numbers(times), nan=-np.inf))))
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(-np.bincount(members, ranks) / sizes, kind="stable")
    ages = np.argsort(order)[members]
    oldest = np.zeros(labels.max() + 1, int)
    np.maximum.at(oldest, labels, ages)
    waiting = order[~np.isin(np.arange(len(order)), oldest[labels])]
    places = _dealt(waiting, sizes, [test, validation])[members]
    is_late = oldest[labels] < ages[places != TRAIN].max()
    if is_late[places != TRAIN].mean() > _MAX_LATE_SHARE:
        raise InputError(
            "Most of the latest rows have classes that no earlier row has, so a model of the "
            "earlier ones cannot be measured on them. If the classes were only collected one after "
            "another, add --time-column none, and leave the date out with data.ignore_columns."
        )
    return places


def cut_validation(examples: Examples, settings: DataSettings) -> tuple[Examples, Examples]:
    count = validation_count(len(examples), settings)
    taken = set_aside(
        examples.target.strata(examples.labels), examples.groups, count, settings.split_seed
    )
    return examples.take(~taken), examples.take(taken)


def set_aside(labels: np.ndarray, groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return a mask of about `count` examples, each class's share rounded to whole groups."""
    return _draw(labels, groups, [count], seed, np.full(labels.max() + 1, 0.5)) == 0


def validation_count(examples: int, settings: DataSettings) -> int:
    return min(ceil_share(examples, settings.validation_share), settings.max_validation)


def _lots(hashes: np.ndarray, seed: int) -> np.ndarray:
    """Return two random numbers for each row. Each repeat of a hash has its own."""
    tickets = zip(hashes.tolist(), rank_in_class(hashes).tolist(), strict=True)
    lots = b"".join(hashlib.sha256(f"{seed} {own} {n}".encode()).digest() for own, n in tickets)
    return np.frombuffer(lots, "<u8").reshape(-1, 4).T[:2]


def _draw(
    labels: np.ndarray,
    members: np.ndarray,
    counts: Sequence[int],
    seed: int,
    offsets: np.ndarray,
    order: np.ndarray | None = None,
) -> np.ndarray:
    """Draw sets of these sizes. Return each row's set, or the number of sets for the rest.

    Groups are drawn whole, from each class in proportion. A class's offset, from 0 to 1, rounds
    its share. With random offsets, the rows of the smallest class have everyone's chance.
    """
    groups, places, sizes = np.unique(members, return_inverse=True, return_counts=True)
    # A group counts towards its rarest class, and the groups stand in `order` or a random one.
    rarity = np.bincount(labels)[labels]
    by_group = np.lexsort((labels, rarity, members))
    if order is None:
        order = np.random.default_rng([seed, len(groups)]).permutation(len(groups))
    strata = labels[by_group][np.cumsum(sizes) - sizes][order]
    ranks, class_sizes = rank_in_class(strata), np.bincount(strata)[strata]
    # Each class's last group is never taken, so that the class can still be learnt.
    spare, turns = ranks < class_sizes - 1, (ranks + offsets[strata]) / class_sizes
    waiting = order[spare][np.argsort(turns[spare], kind="stable")]
    return _dealt(waiting, sizes, counts)[places]


def _dealt(waiting: np.ndarray, sizes: np.ndarray, counts: Sequence[int]) -> np.ndarray:
    """Deal the `waiting` groups, in order, to sets of about these counts. Return each one's set."""
    if len(waiting) < np.count_nonzero(counts):
        raise InputError(
            f"A split needs several groups for each class, but there are {len(sizes)} groups in "
            "all. Add data, use finer groups, or declare the splits in a split column."
        )
    drawn = np.full(len(sizes), len(counts))
    for place in np.flatnonzero(counts).tolist():
        most = len(waiting) - np.count_nonzero(counts[place + 1 :])
        enough = np.abs(np.cumsum(sizes[waiting[:most]]) - counts[place]).argmin() + 1
        drawn[waiting[:enough]], waiting = place, waiting[enough:]
    return drawn


def _check_groups(examples: Examples) -> None:
    seen: dict[int, int] = {}
    for row, group in enumerate(examples.groups.tolist()):
        first = seen.setdefault(group, row)
        if examples.declared[first] != examples.declared[row]:
            raise InputError(
                f"A group must stay in one split, but example {examples.names[first]} is in "
                f"{examples.declared[first]} and {examples.names[row]}, of the same group, in "
                f"{examples.declared[row]}. Move one, or remove the split column."
            )


def _check_class_sizes(train: Examples, classes: list[str], least: int) -> None:
    if not len(train):
        raise InputError(
            "The data has no training split. Add train/, x_train or rows marked train."
        )
    train.target.check_splittable(train.labels, classes, least)
