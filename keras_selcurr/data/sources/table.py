"""A table of picture paths, texts or other columns, with labels or votes."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from keras_selcurr import limits, names, tag_sets
from keras_selcurr.data.columns import fitting, groups, times
from keras_selcurr.data.columns.fitting import Kinds
from keras_selcurr.data.columns.guesses import guess_kinds
from keras_selcurr.data.columns.numbers import DURATION, WORD, list_column
from keras_selcurr.data.columns.reading import Parsed, raw_rows
from keras_selcurr.data.columns.roles import (
    TARGET,
    asked_for_columns,
    chosen_columns,
    class_columns,
    has_usual_name,
    input_columns,
    kind_columns,
    reads_column,
    reserved_columns,
    takes_target,
)
from keras_selcurr.data.examples import Listing, row_names
from keras_selcurr.data.readers import reader_class
from keras_selcurr.data.sources.numbers import number_labels
from keras_selcurr.data.tables import Table
from keras_selcurr.data.vectors import Vectors, check_feature_count, single
from keras_selcurr.errors import InputError, listed, suggestion
from keras_selcurr.names import plain
from keras_selcurr.progress import say, warn
from keras_selcurr.runs import migrations
from keras_selcurr.runs.config.bodies import KINDS, Kind
from keras_selcurr.runs.config.schema import DATE, NUMBER, TEXT, DataSettings
from keras_selcurr.runs.facts import Column


@dataclass(frozen=True)
class Inputs:
    """What a table holds for a model: the fields of a Listing that are not about its labels."""

    kind: Kind
    content: Any
    names: list[str]
    columns: Sequence[Column] = ()
    table: Table | None = None


def found_roles(table: Table, settings: DataSettings, passed: Sequence[str] = ()) -> dict[str, str]:
    """Find the time's and the group's column where the settings leave those open, and say so.

    The headers `passed` are no candidates, and nor is one whose kind the user has given.
    """
    if not migrations.finds_roles(settings.migrated):
        return {}
    guessing = filter(None, (settings.guess_column, settings.confidence_column))
    taken = {*map(plain, (*passed, *guessing)), *input_columns(settings)}
    free = [h for h in _others(list(table.named), settings, []) if plain(h) not in taken]
    free = [header for header in free if not list_column(header)][: limits.MIXED_COLUMNS]
    found, given = {}, settings.given_kinds
    dates = [header for header in free if given.get(plain(header), DATE) == DATE]
    if settings.time_column is None and (time := times.find_time_column(table, dates)):
        say(f"Time: {time} says when each row arose. If not, name another --time-column, or none.")
        found["time"] = time
    if not has_usual_name(settings, "group") or table.header("group"):
        return found
    time = found.get("time") or settings.column_for("time") or ""
    kept = asked_for_columns(settings) | {plain(time)}
    if group := groups.find_group_column(table, [h for h in free if plain(h) not in kept]):
        if _crosses_splits(table, group, settings):
            warn(
                f"Rows with one {group} stand in several of the declared splits, so the figures "
                f"may not hold for a new {group}. Remove the split column to keep them together."
            )
            return found
        say(
            f"Groups: the rows of one {group} stay in one split, and the model does not read it. "
            "If they are unrelated, name another --group-column, or none."
        )
        found["group"] = group
    return found


def _crosses_splits(table: Table, group: str, settings: DataSettings) -> bool:
    members = list(map(names.group_identity, groups.read_groups(table, group) or ()))
    splits = _splits(table, settings.split_column) or [""] * len(table)
    return len(set(zip(members, splits, strict=True))) > len(set(members))


def row_context(table: Table, settings: DataSettings, is_new: bool) -> dict[str, Any]:
    """Return the fields of a Listing that say when each row arose, and whose it is."""
    group, segment = map(settings.column_for, ("group", "segment"))
    header = _time_header(table, settings)
    seen = times.read_times(table, header, strict=is_new) if header else None
    return {
        "times": None if seen is None or np.isnan(seen).all() else seen,
        "groups": groups.read_groups(table, group) if group else None,
        "segments": groups.read_segments(table, segment) if segment else None,
    }


def labelled(
    table: Table, settings: DataSettings, inputs: Callable[[], Inputs], is_new: bool
) -> Listing:
    """List the inputs with the table's labels, votes, splits and context."""
    column, prefix = settings.label_column, plain(settings.votes_prefix)
    if takes_target(settings, set(map(plain, table.named))):
        say(f"{table.source} has no column {column}, so {table.header(TARGET)} is the label.")
        column = TARGET
    if settings.is_number:
        classes, labels, votes = number_labels(table, column)
    else:
        tags = None if settings.hierarchy else _tags(table, column, settings, is_new)
        classes, labels, votes = tags or _labels(table, column, prefix)
    return Listing(
        str(table.source),
        **vars(inputs()),
        classes=classes,
        labels=labels,
        splits=_splits(table, settings.split_column),
        votes=votes,
        **row_context(table, settings, is_new),
    )


