"""Texts that each have a file of their own."""

from pathlib import Path

from keras_selcurr import limits
from keras_selcurr.data.tables import read_lines
from keras_selcurr.errors import InputError
from keras_selcurr.names import well_formed

SUFFIXES = (".txt", ".md")


def is_document(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def read_document(path: Path, encoding: str | None) -> str:
    lines, length = [], 0
    for line in read_lines(path, encoding):
        if (length := length + len(line)) > limits.TEXT_CHARACTERS:
            raise InputError(
                f"A text may have {limits.TEXT_CHARACTERS:,} characters, but {path} has more. "
                "Shorten it: a model reads only its beginning."
            )
        lines.append(line)
    return well_formed("".join(lines).replace("\r\n", "\n"))
