"""Any source, by its name or in memory, as a listing."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import names, tables
from keras_selcurr.config.load import IN_MEMORY
from keras_selcurr.config.schema import Data
from keras_selcurr.data.array_sources import list_digits, list_npz
from keras_selcurr.data.examples import Examples, Rows, content_hash
from keras_selcurr.data.folder_source import list_folder
from keras_selcurr.data.listing import Listing
from keras_selcurr.data.memory_source import list_memory
from keras_selcurr.data.reviewed import Purpose, Use, list_table
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import say, warn
from keras_selcurr.runs.facts import Facts

_FORMS = f"digits, tfds:NAME, a folder of pictures, an .npz, or a {tables.FORMS}"


def list_source(source: Any, settings: Data, purpose: Purpose | None = None) -> Listing:
    if isinstance(source, Listing):
        return source
    lister = _list if isinstance(source, str) else list_memory
    listing = lister(source, settings, purpose or Purpose())
    names.warn_of_lookalikes(listing.classes)
    return listing


def _list(source: str, settings: Data, purpose: Purpose) -> Listing:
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
        from keras_selcurr.data.tfds_source import list_tfds

        return list_tfds(source)
    if path.is_dir():
        return list_folder(path)
    if not path.exists():
        raise InputError(f"The data {source} does not exist. Give {_FORMS}.")
    if tables.is_table(path):
        return list_table(functools.partial(tables.read_table, path), settings, purpose)
    if path.suffix.lower() == ".npz":
        return list_npz(path)
    raise InputError(f"The data must be {_FORMS}, got {source}.")


def unread(listing: Listing) -> Examples:
    """The examples with their places for content: enough to split them, with nothing decoded."""
    count = len(listing.labels)
    everything = np.arange(count)
    groups, group_hashes = everything, np.zeros(count, np.uint64)
    if listing.groups is not None:
        keys = {name: names.group_identity(name) for name in sorted(set(listing.groups))}
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys.values()))}
        groups = np.array([numbers[keys[name]] for name in listing.groups])
        hashes = [content_hash(f"group\0{key}".encode()) for key in numbers]
        group_hashes = np.array(hashes, np.uint64)[groups]
    return Examples(
        Rows(everything, everything),
        listing.labels,
        np.array(listing.names, object),
        everything.astype(np.uint64),
        groups,
        group_hashes,
        np.array(listing.splits or [""] * count, object),
        everything.astype(np.uint64),
        listing.votes,
        listing.picked,
    )


def list_matching(data: Any, settings: Data, facts: Facts, use: Use = "measured") -> Listing:
    """Another source, for a model whose input and classes are settled."""
    features = facts.features.names if facts.features else None
    listing = _matched(data, settings, Purpose(use, facts.kind, features, facts.classes))
    if unknown := listing.classes[len(facts.classes) :]:
        raise InputError(
            f"{listing.source} has classes that the training data lacks: {listed(unknown)}. "
            f"Classes are matched by name, and these are known: {listed(facts.classes, 20)}."
        )
    return dataclasses.replace(listing, votes=None)


def list_beside(data: Any, settings: Data, first: Listing, use: Use) -> Listing:
    """Another source of the same kind. Its classes are those of the `first`, and then new ones."""
    features = first.content.names if first.kind == "vector" else None
    return _matched(data, settings, Purpose(use, first.kind, features, first.classes))


def _matched(data: Any, settings: Data, purpose: Purpose) -> Listing:
    listing, kind, classes = list_source(data, settings, purpose), purpose.kind, [*purpose.classes]
    source = listing.source
    if listing.kind != kind:
        raise InputError(f"The model reads {kind}s, but {source} holds {listing.kind}s.")
    used = dict.fromkeys(listing.classes[label] for label in np.unique(listing.labels))
    known = classes
    numbered = any(names.identity(name).isdigit() for name in classes)
    are_arrays = isinstance(data, tuple | list) or source.lower().endswith(".npz")
    if not numbered and are_arrays and next(iter(used)).isdigit():
        say(f"The labels of {source} are taken as places in the list {listed(classes)}.")
        known = [str(place) for place in range(len(classes))]
    places = names.find_classes(listing.classes, known)
    if respelt := [
        f"{name} as {known[place]}"
        for name, place in zip(listing.classes, places, strict=True)
        if name in used and place >= 0 and names.identity(name) != names.identity(known[place])
    ]:
        warn(f"{source} spells classes in another way. Taking {listed(respelt)}.")
    new = np.intersect1d(np.flatnonzero(places < 0), listing.labels)
    places[new] = len(classes) + np.arange(len(new))
    classes, votes = classes + [listing.classes[place] for place in new], None
    if listing.votes is not None:
        votes = np.zeros((len(listing.labels), len(classes)))
        votes[:, places[places >= 0]] = listing.votes[:, places >= 0]
    return dataclasses.replace(listing, classes=classes, labels=places[listing.labels], votes=votes)


def declared_or_all(examples: Examples, split: str) -> Examples:
    chosen = examples.declared == split
    return examples.take(chosen) if chosen.any() else examples
