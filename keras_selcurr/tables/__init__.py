"""Tables as people save them or hold them in pandas, and CSV that spreadsheets can safely open."""

from keras_selcurr.tables.frames import frame_table
from keras_selcurr.tables.reading import read_table
from keras_selcurr.tables.rows import read_lines
from keras_selcurr.tables.table import Layout, Table
from keras_selcurr.tables.writing import to_csv, unescape

__all__ = [
    "SUFFIXES",
    "Layout",
    "Table",
    "frame_table",
    "read_lines",
    "read_table",
    "to_csv",
    "unescape",
]

SUFFIXES = (".csv", ".tsv")
