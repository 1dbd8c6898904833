"""Sets of tags, as people and programs write them in one cell, and as rows of booleans.

Where each example has any number of tags, the labels are `[examples, tags]` booleans in place of
one class index for each example.
"""

import ast
import collections
import contextlib
import json
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from keras_selcurr import limits, names
from keras_selcurr.errors import InputError

SEPARATOR = "|"
# What people write for no tag, where an empty cell would mean that they have not looked.
NO_TAG = "none"
_NOTHING = (*names.BLANKS, NO_TAG, "set()")
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_WORDS = re.compile(rf"\[\s*(?:{_QUOTED}[,\s]*)*\]", re.S)
_NUMBERS = re.compile(r"\[[\d,\s]*\]")
_BITS = dict.fromkeys(("0", "0.0", "false"), False) | dict.fromkeys(("1", "1.0", "true"), True)
# As Label Studio exports several choices.
_CHOICES = re.compile(r"""\{\s*["']choices["']\s*:\s*(\[.*\])\s*\}""", re.S)
_JSON = re.compile(r"""\{\s*["'][^"']*["']\s*:""")
_BRACKETS = ("[]", "()", "{}")
_SAMPLED = 5000


def are_lists(cells: Iterable[str]) -> bool:
    """Return whether all filled cells are lists, as JSON, Python or NumPy write them.

    Lists of numbers that all have one length may be ranges or one-hot rows, and do not count.
    """
    filled = {cell.strip() for cell in cells} - {""}
    if any(map(_CHOICES.fullmatch, filled)):
        return True
    if all(map(_NUMBERS.fullmatch, filled)):
        return len({len(split(cell)) for cell in filled}) > 1
    return all(map(_WORDS.fullmatch, filled))


def seems_joined(cells: Iterable[str]) -> tuple[str, str] | None:
    """Return a separator and a label, if labels seem to be made of parts that recur in others."""
    distinct = list(dict.fromkeys(cells))[:_SAMPLED]
    for separator in (SEPARATOR, *";,#/+& "):
        sets = {cell: set(split(cell, separator)) for cell in distinct}
        times = collections.Counter(part for parts in sets.values() for part in parts)
        # Names hold the other marks too, so there the parts must also stand alone.
        if separator not in f"{SEPARATOR};,#":
            times = collections.Counter({part: n for part, n in times.items() if part in sets})
        joined = [cell for cell, parts in sets.items() if len(parts) > 1]
        recurring = [cell for cell in joined if min(map(times.__getitem__, sets[cell])) > 1]
        if len(recurring) > len(joined) / 2:
            return separator, recurring[0]
    return None


def check_split(source: object, cells: Sequence[str], separator: str) -> None:
    """Refuse new tags that are written in a way that `split` would take for something else."""
    sets = {cell: split(cell, separator) for cell in dict.fromkeys(cells)}
    if odd := next((c for c, tags in sets.items() if any(map(_JSON.search, tags))), None):
        raise InputError(
            f"{source} has the label {odd[:60]}, which is JSON but no list of tags. Write tags as "
            f'["card", "fee"] or as card{SEPARATOR}fee.'
        )
    if max(map(len, sets.values())) < 2 and (joined := seems_joined(sets)):
        option = shlex.quote(f"data.tag_separator={joined[0]}")
        raise InputError(
            f"No label of {source} has tags joined by {separator}, but some look joined by "
            f"{joined[0]!r}, such as {joined[1][:60]}. Add --set {option}. If each is one tag, "
            "leave out --tags."
        )


def split(cell: str, separator: str = SEPARATOR) -> list[str]:
    """Return the tags in a cell: the items of a list, or the parts between separators."""
    cell = found[1] if (found := _CHOICES.fullmatch(cell.strip())) else cell.strip()
    if _NUMBERS.fullmatch(cell):
        return re.findall(r"\d+", cell)
    is_list = cell[:1] + cell[-1:] in _BRACKETS
    if is_list and _WORDS.fullmatch(f"[{cell[1:-1]}]"):
        parts = list(map(_unquoted, re.findall(_QUOTED, cell, re.S)))
    elif is_list and cell[0] == "[" and "[" not in cell[1:]:
        parts = re.split(r"[,|]", cell[1:-1])
    else:
        parts = cell.replace(separator, SEPARATOR).split(SEPARATOR)
    return list(filter(None, map(names.spelling, parts)))


def _are_columns(sets: dict[str, list[str]], known: int) -> bool:
    """Return whether the cells have a 0 or a 1 for each tag, and not the tags' numbers."""
    rows = [row for cell, row in sets.items() if cell.strip()]
    lengths = set(map(len, rows))
    is_binary = all(x.lower() in _BITS for row in rows for x in row)
    return is_binary and len(lengths) == 1 and max(lengths) > (1 if known <= 2 else 2)


