"""Training, validation and test: as the source declares them, or cut by class and by group."""

import numpy as np

from keras_selcurr.arrays import ceil_share, place_in_class
from keras_selcurr.config.schema import Data
from keras_selcurr.data.examples import Examples, Splits
from keras_selcurr.errors import InputError, listed


def split(
    examples: Examples,
    classes: list[str],
    settings: Data,
    test: Examples | None,
    tested: bool = True,
) -> Splits:
    """`test` is a second source, which replaces any test split of the first.

    Unless the model is to be `tested`, no test split is cut.
    """
    _check_groups(examples)
    train = examples.take(np.isin(examples.declared, ("", "train")))
    validation = examples.take(examples.declared == "validation")
    test = examples.take(examples.declared == "test") if test is None else test
    lacks_test = tested and not len(test)
    _check_class_sizes(train, classes, least=1 + lacks_test + (not len(validation)))
    if lacks_test:
        train, test = cut(train, ceil_share(len(train), settings.test_share), settings.split_seed)
    if not len(validation):
        train, validation = cut_validation(train, settings)
    return Splits(train, validation, test)


def cut_validation(examples: Examples, settings: Data) -> tuple[Examples, Examples]:
    count = min(ceil_share(len(examples), settings.validation_share), settings.max_validation)
    return cut(examples, count, settings.split_seed)


def cut(examples: Examples, count: int, seed: int) -> tuple[Examples, Examples]:
    taken = set_aside(examples.labels, examples.groups, count, seed)
    return examples.take(~taken), examples.take(taken)


def set_aside(labels: np.ndarray, members: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A mask of about `count` examples: whole groups, from each class in proportion."""
    groups, sizes = np.unique(members, return_counts=True)
    # A group counts towards its rarest class, and the groups stand in random order.
    rarity = np.bincount(labels)[labels]
    by_group = np.lexsort((labels, rarity, members))
    strata = labels[by_group][np.cumsum(sizes) - sizes]
    order = np.random.default_rng([seed, len(groups)]).permutation(len(groups))
    places = place_in_class(strata[order])
    # Each class's last group is never taken, so that the class can still be learnt.
    spare = places < 1 - 0.75 / np.bincount(strata)[strata[order]]
    candidates = order[spare][np.argsort(places[spare], kind="stable")]
    if not len(candidates):
        raise InputError(
            f"A split needs several groups for each class, but there are {len(groups)} groups in "
            "all. Add data, use finer groups, or declare the splits in a split column."
        )
    enough = np.abs(np.cumsum(sizes[candidates]) - count).argmin() + 1
    return np.isin(members, groups[candidates[:enough]])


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
    sizes = np.bincount(train.labels, minlength=len(classes))
    if np.count_nonzero(sizes) < 2:
        raise InputError(
            f"A classifier needs at least 2 classes, but the training data has only "
            f"{classes[sizes.argmax()]}. Add examples of another class."
        )
    if small := [
        f"{classes[i]} ({sizes[i]})" for i in np.flatnonzero((sizes > 0) & (sizes < least))
    ]:
        raise InputError(
            f"A class needs {least} examples to be split, and these are too small: "
            f"{listed(small, 20)}. Add examples, merge the classes, or leave them out."
        )
