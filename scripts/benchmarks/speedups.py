"""What each use of a private part of Keras or TensorFlow gains: the same work without it.

Usage: speedups [NAME]... [IMAGES]    IMAGES is a source of small photographs, for Muon.
"""

import contextlib
import gc
import pkgutil
import sys
import time
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from common import contestants
from common.rounds import Contestant, Report, race, show

ROUNDS = 7
SEEDS = 3


def steps(body: str, examples: int, report: Report, precision: str = "auto") -> None:
    contestants.ours({"body": body, "speed.precision": precision}, examples, report)


def wide_steps(report: Report) -> None:
    from keras_selcurr.data.job import NetworkJob
    from keras_selcurr.runs.config.load import load_config
    from keras_selcurr.workflows.prepare import Sources, prepare

    data = np.random.default_rng(0).random((8000, 4096), np.float32), np.arange(8000) % 10
    flags = {"method": "curriculum", "epochs": contestants.ENDLESS}
    job = NetworkJob.of(prepare(load_config(None, flags), Sources(data)))
    contestants.our_fit(job, job.splits.train.inputs, report)


def whole_fits(report: Report) -> None:
    """From building the network to freeing it."""
    from keras_selcurr.runs.changes import Store
    from keras_selcurr.runs.config.load import load_config
    from keras_selcurr.training.fitters import fitter_for
    from keras_selcurr.workflows.prepare import prepare

    job = prepare(load_config(None, {"data": "digits", "method": "plain"}))
    while True:
        began = time.perf_counter()
        fitter_for(job).fit(Store())
        gc.collect()
        report(time.perf_counter() - began)


def answers(batch: int, report: Report) -> None:
    job = contestants.image_job({"body": "cnn"}, 128)
    encode = partial(contestants.untrained(job).encoder.run, job.splits.train.inputs[:batch])
    while True:
        report(contestants.timed(encode, 20))


def nothing(*_: Any) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def never(*_: Any) -> bool:
    return False


# The work, a name in the package, and the stock thing to put in its place.
_NOTHING = f"{__name__}:nothing"
_PACKAGE = "keras_selcurr."
SPEEDUPS: dict[str, tuple[Contestant, str, str]] = {
    "batch-norm": (
        partial(steps, "cnn", 768),
        "models.speed.layers.FusedBatchNormalization",
        "keras.layers:BatchNormalization",
    ),
    # Where the steps are in float32, this includes the gain of Winograd's algorithm.
    "convolution": (
        partial(steps, "vgg16", 256),
        "models.speed.layers.SmallMapConv2D",
        "keras.layers:Conv2D",
    ),
    "winograd": (
        partial(steps, "vgg16", 256, precision="float32"),
        "models.speed.layers._suits_winograd",
        f"{__name__}:never",
    ),
    "dropout": (
        partial(steps, "vgg16", 256),
        "models.speed.layers.ByteDropout",
        "keras.layers:Dropout",
    ),
    "bfloat16": (partial(steps, "vgg16", 256), "training.devices.in_precision", _NOTHING),
    "adamw": (wide_steps, "models.speed.trainer.FusedAdamW", "keras.optimizers:AdamW"),
    "validation": (
        whole_fits,
        "training.fit.QuickTrainer",
        "keras_selcurr.models.speed.trainer:Trainer",
    ),
    "autotuning": (whole_fits, "training.devices.without_autotuning", _NOTHING),
    "folding-1": (partial(answers, 1), "models.encoder.folded", _NOTHING),
    "folding-128": (partial(answers, 128), "models.encoder.folded", _NOTHING),
}


def without(name: str, report: Report) -> None:
    contestants.start_ours()
    work, ours, stock = SPEEDUPS[name]
    with mock.patch(_PACKAGE + ours, pkgutil.resolve_name(stock)):
        work(report)


def with_it(name: str, report: Report) -> None:
    contestants.start_ours()
    SPEEDUPS[name][0](report)


def muon(source: str) -> None:
    """It changes the result and not the time of a step, so this is the validation error."""
    contestants.start_ours()
    import keras

    from keras_selcurr.progress import quietly
    from keras_selcurr.runs.config.load import load_config
    from keras_selcurr.workflows.finish import train_in_memory
    from keras_selcurr.workflows.prepare import Sources, prepare

    def error(seed: int, settings: dict[str, Any]) -> float:
        flags = {"data": source, "body": "fast", "method": "plain", "epochs": 5, "seed": seed}
        with quietly():
            result = train_in_memory(
                prepare(load_config(None, flags, settings), Sources(tested=False))
            )
        assert result.validation is not None
        return 100 * float(result.validation.wrong.mean())

    def errors(settings: dict[str, Any]) -> np.ndarray:
        return np.array([error(seed, settings) for seed in range(SEEDS)])

    show("Validation error of fast, %: our Muon", errors({}), 1)
    with mock.patch(f"{_PACKAGE}training.optimizers.ConvolutionMuon", keras.optimizers.Muon):
        for rate in (0.025, 0.005):
            show(f"  Keras's Muon at {rate}", errors({"training.learning_rate": rate}), 1)


def main(arguments: list[str]) -> None:
    for name in arguments or SPEEDUPS:
        if name not in SPEEDUPS:
            muon(name)
            continue
        seconds = race({"with": partial(with_it, name), "without": partial(without, name)}, ROUNDS)
        show(f"{name}: times as fast", seconds["without"] / seconds["with"])


if __name__ == "__main__":
    main(sys.argv[1:])
