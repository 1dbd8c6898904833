"""Tables as people save them or hold them in pandas, and CSV that spreadsheets can safely open."""

from keras_selcurr.data.tables.cells import Cells
from keras_selcurr.data.tables.lines import csv_lines, read_lines, to_csv, unescape
from keras_selcurr.data.tables.reading import FORMS, read_parts, read_table
from keras_selcurr.data.tables.table import Layout, Table
from keras_selcurr.data.tables.typed import frame_table

__all__ = [
    "FORMS",
    "Cells",
    "Layout",
    "Table",
    "csv_lines",
    "frame_table",
    "read_lines",
    "read_parts",
    "read_table",
    "to_csv",
    "unescape",
]
