"""Any source, by its name, as examples."""

import dataclasses
from pathlib import Path

import numpy as np

from keras_selcurr import tables
from keras_selcurr.config.bodies import Kind
from keras_selcurr.config.schema import Data
from keras_selcurr.data import cache
from keras_selcurr.data.array_sources import list_digits, list_npz
from keras_selcurr.data.examples import Examples, Rows, content_hash
from keras_selcurr.data.folder_source import list_folder
from keras_selcurr.data.listing import Listing, Shape
from keras_selcurr.data.pictures import refuse_broken
from keras_selcurr.data.table_source import list_table
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import say, warn

_FORMS = "digits, tfds:NAME, a folder of pictures, a .csv or .tsv, or an .npz"


def list_source(source: str, settings: Data) -> Listing:
    path = Path(source)
    if source == "digits":
        return list_digits()
    if source.startswith("tfds:"):
        from keras_selcurr.data.tfds_source import list_tfds  # slow to import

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


def read_examples(listing: Listing, shape: Shape | None, skip_broken: bool) -> Examples:
    count, broken = len(listing.labels), {}
    if isinstance(listing.content, list):
        array = np.array(listing.content, object)
        hashes = np.array([content_hash(text.encode()) for text in listing.content], np.uint64)
    else:
        assert shape is not None
        images = cache.decoded(listing.source, listing.content, count, shape)
        array, hashes, broken = images.pixels, images.hashes, images.broken
    everything = np.arange(count)
    groups = (
        everything if listing.groups is None else np.unique(listing.groups, return_inverse=True)[1]
    )
    examples = Examples(
        Rows(array, everything),
        listing.labels,
        np.array(listing.names, object),
        hashes,
        groups,
        np.array(listing.splits or [""] * count, object),
        listing.votes,
    )
    problems = {listing.names[row]: reason for row, reason in broken.items()}
    if not skip_broken or len(broken) == count:
        refuse_broken(
            problems, "Mend or remove them. To train without, --set data.skip_broken=true."
        )
    elif problems:
        warn(f"Pictures that cannot be read are left out: {listed(problems)}.")
    return examples.take(np.setdiff1d(everything, list(broken)))


def read_matching(
    source: str, settings: Data, kind: Kind, classes: list[str], shape: Shape | None
) -> Examples:
    """Another source's examples, for a model whose input and classes are settled."""
    listing = list_source(source, settings)
    if listing.kind != kind:
        raise InputError(f"The model reads {kind}s, but {source} holds {listing.kind}s.")
    used = [listing.classes[label] for label in np.unique(listing.labels)]
    index = {name: i for i, name in enumerate(classes)}
    if not any(map(str.isdigit, classes)) and source.lower().endswith(".npz") and used[0].isdigit():
        say(f"The labels of {source} are taken as places in the list {listed(classes)}.")
        index = {str(i): i for i in range(len(classes))}
    if unknown := [name for name in used if name not in index]:
        raise InputError(
            f"{source} has classes that the training data lacks: {listed(unknown)}. Classes are "
            f"matched by name, and these are known: {listed(classes, 20)}."
        )
    labels = np.array([index.get(name, -1) for name in listing.classes])[listing.labels]
    matched = dataclasses.replace(listing, classes=classes, labels=labels, votes=None)
    return read_examples(matched, shape, settings.skip_broken)


def declared_or_all(examples: Examples, split: str) -> Examples:
    chosen = examples.declared == split
    return examples.take(chosen) if chosen.any() else examples
