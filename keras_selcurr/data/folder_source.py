"""`CLASS/picture.jpg`, or the same below `train/`, `val/` and `test/`."""

import unicodedata
from pathlib import Path

from keras_selcurr.data.listing import SPLIT_NAMES, Listing, index_labels
from keras_selcurr.data.pictures import find_pictures, picture_files
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import warn


def list_folder(folder: Path) -> Listing:
    paths = {name: name.split("/") for name in find_pictures(folder)}
    # A class can be called "train" too; a split has class folders inside.
    is_split = any(len(p) > 2 and p[0].lower() in SPLIT_NAMES for p in paths.values())
    depth = int(is_split)
    kept = {
        name: parts
        for name, parts in paths.items()
        if len(parts) > depth + 1 and (not is_split or parts[0].lower() in SPLIT_NAMES)
    }
    if not kept:
        raise InputError(
            f"{folder} has no pictures in class folders. Lay it out as CLASS/picture.jpg, or as "
            "train/CLASS/picture.jpg with val/ and test/ beside it."
        )
    if stray := [name for name in paths if name not in kept]:
        warn(f"Pictures outside the class folders are left out: {listed(stray, 3)}.")
    classes, labels = index_labels([_class_name(parts[depth]) for parts in kept.values()])
    splits = [SPLIT_NAMES[parts[0].lower()] for parts in kept.values()] if is_split else None
    names = list(kept)
    return Listing(str(folder), picture_files(folder, names), names, classes, labels, splits)


def _class_name(folder: str) -> str:
    # macOS stores é as two characters; and a file name, unlike a class's, need not be UTF-8.
    return unicodedata.normalize("NFC", folder.encode(errors="backslashreplace").decode())
