"""What a table's cells mean.

Each cell is parsed by itself, which leaves open only what it cannot show, such as whether 01/02 has
its day first. A `Column` settles that. It is fitted once on the training data, and stored.
"""