def check_named_columns(table: Table, settings: DataSettings, is_new: bool) -> None:
    roles = ("image", "text", "label", "split", *(("time", "group", "segment") if is_new else ()))
    named = [
        (f"{role}_column", name)
        for role in roles
        if not has_usual_name(settings, role) and (name := settings.column_for(role))
    ]
    for key, name in named + [
        ("ignore_columns", name) for name in settings.ignore_columns if is_new
    ]:
        if not table.header(name.strip()):
            present = listed(table.named, 20)
            raise InputError(f"data.{key} is {name}, but {table.source} has only {present}.")


def table_inputs(table: Table, settings: DataSettings, is_new: bool) -> Inputs:
    """Take a table's one column of texts or pictures, or else all that have no other role.

    One that is not new is for a model of bare arrays, and has numbers there.
    """
    if is_new and settings.guess_column:
        return _with_guesses(table, settings)
    headers, is_read = list(table.named), reads_column(settings)
    present = set(map(plain, headers))
    read = [header for header in headers if is_read(plain(header), present)]
    alone = _single_input(table, settings)
    if is_new:
        _check_choices(table, settings, [alone[1]] if alone else read)
    if alone:
        if is_new:
            name_unread(table, settings, *alone)
        return Inputs(alone[0], *reader_class(alone[0]).from_column(table, alone[1]), table=table)
    if not is_new:
        return column_inputs(table, fitting.number_columns(table, read))
    kinds = fitting.find_kinds(table, read, settings)
    if time := _time_header(table, settings):
        given = asked_for_columns(settings)
        kinds = times.without_trackers(table, kinds, time, {h for h in read if plain(h) in given})
    unchosen = dict.fromkeys(_others(headers, settings, read), "not in --columns")
    return _of_new_columns(table, replace(kinds, left_out=kinds.left_out | unchosen), settings)


def _with_guesses(table: Table, settings: DataSettings) -> Inputs:
    """Take a new table's inputs, and beside them its guesses. Pictures are read alone."""
    guessing = guess_kinds(table, settings.guess_column, settings.confidence_column)
    if taken := [header for header in guessing if plain(header) in reserved_columns(settings)]:
        raise InputError(f"{taken[0]} is ignored or has another role, so it cannot be a guess's.")
    own = settings.model_copy(
        update={
            "guess_column": None,
            "columns": tuple(
                n for n in settings.columns if table.header(n.strip()) not in guessing
            ),
            "column_kinds": tuple(
                pair
                for pair in settings.column_kinds
                if table.header(pair.rpartition("=")[0].strip()) not in guessing
            ),
        }
    )
    found = table_inputs(table.without(guessing), own, is_new=True)
    if found.kind == "image":
        return replace(found, table=table)
    kinds = {column.name: column.kind for column in found.columns}
    kinds = kinds or {table.header(settings.text_column) or TEXT: TEXT}
    return fitted_inputs(table, Kinds(kinds | guessing, {}, {}), _time_header(table, settings))


def column_inputs(table: Table, columns: Sequence[Column], advice: str = "") -> Inputs:
    """Take the columns that a model reads."""
    parsed = Parsed(table, columns, advice)
    return _inputs(parsed, parsed.read())


def _time_header(table: Table, settings: DataSettings) -> str | None:
    return table.header(name) if (name := settings.column_for("time")) else None


