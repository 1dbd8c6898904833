"""The names of classes, groups and splits, however a source spells them."""

import collections
import contextlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from keras_selcurr import limits
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import warn

# Marks that editors and web pages leave behind. The joiners stay, as some scripts spell with them.
INVISIBLE = "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"
_INVISIBLE = dict.fromkeys(map(ord, INVISIBLE))
# As pandas, NumPy and spreadsheets write a whole number that has passed through a float.
_FLOAT = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+([eE][+-]\d\d)?|,00?)")
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPLIT = re.compile(
    rf"(?:seg|data|dataset|images?)?({'|'.join(_SPLITS)})(?:set|data|dataset|split|images?|imgs?)?"
)
# As spreadsheets save true and false in the language that they are set to.
_TRUE = """TRUE WAHR VRAI VERDADERO VERDADEIRO VERO CERT ADEVĂRAT WAAR SANT SAND SANN TOSI TÕENE
    PRAWDA PRAVDA IGAZ DOĞRU ИСТИНА ІСТИНА ΑΛΗΘΗΣ ΑΛΗΘΕΣ BENAR"""
_FALSE = """FALSE FALSCH FAUX FALSO FALS ONWAAR FALSKT FALSK USANN EPÄTOSI VÄÄR FAŁSZ NEPRAVDA HAMIS
    YANLIŞ ЛОЖЬ ХИБНІСТЬ ΨΕΥΔΗΣ ΨΕΥΔΕΣ SALAH"""
_BOOLEANS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
# As people and programs mark a cell that has no value.
BLANKS = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "<na>")
_SPACE = re.compile(r"[\s-]")
_SURROGATE = re.compile("[\ud800-\udfff]")
# Python holds the bytes of a file name that is not UTF-8 as U+DC80 to U+DCFF.
_SURROGATE_OF_NO_PATH = re.compile("[\ud800-\udc7f\udd00-\udfff]")
_SURROGATE_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")


def well_formed(text: str, may_be_path: bool = False) -> str:
    """Replace each half of a character, as of an emoji that was cut in two, with U+FFFD."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    text = _SURROGATE_PAIR.sub(
        lambda pair: pair[0].encode("utf-16", "surrogatepass").decode("utf-16"), text
    )
    return (_SURROGATE_OF_NO_PATH if may_be_path else _SURROGATE).sub("\ufffd", text)


def boolean(word: str) -> bool | None:
    """Read true or false in any letter case and any spreadsheet's language, or return None."""
    return _BOOLEANS.get(word.upper())


def plain(name: str) -> str:
    """Return one spelling, of the same length, for "Votes Cat", "votes-cat" and "votes_cat"."""
    return _SPACE.sub("_", name.lower())


