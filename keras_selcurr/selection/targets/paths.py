"""The target of `--hierarchy`: a class whose name is a path, such as "cards > lost"."""

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from keras_selcurr import limits, names
from keras_selcurr.errors import InputError, listed
from keras_selcurr.selection.targets.classes import Classes

PATH = "path"
_MAX_MATRIX = 2**22  # values in a matrix of classes and parents


class Tree(NamedTuple):
    """The classes and then their parents, by name, which are all the answers that a model has.

    `paths` has a row for each, with its place at each level from the top, and −1 below itself.
    """

    names: list[str]
    paths: np.ndarray

    @property
    def depth(self) -> int:
        return self.paths.shape[1]

    @property
    def levels(self) -> np.ndarray:
        """The level of each answer, counted from 1."""
        return np.sum(self.paths >= 0, axis=1)

    def shared_levels(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Count the levels down to which two answers or labels agree."""
        own = self.paths[first]
        return np.sum((own == self.paths[second]) & (own >= 0), axis=1)


@dataclass(frozen=True)
class Paths(Classes):
    """Each example has one class, whose name lists its parents with the `hierarchy` between them.

    It is learnt as any class is. The decision `Levels` may answer with a parent.
    """

    name: str = PATH
    hierarchy: str = ">"

    # The parents' scores are log-odds, so that of a class must be too.
    selectors = ("softmax", "head")

    def tree(self, classes: Sequence[str]) -> Tree:
        return _tree(self.hierarchy, tuple(classes))

    def answer_names(self, classes: Sequence[str]) -> list[str]:
        return self.tree(classes).names

    def parents(self, classes: Sequence[str]) -> tuple[np.ndarray, ...]:
        """Take the level just above each class, and then the top one."""
        tree, rows = self.tree(classes), np.arange(len(classes))
        above = tree.paths[rows, np.maximum(tree.levels[rows] - 2, 0)]
        owners = [above, tree.paths[rows, 0]][: tree.depth - 1]
        sizes = (len(classes) * len(np.unique(own)) for own in owners)
        kept = (own for own, size in zip(owners, sizes, strict=True) if size <= _MAX_MATRIX)
        return tuple((own[:, None] == np.unique(own)).astype(np.float32) for own in kept)

    def respelt(self, typed: Sequence[str], known: Sequence[str] = ()) -> list[str]:
        """Spell each path as the `known` one that differs at most in the spaces around its marks.

        Where none is known, the typed one with the most levels serves.
        """
        mark = self.hierarchy.strip() or self.hierarchy

        def key(name: str) -> tuple[str, ...]:
            return tuple(names.identity(part) for part in name.split(mark))

        ranked = sorted(set(typed), key=lambda name: (len(_steps(self.hierarchy, name)), name))
        spellings = {key(name): name for name in ranked}
        places = names.find_classes(
            map(mark.join, map(key, typed)), [mark.join(key(n)) for n in known]
        )
        return [
            known[at] if at >= 0 else spellings[key(name)]
            for name, at in zip(typed, places, strict=True)
        ]

    def read(
        self, source: object, cells: Sequence[str], classes: Sequence[str], separator: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take a new class for its deepest known parent, as only the answers above it are right."""
        distinct = list(set(cells))
        ways = [_steps(self.hierarchy, name) for name in self.respelt(distinct, classes)]
        steps = list({step for way in ways for step in way})
        places = dict(zip(steps, names.find_classes(steps, classes), strict=True))
        found = {
            cell: next((places[step] for step in reversed(way) if places[step] >= 0), -1)
            for cell, way in zip(distinct, ways, strict=True)
        }
        labels = np.array([found[cell] for cell in cells], int)
        return labels, labels < 0

    def counted(self, classes: int) -> str:
        return f"{super().counted(classes)} with parents"

    def check_classes(self, source: object, classes: Sequence[str], examples: int) -> None:
        steps = [_steps(self.hierarchy, name) for name in classes]
        if (depth := max(map(len, steps))) < 2:
            raise InputError(
                f"--hierarchy is {self.hierarchy!r}, but no label of {source} has that between a "
                f"parent and its child: {listed(classes, 4)}. Give the separator that they have."
            )
        if depth > limits.LEVELS:
            raise InputError(
                f"A hierarchy may have {limits.LEVELS} levels, but {max(steps, key=len)[-1][:80]} "
                f"has {depth}. Check the separator."
            )
        if broken := [name for name in classes if not all(_parts(self.hierarchy, name))]:
            raise InputError(f"These paths have an empty part: {listed(broken)}. Fill it in.")

    def figures(
        self,
        classes: list[str],
        labels: np.ndarray,
        answers: np.ndarray,
        given: np.ndarray,
        accept: np.ndarray | None,
    ) -> dict[str, Any]:
        """Count an answer as accepted for a class only if it is that class, and not its parent."""
        accept = None if accept is None else accept & (given == answers)
        return super().figures(classes, labels, answers, given, accept)

    def require_flat(self, what: str, fix: str) -> None:
        raise InputError(f"{what} cannot take the parents of --hierarchy. {fix}")


def _marks(separator: str) -> re.Pattern[str]:
    """Spaces around a separator are needed only if it has some itself, as " - " does."""
    spaces = r"\s+" if separator != separator.strip() else r"\s*"
    mark = re.escape(separator.strip())
    return re.compile(rf"(?:^|{spaces}){mark}(?:{spaces}|$)" if mark else r"\s+")


def _parts(separator: str, name: str) -> list[str]:
    return _marks(separator).split(name)


def _steps(separator: str, name: str) -> list[str]:
    """Return the names on the way down to a class, which end with its own."""
    return [name[: mark.start()] for mark in _marks(separator).finditer(name)] + [name]


@functools.lru_cache(8)
def _tree(separator: str, classes: tuple[str, ...]) -> Tree:
    def key(name: str) -> tuple[str, ...]:
        return tuple(names.identity(part).casefold() for part in _parts(separator, name))

    answers, places = list(classes), {key(name): place for place, name in enumerate(classes)}
    # A parent of every class is no answer, so the levels begin below it.
    paths, shared = [], len(os.path.commonprefix([key(name)[:-1] for name in classes]))
    for place, name in enumerate(answers):  # which grow as parents are found
        path = []
        for parent in _steps(separator, name)[shared:-1]:
            path.append(places.setdefault(key(parent), len(answers)))
            if path[-1] == len(answers):
                answers.append(parent)
        paths.append([*path, place])
    depth = max(map(len, paths), default=1)
    padded = [path + [-1] * (depth - len(path)) for path in paths]
    return Tree(answers, np.array(padded, np.int32).reshape(-1, depth))
