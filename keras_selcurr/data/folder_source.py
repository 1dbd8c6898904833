"""`CLASS/picture.jpg`, or the same below `train/`, `val/` and `test/`."""

from pathlib import Path

from keras_selcurr.data.listing import Listing
from keras_selcurr.data.pictures import find_pictures, picture_files
from keras_selcurr.errors import InputError, listed
from keras_selcurr.names import name_classes, split_of
from keras_selcurr.progress import warn


def list_folder(folder: Path) -> Listing:
    above = {name: name.rpartition("/")[0] for name in find_pictures(folder)}
    places = {parent: _place(parent) for parent in dict.fromkeys(above.values())}
    is_split = any(split for split, _ in places.values())
    kept = {p: (s, rest) for p, (s, rest) in places.items() if rest and (s or not is_split)}
    if not kept:
        raise InputError(
            f"{folder} has no pictures in class folders. Lay it out as CLASS/picture.jpg, or as "
            "train/CLASS/picture.jpg with val/ and test/ beside it."
        )
    if stray := [name for name, parent in above.items() if parent not in kept]:
        warn(f"Pictures outside the class folders are left out: {listed(stray, 3)}.")
    names = [name for name, parent in above.items() if parent in kept]
    classes, labels = name_classes(folder, [kept[above[name]][1][0] for name in names])
    if deeper := [parent for parent, (_, rest) in kept.items() if len(rest) > 1]:
        warn(
            f"The classes are the folders {listed(classes)}, and not those inside them, such as "
            f"{listed(deeper, 4)}. If the inner ones are meant, move them up."
        )
    splits = [kept[above[name]][0] for name in names] if is_split else None
    return Listing(
        str(folder), "image", picture_files(folder, names), names, classes, labels, splits
    )


def _place(parent: str) -> tuple[str, list[str]]:
    """The split that a picture's folder is in, if any, and the folders below the split's."""
    parts = parent.split("/") if parent else []
    # A class can be called "train" too; a split has class folders inside.
    split = split_of(parts[0]) if len(parts) > 1 else None
    if split is None:
        return "", parts
    doubled = len(parts) > 2 and parts[1] == parts[0]  # as unpacking an archive leaves it
    return split, parts[1 + doubled :]
