"""`tfds:NAME`: a classification set of TensorFlow Datasets, of images or texts."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download import downloader

from keras_selcurr import files, names
from keras_selcurr.data.examples import Images, Listing, Shape, row_names
from keras_selcurr.data.pictures import file_stamp
from keras_selcurr.data.pixels import check_image_shape, without_alpha
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import say, warn

_VOTES = "soft_label"
_SAMPLE = 500
# In the order that numbers a set's examples.
_SPLITS = ("train", "training", "val", "valid", "validation", "dev", "test", "testing")
_NO_CONTENT = re.compile(r"(.*[_/])?(idx?|uid|guid|key|url|filename|file_name)")


def list_tfds(source: str) -> Listing:
    builder = _prepared(source.removeprefix("tfds:"))
    features = builder.info.features
    x, y = _keys(source, builder.info)
    is_text = isinstance(features[x], tfds.features.Text)
    light = {y} | ({x} if is_text else set()) | ({_VOTES} & set(features.keys()))
    rows = {s: list(_read(builder, s, light)) for s in _SPLITS if s in builder.info.splits}
    # Benchmarks with a hidden test set label all of it −1.
    rows = {split: part for split, part in rows.items() if part and min(r[y] for r in part) >= 0}
    if not rows:
        raise InputError(
            f"{source} needs a labelled train, validation or test split, but has "
            f"{listed(builder.info.splits)}."
        )
    every = [row for part in rows.values() for row in part]
    roles = _roles(source, rows)
    content = (
        [row[x].decode(errors="replace") for row in every]
        if is_text
        else _images(builder, list(rows), x)
    )
    classes, places = names.name_classes(source, features[y].names, sort=False)
    return Listing(
        source,
        "text" if is_text else "image",
        content,
        row_names(len(every)),
        classes,
        places[[row[y] for row in every]],
        [roles[split] for split, part in rows.items() for _ in part],
        votes=np.array([row[_VOTES] for row in every], float) if _VOTES in light else None,
    )


def _prepared(name: str) -> Any:
    # Otherwise TensorFlow asks Google Cloud's metadata server for credentials, and waits.
    os.environ.setdefault("NO_GCE_CHECK", "true")
    # With its 10 retries, TFDS is silent for over three minutes before it reports no network.
    fewer_retries = mock.patch.object(downloader, "MAX_RETRIES", 3)
    try:
        with fewer_retries, contextlib.redirect_stdout(sys.stderr):
            builder = tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
            if not builder.is_prepared():
                say(f"Downloading {name} to {builder.data_dir}")
                direct = tfds.download.DownloadConfig(try_download_gcs=False)
                builder.download_and_prepare(download_config=direct)
    except tfds.core.DatasetNotFoundError as error:
        raise InputError(
            f"TensorFlow Datasets has no data set {name}. See tensorflow.org/datasets/catalog, or "
            "set TFDS_DATA_DIR to the folder that holds your own."
        ) from error
    except Exception as error:
        raise InputError(
            f"The data set {name} could not be downloaded: {str(error).strip()[:300]}\nCheck the "
            "network, or set TFDS_DATA_DIR to a folder where it has been prepared."
        ) from error
    return builder


def _keys(source: str, info: Any) -> tuple[str, str]:
    features = dict(info.features.items()) if hasattr(info.features, "items") else {}
    supervised = [key for key in info.supervised_keys or () if isinstance(key, str)]

    def first(names: list[str], *kinds: type) -> str | None:
        return next((name for name in names if isinstance(features.get(name), kinds)), None)

    x = first([*supervised, "image", "text", "sentence"], tfds.features.Image, tfds.features.Text)
    y = first([*supervised, "label"], tfds.features.ClassLabel)
    if x is None or y is None:
        raise InputError(
            f"{source} must have one image or text and a class label, but its features are "
            f"{listed(features)}."
        )
    texts = [name for name, kind in features.items() if isinstance(kind, tfds.features.Text)]
    if x in texts and (others := [n for n in texts if n != x and not _NO_CONTENT.fullmatch(n)]):
        if x not in (*supervised, "text"):
            raise InputError(
                f"A model reads one text, but {source} has {listed([x, *others])}. Join them in "
                "the text column of a CSV."
            )
        warn(f"The model reads only the {x} of {source}, and not its {listed(others)}.")
    return x, y


def _read(builder: Any, split: str, keys: set[str], most: int = -1) -> Iterator[dict[str, Any]]:
    dataset = builder.as_dataset(
        split=split,
        decoders=tfds.decode.PartialDecoding(keys),
        read_config=tfds.ReadConfig(try_autocache=False),
    )
    return dataset.take(most).as_numpy_iterator()


def _roles(source: str, rows: dict[str, list[dict[str, Any]]]) -> dict[str, str]:
    """Map the data set's splits to ours, training on the one that has votes.

    TFDS fills a split without votes with one-hot rows, so real votes are those that differ.
    """

    def widest(split: str) -> int:
        return min(2, max(int(np.count_nonzero(row.get(_VOTES, 0))) for row in rows[split]))

    if set(rows) == {"train", "test"} and widest("test") > widest("train"):
        say(f"Only the test split of {source} has votes: training on it, and testing on train.")
        return {"test": "train", "train": "test"}
    return {split: names.split_of(split) or "" for split in rows}


def _images(builder: Any, splits: list[str], key: str) -> Images:
    def pixels(most: int = -1) -> Iterator[np.ndarray]:
        for split in splits:
            for row in _read(builder, split, {key}, most):
                image = row[key] >> 8 if row[key].dtype == np.uint16 else row[key]
                check_image_shape(image.shape, builder.name)
                yield without_alpha(image.astype(np.uint8))

    def shapes() -> list[Shape]:
        return [check_image_shape(image.shape, builder.name) for image in pixels(_SAMPLE)]

    def read(use: Callable[[np.ndarray], Any]) -> Iterator[Any]:
        return map(use, pixels())

    info = Path(builder.data_dir) / "dataset_info.json"
    return Images(files.digest([str(info), file_stamp(info)]), shapes, read)
