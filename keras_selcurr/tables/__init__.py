"""CSV and TSV files as people save them, and as spreadsheets can safely open them."""

from keras_selcurr.tables.rows import read_lines
from keras_selcurr.tables.table import Table, read_table
from keras_selcurr.tables.writing import to_csv, unescape

__all__ = ["SUFFIXES", "Table", "read_lines", "read_table", "to_csv", "unescape"]

SUFFIXES = (".csv", ".tsv")