def fitted_inputs(table: Table, kinds: Kinds, time: str | None = None) -> Inputs:
    """Fit the columns that are to be read, and take them. `time` is the time column's header."""
    parsed = fitting.fit(table, kinds)
    if time:
        times.anchor_dates(parsed, time)

    def refuse(column: Column, row: int, problem: str) -> None:
        is_numeric = column.kind == NUMBER and column.name in table.named  # and no item of a list
        if is_numeric and parsed.cells[column.name].forms[row] in (WORD, DURATION):
            option = shlex.quote(f"{column.name}=category")
            problem += f" Mend or empty this cell, or add --column-kind {option}."
        table.refuse(row, problem)

    return _inputs(parsed, [parsed.values_of(c, partial(refuse, c)) for c in parsed.columns])


def _others(headers: list[str], settings: DataSettings, read: list[str]) -> list[str]:
    """Return the columns that are not `read`, and have no other role."""
    taken = reserved_columns(settings) | set(map(plain, [*read, settings.time_column or ""]))
    if takes_target(settings, set(map(plain, headers))):
        taken.add(TARGET)
    prefix = plain(settings.votes_prefix)
    return [h for h in headers if plain(h) not in taken and not plain(h).startswith(prefix)]


def _check_choices(table: Table, settings: DataSettings, read: list[str]) -> None:
    """Refuse a column in --columns or --column-kind that the table lacks, or that is not read."""
    known, headers = {plain(list_column(h) or h) for h in read}, set(map(plain, table.order))
    chosen = dict.fromkeys(chosen_columns(settings) or (), "--columns")
    for name, flag in (dict.fromkeys(settings.given_kinds, "--column-kind") | chosen).items():
        if name not in headers:
            meant = suggestion(name, filter(None, table.order))
            raise InputError(f"{flag} names {name}, which {table.source} lacks. {meant}")
        if name in reserved_columns(settings):
            raise InputError(f"{flag} names {name}, which is ignored or has a role of its own.")
        if name not in known | set(map(plain, read)) | KINDS.keys():
            raise InputError(f"{flag} names {name}, which is not read. Name it in --columns too.")


def _single_input(table: Table, settings: DataSettings) -> tuple[Kind, str] | None:
    """Return the kind and the header of a column that is read alone, if the table has one."""
    inputs = input_columns(settings)
    found = {
        kind: header
        for kind, name in kind_columns(settings).items()
        if plain(name) in inputs and (header := table.header(name))
    }
    # Of several, the one that the user has named is meant.
    named = [kind for kind in found if len(found) == 1 or not has_usual_name(settings, kind)]
    if len(named) != 1 and found:
        raise InputError(
            f"{table.source} has both {' and '.join(found.values())}, and a model reads one. Leave "
            "the other out with --set data.ignore_columns=NAME."
        )
    return (named[0], found[named[0]]) if found else None


def name_unread(
    table: Table, settings: DataSettings, kind: Kind, header: str, used: Sequence[str] = ()
) -> None:
    """Name the columns beside the one that is read alone, but for those that are `used` too."""
    if others := _others(list(table.named), settings, [header, *used]):
        fix = "Only a text can be read with other columns, by --columns."
        if kind == TEXT:
            fix = "To read them too, add --columns all, or name some with --columns NAME,NAME."
        notice = say if settings.columns else warn
        notice(f"Only {header} is read from {table.source}, and not {listed(others, 20)}. {fix}")
    fitting.announce(table, Kinds({}, {}, {}), settings)


def _of_new_columns(table: Table, kinds: Kinds, settings: DataSettings) -> Inputs:
    """Take the columns whose kinds were just found. Numbers alone keep every place in a vector."""
    if set(kinds.read.values()) - {NUMBER}:
        fitting.announce(table, kinds, settings)
        return fitted_inputs(table, kinds, _time_header(table, settings))
    numbers = dict.fromkeys(kinds.numeric, NUMBER)
    if not kinds.read or migrations.reads_every_number(settings.migrated):
        others = {h: why for h, why in kinds.left_out.items() if h not in numbers}
        kinds = replace(kinds, read=numbers, left_out=others)
    fitting.announce(table, kinds, settings)
    found = fitted_inputs(table, replace(kinds, read=numbers))
    unread = [place for place, header in enumerate(numbers) if header not in kinds.read]
    read = [column for column in found.columns if column.name in kinds.read]
    return replace(found, content=replace(found.content, unread=unread), columns=read)


