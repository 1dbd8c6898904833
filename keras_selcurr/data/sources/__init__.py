"""Any source, by its name or in memory, as a listing."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import names
from keras_selcurr.data import tables
from keras_selcurr.data.documents import is_document, read_document
from keras_selcurr.data.examples import Examples, Listing
from keras_selcurr.data.pictures import files_below, is_picture, only, picture_files
from keras_selcurr.data.sources.arrays import list_digits, list_npz
from keras_selcurr.data.sources.memory import list_memory
from keras_selcurr.data.sources.numbers import with_numbers
from keras_selcurr.data.sources.reviewed import Purpose, Use, list_table
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError, listed
from keras_selcurr.files import is_table
from keras_selcurr.names import name_classes, split_of
from keras_selcurr.progress import say, warn
from keras_selcurr.runs.config.bodies import Kind
from keras_selcurr.runs.config.load import IN_MEMORY
from keras_selcurr.runs.config.schema import TEXT, DataSettings
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.targets import Numbers, Paths, Tags, Target
from keras_selcurr.tag_sets import name_tags

_FORMS = f"digits, tfds:NAME, a folder of pictures or documents, an .npz, or a {tables.FORMS}"


def list_source(source: Any, settings: DataSettings, purpose: Purpose | None = None) -> Listing:
    if isinstance(source, Listing):
        return source
    lister = _list if isinstance(source, str) else list_memory
    listing = lister(source, settings, purpose := purpose or Purpose())
    if settings.tags and listing.target != Tags():  # a folder's name, say, holds its tags
        tags, sets = name_tags(listing.source, listing.classes, settings.tag_separator)
        listing = dataclasses.replace(listing, classes=tags, labels=sets[listing.labels])
    elif settings.is_number and listing.target != Numbers():
        listing = with_numbers(listing)
    elif isinstance(target := settings.target, Paths):
        listing = _with_paths(listing, target, purpose.classes)
    if listing.table:  # reports get passed on, so they must not show what the user keeps out
        ignored = (name.strip() for name in settings.ignore_columns)
        listing = dataclasses.replace(listing, table=listing.table.without(ignored))
    names.warn_of_lookalikes(listing.classes)
    return listing


def _with_paths(listing: Listing, target: Paths, known: Sequence[str]) -> Listing:
    """Merge the classes that differ only in the spaces around their separators."""
    if listing.labels.ndim > 1:
        raise InputError(
            f"--hierarchy needs one class for each example, but {listing.source} has tags."
        )
    if (respelt := target.respelt(listing.classes, known)) == listing.classes:
        return listing
    classes, places = name_classes(listing.source, respelt)
    votes = None if listing.votes is None else listing.votes @ np.eye(len(classes))[places]
    return dataclasses.replace(listing, classes=classes, labels=places[listing.labels], votes=votes)


def _list(source: str, settings: DataSettings, purpose: Purpose) -> Listing:
    path = Path(source)
    if source == "digits":
        return list_digits()
    if source == IN_MEMORY:
        raise InputError(
            "The run's data was in memory, and is not stored. Pass it to keras_selcurr.train "
            "again, or give --data with a file that holds it."
        )
    if source.startswith("tfds:"):
        start_tensorflow()
        from keras_selcurr.data.sources.tfds import list_tfds

        return list_tfds(source)
    if path.is_dir():
        return list_folder(path, settings, purpose.kind)
    if not path.exists():
        raise InputError(f"The data {source} does not exist. Give {_FORMS}.")
    if is_table(path):
        return list_table(functools.partial(tables.read_table, path), settings, purpose)
    if path.suffix.lower() == ".npz":
        return list_npz(path, settings)
    raise InputError(f"The data must be {_FORMS}, got {source}.")


def list_matching(
    data: Any, settings: DataSettings, facts: Facts, use: Use = "measured"
) -> Listing:
    """List another source for a model whose input and classes are settled."""
    listing = list_with_new_classes(data, settings, facts, use)
    if unknown := listing.classes[len(facts.classes) :]:
        raise InputError(
            f"{listing.source} has classes that the training data lacks: {listed(unknown)}. "
            f"Classes are matched by name, and these are known: {listed(facts.classes, 20)}."
        )
    return listing


def list_with_new_classes(
    data: Any, settings: DataSettings, facts: Facts, use: Use = "measured"
) -> Listing:
    """List a source for a model, with any classes that it lacks after its own."""
    purpose = Purpose(use, facts.kind, facts.read_columns, facts.classes)
    return dataclasses.replace(_matched(data, settings, purpose, settings.target), votes=None)


def list_beside(data: Any, settings: DataSettings, first: Listing, use: Use) -> Listing:
    """List another source of the same kind, with any new classes after those of `first`."""
    purpose = Purpose(use, first.kind, first.columns, first.classes)
    return _matched(data, settings.with_columns(first.found), purpose, first.target)


def _matched(data: Any, settings: DataSettings, purpose: Purpose, target: Target) -> Listing:
    settings = settings.for_target(target).model_copy(update={"columns": (), "column_kinds": ()})
    if purpose.kind == TEXT and purpose.columns:  # the one column that was found to hold texts
        settings = settings.model_copy(update={"text_column": purpose.columns[0].name})
        purpose = dataclasses.replace(purpose, columns=())
    listing, kind, classes = list_source(data, settings, purpose), purpose.kind, [*purpose.classes]
    source = listing.source
    if listing.kind != kind:
        raise InputError(f"The model reads {kind}s, but {source} holds {listing.kind}s.")
    segment = settings.column_for("segment")
    if segment and listing.segments is None and purpose.use == "measured":
        raise InputError(
            f"The run's segments are in the column {segment}, and {source} has none. Add it."
        )
    used = dict.fromkeys(listing.classes[label] for label in listing.present_classes)
    known = classes
    numbered = any(names.identity(name).isdigit() for name in classes)
    are_arrays = isinstance(data, tuple | list) or source.lower().endswith(".npz")
    if not numbered and are_arrays and next(iter(used), "").isdigit():
        say(f"The labels of {source} are taken as places in the list {listed(classes)}.")
        known = [str(place) for place in range(len(classes))]
    places = names.find_classes(listing.classes, known)
    if respelt := [
        f"{name} as {known[place]}"
        for name, place in zip(listing.classes, places, strict=True)
        if name in used and place >= 0 and names.identity(name) != names.identity(known[place])
    ]:
        warn(f"{source} spells classes in another way. Taking {listed(respelt)}.")
    new = np.intersect1d(np.flatnonzero(places < 0), listing.present_classes)
    places[new] = len(classes) + np.arange(len(new))
    classes, votes = classes + [listing.classes[place] for place in new], None
    if listing.votes is not None:
        votes = np.zeros((len(listing.labels), len(classes)))
        votes[:, places[places >= 0]] = listing.votes[:, places >= 0]
    labels = listing.target.renumbered(listing.labels, places, len(classes))
    return dataclasses.replace(listing, classes=classes, labels=labels, votes=votes)


def declared_or_all(examples: Examples, split: str) -> Examples:
    chosen = examples.declared == split
    return examples.take(chosen) if chosen.any() else examples


def inputs_below(folder: Path, kind: Kind | None) -> tuple[list[str], bool]:
    """Name a folder's inputs, and say if they are documents. Pictures may each have a note."""
    found = files_below(folder)
    pictures, documents = (sum(map(test, found)) for test in (is_picture, is_document))
    if documents > (0 if kind == TEXT else 2 * pictures):
        return only(found, is_document, "documents", folder), True
    return only(found, is_picture, "pictures", folder), False


