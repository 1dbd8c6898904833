"""Fine-tuning MiniLM on 256 texts of a table, beside fixed padding to 30 tokens.

Usage: text TABLE.csv
"""

import dataclasses
import sys
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from common import contestants
from common.rounds import Report, race, show

if TYPE_CHECKING:
    from keras_selcurr.data.job import NetworkJob

ROUNDS = 5
EXAMPLES = 256
TOKENS = 30


def text_job(table: str, fixed: bool) -> tuple["NetworkJob", np.ndarray]:
    from keras_selcurr.data.job import NetworkJob
    from keras_selcurr.models.encodings import encoding_of
    from keras_selcurr.runs.config.load import load_config
    from keras_selcurr.workflows.prepare import prepare

    settings = {"method": "plain", "epochs": contestants.ENDLESS, "model.max_tokens": TOKENS}
    job = NetworkJob.of(prepare(load_config(None, {"data": table}, settings)))
    train = job.splits.train
    train = train.take(np.random.default_rng(0).permutation(len(train))[:EXAMPLES])
    tokens = encoding_of(job.facts).fetched(job.config).prepared(train.inputs)
    if fixed:
        # Id 0 is not cut off as padding is, and costs as much as masked padding.
        tokens = np.pad(tokens, ((0, 0), (0, TOKENS - tokens.shape[1]))).clip(0)
    data = dataclasses.replace(job.data, splits=dataclasses.replace(job.splits, train=train))
    return dataclasses.replace(job, data=data), tokens


def ours(table: str, fixed: bool, report: Report) -> None:
    contestants.start_ours()
    contestants.our_fit(*text_job(table, fixed), report)


def stock(table: str, report: Report) -> None:
    contestants.start_stock(onednn=False)
    contestants.stock_fit(*text_job(table, fixed=True), report)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    table = sys.argv[1]
    others = {"ours": partial(ours, table, True), "stock Keras": partial(stock, table)}
    seconds = race({"own length": partial(ours, table, False), **others}, ROUNDS)
    show("Texts a second", 1 / seconds["own length"], 0)
    for name in others:
        show(f"  times {name} with fixed padding", seconds[name] / seconds["own length"])
