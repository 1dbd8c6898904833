"""Any source, by its name, as examples."""

import dataclasses
from pathlib import Path

import numpy as np

from keras_selcurr import names, tables
from keras_selcurr.config.bodies import Kind
from keras_selcurr.config.schema import Data
from keras_selcurr.data import cache
from keras_selcurr.data.array_sources import list_digits, list_npz
from keras_selcurr.data.examples import Examples, Rows, content_hash
from keras_selcurr.data.folder_source import list_folder
from keras_selcurr.data.listing import Images, Listing, Shape
from keras_selcurr.data.pictures import refuse_broken
from keras_selcurr.data.table_source import list_table
from keras_selcurr.data.values import check_brightness
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import say, warn

_FORMS = "digits, tfds:NAME, a folder of pictures, a .csv or .tsv, or an .npz"
_MEND = "Mend or remove them. To train without, --set data.skip_broken=true."


def list_source(source: str, settings: Data) -> Listing:
    listing = _list(source, settings)
    names.warn_of_lookalikes(listing.classes)
    return listing


def check_present(listing: Listing) -> None:
    """A wrong path in a table shows without decoding anything."""
    if isinstance(listing.content, Images):
        refuse_broken(listing.content.missing, _MEND)


def _list(source: str, settings: Data) -> Listing:
    path = Path(source)
    if source == "digits":
        return list_digits()
    if source.startswith("tfds:"):
        start_tensorflow()
        from keras_selcurr.data.tfds_source import list_tfds

        return list_tfds(source)
    if path.is_dir():
        return list_folder(path)
    if not path.exists():
        raise InputError(f"The data {source} does not exist. Give {_FORMS}.")
    if path.suffix.lower() in tables.SUFFIXES:
        return list_table(path, settings)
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
        listing.votes,
    )


def read_examples(listing: Listing, shape: Shape | None, skip_broken: bool) -> Examples:
    everything, broken = np.arange(len(listing.labels)), {}
    if isinstance(listing.content, list):
        array = np.array(listing.content, object)
        hashes = np.array([content_hash(text.encode()) for text in listing.content], np.uint64)
    else:
        assert shape is not None
        if not skip_broken:
            check_present(listing)
        images = cache.decoded(listing.source, listing.content, len(everything), shape)
        array, hashes, broken = images.pixels, images.hashes, images.broken
        problems = {listing.names[row]: reason for row, reason in broken.items()}
        if not skip_broken or len(broken) == len(everything):
            refuse_broken(problems, _MEND)
        elif problems:
            warn(f"Pictures that cannot be read are left out: {listed(problems)}.")
        check_brightness(array, listing.source)
    examples = dataclasses.replace(unread(listing), inputs=Rows(array, everything), hashes=hashes)
    return examples.take(np.setdiff1d(everything, list(broken)))


def list_matching(source: str, settings: Data, kind: Kind, classes: list[str]) -> Listing:
    """Another source, for a model whose input and classes are settled."""
    listing = list_source(source, settings)
    if listing.kind != kind:
        raise InputError(f"The model reads {kind}s, but {source} holds {listing.kind}s.")
    used = [listing.classes[label] for label in np.unique(listing.labels)]
    known = classes
    numbered = any(names.identity(name).isdigit() for name in classes)
    if not numbered and source.lower().endswith(".npz") and used[0].isdigit():
        say(f"The labels of {source} are taken as places in the list {listed(classes)}.")
        known = [str(place) for place in range(len(classes))]
    places = dict(zip(used, names.find_classes(used, known), strict=True))
    if unknown := [name for name, place in places.items() if place < 0]:
        raise InputError(
            f"{source} has classes that the training data lacks: {listed(unknown)}. Classes are "
            f"matched by name, and these are known: {listed(classes, 20)}."
        )
    if respelt := [
        f"{name} as {known[place]}"
        for name, place in places.items()
        if names.identity(name) != names.identity(known[place])
    ]:
        warn(f"{source} spells classes in another way. Taking {listed(respelt)}.")
    labels = np.array([places.get(name, -1) for name in listing.classes])[listing.labels]
    return dataclasses.replace(listing, classes=classes, labels=labels, votes=None)


def declared_or_all(examples: Examples, split: str) -> Examples:
    chosen = examples.declared == split
    return examples.take(chosen) if chosen.any() else examples
