"""Faster ways to train and serve, and every use of a private part of a library.

docs/speed.md has what each one gains. Settings switch off all but those whose modules say that they
are needed.
"""

# int8 does not round an Embedding that has this in its name.
EXACT_TABLE = "exact_table"
