"""Readers, one for each kind of input. They need no TensorFlow but to resize pictures."""

import pkgutil

from keras_selcurr.data.readers.base import Reader
from keras_selcurr.runs.config.bodies import KINDS, Kind
from keras_selcurr.runs.facts import Facts


def reader_class(kind: Kind) -> type[Reader]:
    return pkgutil.resolve_name(KINDS[kind].reader)


def reader_of(facts: Facts) -> Reader:
    return reader_class(facts.kind)(facts)
