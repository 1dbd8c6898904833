"""Tables as people save them or hold them in pandas, and CSV that spreadsheets can safely open."""

from keras_selcurr.tables.frames import frame_table
from keras_selcurr.tables.lines import read_lines
from keras_selcurr.tables.reading import FORMS, is_table, read_parts, read_table
from keras_selcurr.tables.table import Layout, Table
from keras_selcurr.tables.writing import csv_lines, to_csv, unescape

__all__ = [
    "FORMS",
    "Layout",
    "Table",
    "csv_lines",
    "frame_table",
    "is_table",
    "read_lines",
    "read_parts",
    "read_table",
    "to_csv",
    "unescape",
]