def _inputs(parsed: Parsed, values: list[np.ndarray]) -> Inputs:
    table, columns = parsed.table, parsed.columns
    rows, kinds = row_names(len(table)), [column.kind for column in columns]
    if not columns:
        raise InputError(
            f"{table.source} has no column for a model to read: it needs inputs beside its "
            f"labels, but has only {listed(table.named)}."
        )
    if set(kinds) == {NUMBER}:
        check_feature_count(table.source, len(columns))
        vectors = Vectors(single(np.column_stack(values)), [c.name for c in columns], table.place)
        return Inputs("vector", vectors, rows, columns, table)
    if kinds == [TEXT]:
        return Inputs(
            TEXT, table.cells(parsed.headers[columns[0].name]).texts, rows, columns, table
        )
    if len(columns) > limits.MIXED_COLUMNS:
        raise InputError(
            f"A model reads up to {limits.MIXED_COLUMNS:,} columns unless all are numbers, but "
            f"{table.source} has {len(columns):,}. Choose some with --columns."
        )
    kind = "text-table" if TEXT in kinds else "table"
    return Inputs(kind, raw_rows(columns, values), rows, columns, table)


def _tags(
    table: Table, column: str, settings: DataSettings, is_new: bool
) -> tuple[list[str], np.ndarray, None] | None:
    """Read the column as tags, if the settings say so or its cells are lists."""
    cells = table.texts(column) if table.header(column) else None
    if settings.tags and cells is None:
        raise InputError(f"Tags stand in the column {column}, which {table.source} lacks.")
    if cells is None or settings.tags is False:
        return None
    if settings.tags or tag_sets.are_lists(cells):
        if empty := [row for row, cell in enumerate(cells) if not cell.strip()]:
            say(
                f"An empty label counts as no tag, in {len(empty):,} of {len(cells):,} rows. The "
                f"first is {table.place(empty[0])}. Remove any row that no one has labelled."
            )
        if is_new:
            tag_sets.check_split(table.source, cells, settings.tag_separator)
        return *tag_sets.name_tags(table.source, cells, settings.tag_separator), None
    if joined := tag_sets.seems_joined(cells):
        separator, example = joined
        option = shlex.quote(f"data.tag_separator={separator}")
        flags = "--tags" if separator == tag_sets.SEPARATOR else f"--tags --set {option}"
        warn(
            f"Labels such as {example[:60]} look like several tags, but each is taken as one "
            f"class. If they are tags, add {flags}."
        )
    return None


def _labels(
    table: Table, column: str, prefix: str
) -> tuple[list[str], np.ndarray, np.ndarray | None]:
    typed = table.filled(column)
    named, labels = names.name_classes(table.source, typed or [])
    classes, votes = _votes(table, prefix, named)
    if not classes:
        return named, labels, None
    labels = names.find_classes(named, classes)[labels] if typed else votes.argmax(axis=1)
    if typed and labels.min() < 0:
        label = typed[labels.argmin()]
        problem = f"the label {label} has no column {prefix}{label}. Add one."
        table.refuse(int(labels.argmin()), problem)
    names.warn_of_unused(table.source, classes, labels)
    return classes, labels, votes


def _votes(table: Table, prefix: str, labels: list[str]) -> tuple[list[str], np.ndarray]:
    classes, votes = class_columns(table, prefix, labels)
    votes = np.where(np.isnan(votes), 0, votes)
    if classes:
        for bad, problem in (
            (np.isinf(votes).any(axis=1) | (votes < 0).any(axis=1), "negative or infinite"),
            (~votes.any(axis=1), "all zero"),
        ):
            if bad.any():
                table.refuse(
                    int(bad.argmax()),
                    f"the votes are {problem}: {listed(f'{v:g}' for v in votes[bad.argmax()])}. "
                    "They must be counts or shares, with at least one above 0.",
                )
    return classes, votes


def _splits(table: Table, column: str) -> list[str] | None:
    cells = table.filled(column)
    if cells is None:
        return None
    splits = {cell: names.split_of(cell) or "" for cell in dict.fromkeys(cells)}
    for cell, split in splits.items():
        if not split:
            problem = f"{column} must be train, validation or test, got {cell[:40]}."
            table.refuse(cells.index(cell), problem)
    return [splits[cell] for cell in cells]
