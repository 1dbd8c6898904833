"""The files that `predict` takes. No TensorFlow."""

from pathlib import Path

from keras_selcurr import tables
from keras_selcurr.config.bodies import Kind
from keras_selcurr.config.schema import Data
from keras_selcurr.data.pictures import find_pictures
from keras_selcurr.data.table_source import picture_paths
from keras_selcurr.errors import InputError
from keras_selcurr.names import plain


def expand(path: Path, kind: Kind, settings: Data) -> list[tuple[str, str]]:
    """Each input's name for the output, and its text or its picture's path."""
    suffix = path.suffix.lower()
    if not path.exists():
        hint = " Put texts in a .txt, one a line." if kind == "text" else ""
        raise InputError(f"The input {path} does not exist.{hint}")
    if suffix in tables.SUFFIXES:
        column = settings.text_column if kind == "text" else settings.image_column
        wanted = {plain(column), kind}
        table = tables.read_table(path, f"the column {column}", lambda names: bool(wanted & names))
        header = table.header(column) or table.header(kind) or ""
        if kind == "text":
            return [(text, text) for text in table.texts[header]]
        return [(name, str(path.parent / name)) for name in picture_paths(table, header)]
    if (suffix == ".txt") != (kind == "text"):
        forms = "a .txt with one a line" if kind == "text" else "picture files, folders"
        raise InputError(f"This model reads {kind}s, got {path}. Give {forms}, or a CSV.")
    if kind == "text":
        return [(line.rstrip("\r\n"),) * 2 for line in tables.read_lines(path) if line.strip()]
    found = [path / name for name in find_pictures(path)] if path.is_dir() else [path]
    return [(str(picture), str(picture)) for picture in found]
