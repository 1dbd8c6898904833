"""Tables for the tests of reading: their files, and their columns as texts and numbers."""

from keras_selcurr.data import tables
from keras_selcurr.data.columns.reading import read_numbers

LAYOUT = tables.Layout("a", lambda header: "a" in header)


def texts(table):
    return {header: table.texts(header) for header in table.named}


def numbers(table, name="n"):
    """Read one of the columns n and m, which are read together."""
    present = list(filter(table.header, "nm"))
    return read_numbers(table, present)[present.index(name)]