def words_of(header: str) -> str:
    """Return a header as words in lower case, so that createdAt and CREATED_AT are "created at"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))).lower()


def spelling(label: object) -> str:
    """Return a label of any type as text, without what a reader cannot see."""
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    elif isinstance(label, float) and label.is_integer():
        label = int(label)
    # A folder's name need not be UTF-8, and macOS stores é as two characters.
    text = well_formed(str(label), may_be_path=True).encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()


def identity(label: object) -> str:
    """Return what the spellings of one name have in common. 1.0 is 1, but 007 is not 7."""
    name = " ".join(spelling(label).split())
    if _FLOAT.fullmatch(name) and (number := Decimal(name.replace(",", "."))) == int(number):
        return str(int(number))
    return name


def name_classes(
    source: object, labels: Sequence[object], sort: bool = True
) -> tuple[list[str], np.ndarray]:
    """Return the classes that labels name, and each label's place among them.

    A class keeps its spelling unless it has several. Without `sort`, the first seen comes first.
    """
    distinct = dict.fromkeys(labels)
    check_class_names(source, distinct)
    keys, names = {label: identity(label) for label in distinct}, dict[str, str]()
    for label, key in keys.items():
        names[key] = spelling(label) if names.get(key) in (None, spelling(label)) else key
    check_class_count(source, len(names))
    classes = sorted(names.values()) if sort else list(names.values())
    places = {name: place for place, name in enumerate(classes)}
    index = {label: places[names[key]] for label, key in keys.items()}
    return classes, np.array([index[label] for label in labels], np.int64)


def find_classes(names: Iterable[str], classes: Sequence[str]) -> np.ndarray:
    """Return each name's place among `classes`, or -1.

    Letter case counts only where it tells two classes apart.
    """
    exact = {name: place for place, name in enumerate(classes)}
    same = {identity(name): place for place, name in enumerate(classes)}
    counts = collections.Counter(map(plain, same))
    loose = {plain(key): place for key, place in same.items() if counts[plain(key)] == 1}

    def find(name: str) -> int:
        key = identity(name)
        place = exact.get(name, same.get(key, loose.get(plain(key), -1)))
        if place < 0 and (value := boolean(key)) is not None:  # a spreadsheet translated the class
            return loose.get(str(value).lower(), -1)
        return place

    return np.array([find(name) for name in names], np.int64)


def check_class_names(source: object, labels: Iterable[object]) -> None:
    for label in labels:
        if not 0 < (length := len(spelling(label))) <= limits.CLASS_CHARACTERS:
            raise InputError(
                f"A class's name may have 1 to {limits.CLASS_CHARACTERS:,} characters, but one in "
                f"{source} has {length:,}: {spelling(label)[:40]!r}. Check the labels."
            )


def check_class_count(source: object, count: int) -> None:
    if count > limits.CLASSES:
        raise InputError(
            f"There may be {limits.CLASSES:,} classes, but {source} has {count:,}. Check that the "
            "labels are classes and not identifiers. If they are a measurement, add --tolerance."
        )


def warn_of_lookalikes(classes: Sequence[str]) -> None:
    """Warn of classes whose names hardly differ.

    They can be meant, as a and A are in handwriting, so they are never merged.
    """
    alike = collections.defaultdict(list)
    for name in classes:
        bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.casefold()))
        bare = re.sub(r"(?<=\w)[\s_-]+(?=[^\W\d])|^0+(?=\d)", "", bare.strip("'\"‘’“”.,;: "))
        alike[bare.replace(",", ".") or name].append(name)
    if sets := [" and ".join(map(repr, names)) for names in alike.values() if len(names) > 1]:
        warn(
            "Labels that differ only in letter case, accents, punctuation or leading zeros are "
            f"different classes: {listed(sets)}. If they mean the same, spell them alike."
        )


def warn_of_unused(source: object, classes: Sequence[str], labels: np.ndarray) -> None:
    """Warn of classes that no row has, since a column of totals can pass for a class."""
    if (unused := np.setdiff1d(np.arange(len(classes)), labels)).size:
        warn(
            f"No row of {source} has the class {listed(classes[i] for i in unused)}. If such a "
            "column is no class, rename or remove it."
        )


def group_identity(name: str) -> str:
    """Return a group's name without case, as one patient taken for two would be a leak."""
    return identity(name).casefold()


def split_of(name: str) -> str | None:
    """Return the split that a name such as `Valid`, `training_set` or `seg_test` means, if any."""
    found = _SPLIT.fullmatch(re.sub(r"[\s_.-]", "", name.lower()))
    return _SPLITS[found[1]] if found else None


_RATE = re.compile(r"(\d+(?:\.\d+)?|0,\d+|\d+,\d\d?) ?(%?)")


def typed_rate(text: str) -> float | None:
    """Read one number such as 0.8, 0,8 or 80%, or return None for any other text."""
    if number := _RATE.fullmatch(text.strip()):
        return float(number[1].replace(",", ".") + ("e-2" if number[2] else ""))
    with contextlib.suppress(ValueError):
        return float(text)
    return None