def list_folder(folder: Path, settings: DataSettings, kind: Kind | None) -> Listing:
    """List a folder of pictures or of documents, with a folder for each class."""
    found, has_texts = inputs_below(folder, kind)
    noun = "documents" if has_texts else "pictures"
    above = {name: name.rpartition("/")[0] for name in found}
    places = {parent: _place(parent) for parent in dict.fromkeys(above.values())}
    is_split = any(split for split, _ in places.values())
    kept = {p: (s, rest) for p, (s, rest) in places.items() if rest and (s or not is_split)}
    if not kept:
        raise InputError(
            f"{folder} has no {noun} in class folders. Lay it out as CLASS/picture.jpg or "
            "CLASS/document.txt, or put those under train/, with val/ and test/ beside it."
        )
    if stray := [name for name, parent in above.items() if parent not in kept]:
        warn(f"{noun.capitalize()} outside the class folders are left out: {listed(stray, 3)}.")
    names = [name for name, parent in above.items() if parent in kept]
    classes, labels = name_classes(folder, [kept[above[name]][1][0] for name in names])
    if deeper := [parent for parent, (_, rest) in kept.items() if len(rest) > 1]:
        warn(
            f"The classes are the folders {listed(classes)}, and not those inside them, such as "
            f"{listed(deeper, 4)}. If the inner ones are meant, move them up."
        )
    splits = [kept[above[name]][0] for name in names] if is_split else None
    if not has_texts:
        pixels = picture_files(folder, names)
        return Listing(str(folder), "image", pixels, names, classes, labels, splits)
    texts = [read_document(folder / name, settings.encoding) for name in names]
    return Listing(str(folder), TEXT, texts, names, classes, labels, splits)


def _place(parent: str) -> tuple[str, list[str]]:
    """Return the split that a file's folder is in, if any, and the folders below the split's."""
    parts = parent.split("/") if parent else []
    # A class can be called "train" too; a split has class folders inside.
    split = split_of(parts[0]) if len(parts) > 1 else None
    if split is None:
        return "", parts
    doubled = len(parts) > 2 and parts[1] == parts[0]  # as unpacking an archive leaves it
    return split, parts[1 + doubled :]