def _unquoted(item: str) -> str:
    if "\\" in item:
        with contextlib.suppress(SyntaxError, ValueError):
            return str(ast.literal_eval(item.replace("\\/", "/")))
    return item[1:-1]


def name_tags(
    source: object, cells: Sequence[str], separator: str = SEPARATOR, known: Sequence[str] = ()
) -> tuple[list[str], np.ndarray]:
    """Return the tags that the cells name, and which of them each cell has.

    A word such as none or NA means no tag, unless it is `known` or stands beside other tags.
    """
    sets = {cell: split(cell, separator) for cell in dict.fromkeys(cells)}
    if _are_columns(sets, len(known)):
        bits = {cell: enumerate(_BITS[x.lower()] for x in row) for cell, row in sets.items()}
        sets = {cell: [str(place) for place, is_set in own if is_set] for cell, own in bits.items()}
    meant = [*known, *{tag for tags in sets.values() if len(tags) > 1 for tag in tags}]
    for cell, tags in sets.items():
        is_blank = len(tags) == 1 and tags[0].lower() in _NOTHING and not _WORDS.fullmatch(cell)
        if is_blank and tags[0] not in meant:
            sets[cell] = []
    every = [tag for tags in sets.values() for tag in tags]
    classes, places = names.name_classes(source, every)
    check_tags(source, classes, len(cells))
    rows = np.zeros((len(sets), len(classes)), bool)
    rows[np.repeat(np.arange(len(sets)), list(map(len, sets.values()))), places] = True
    numbers = {cell: row for row, cell in enumerate(sets)}
    return classes, rows[np.array([numbers[cell] for cell in cells], int)]


def find_tags(cell: str, tags: Sequence[str], separator: str) -> tuple[str, list[str]]:
    """Return the known tags in a cell as a label would spell them, and any unknown ones."""
    typed = split(cell, separator)
    places = names.find_classes(typed, tags)
    unknown = [name for name, place in zip(typed, places, strict=True) if place < 0]
    is_blank = len(typed) == len(unknown) == 1 and typed[0].lower() in _NOTHING
    known = SEPARATOR.join(tags[place] for place in np.unique(places[places >= 0]))
    return known, [] if is_blank else unknown


def array_tags(
    source: str, y: Any, wanted: bool | None, separator: str = SEPARATOR
) -> tuple[list[str], np.ndarray] | None:
    """Read labels in memory as tags, if that is `wanted`, or if they can be nothing else.

    They are a column of 0 and 1 for each tag, or each example's tags as a list or in one text.
    """
    rows = y.to_numpy() if hasattr(y, "iloc") else y
    if wanted is False or not isinstance(rows, list | tuple | np.ndarray):
        return None
    if isinstance(rows, np.ndarray):
        rows = rows.tolist() if rows.ndim and (wanted or rows.dtype == object) else []
    if not rows:
        return None
    lists = [
        list(row) for row in rows if isinstance(row, list | tuple | set | frozenset | np.ndarray)
    ]
    lengths = set(map(len, lists)) if len(lists) == len(rows) else set()
    is_table = len(lengths) == 1 and (lengths == {1} or np.array(lists).dtype.kind in "fiub")
    if not wanted and (not lengths or is_table):
        return None
    if is_table and max(lengths) > 1 and np.isin(lists, (0, 1)).all():
        tags = list(map(names.spelling, getattr(y, "columns", range(max(lengths)))))
        check_tags(source, tags, len(rows))
        return tags, np.array(lists, bool)
    return name_tags(source, list(map(as_cell, rows)), separator)


def as_cell(tags: Any) -> str:
    """Write one example's tags, in any form that Python holds them, as a table's cell would."""
    if isinstance(tags, list | tuple | set | frozenset | np.ndarray):
        return json.dumps(sorted(map(names.spelling, tags)), ensure_ascii=False)
    return "" if tags is None else names.spelling(tags)


def check_tags(source: object, tags: Sequence[str], examples: int) -> None:
    if len(tags) > limits.TAGS or len(tags) * examples > limits.TAG_CELLS:
        raise InputError(
            f"There may be {limits.TAGS:,} tags, and {limits.TAG_CELLS:,} tags times examples, but "
            f"{source} has {len(tags):,} tags and {examples:,} examples. Check what joins the "
            "tags (data.tag_separator), or leave out the rarest."
        )
    if odd := [tag for tag in tags if SEPARATOR in tag]:
        raise InputError(
            f"Answers join tags by {SEPARATOR}, so no tag may hold one, but {source} has the tag "
            f"{odd[0][:60]}. Rename it."
        )
