"""The work of a whole run, from which its time is forecast."""

import time
from collections.abc import Callable

import numpy as np

from keras_selcurr.config.presets import BY_REFERENCE, MODEL
from keras_selcurr.difficulty.reference import reference_job
from keras_selcurr.forecast import Forecast
from keras_selcurr.pipeline.gating import gate_examples
from keras_selcurr.pipeline.train import Learner
from keras_selcurr.solving.ridge import FOLDS
from keras_selcurr.solving.search import SEARCHED
from keras_selcurr.training.monitor import STEP_PASSES

# Seconds of Python, on a machine that takes `_PYTHON_PROBE` for the probe below.
_PYTHON_PROBE = 0.01
_FINISH, _FINISH_A_WEIGHT, _FINISH_A_BYTE = 2.0, 0.012, 8e-9
_FIT, _FIT_A_WEIGHT, _HEAD_STEP, _EXAMPLE = 2.0, 0.02, 0.003, 1e-4
_SEARCH_TRIALS, _DROPOUT_PASSES = 10, 100


def expected(learner: Learner, began: float, advice: str) -> Forecast:
    job, network = learner.job, learner.network
    config, sizes = job.config, job.facts.examples
    python, flops = _quickest(_python_probe) / _PYTHON_PROBE, _flops()
    width, classes, weights = network.encoder.width, len(job.facts.classes), network.body.weights
    tested, train = sizes["validation"] + sizes["test"], config.solved_rows(sizes["train"])
    slow = _FINISH + _FINISH_A_WEIGHT * len(weights) + _EXAMPLE * (train + tested)
    slow += _FINISH_A_BYTE * 4 * network.classifier.count_params()
    gated = gate_examples(sizes["train"], classes) * bool(config.gate.share)
    arithmetic = 2.0 * tested * _DROPOUT_PASSES * width * (classes + 30)
    if config.objective.traits.is_solved:
        centres = config.objective.centres(train)
        arithmetic += 4.0 * tested * centres * width
        passes: float = (train + tested) * network.encoder.is_cached
        solving = _solving(train, centres, width + classes) / flops
        return Forecast(began, passes, slow * python + arithmetic / flops, advice, solving)

    has_reference = config.scored_by in BY_REFERENCE or config.smoothing.kind == MODEL
    steps = job.steps + has_reference * reference_job(job).steps
    checked = sizes["validation"] * job.steps * config.batch_size / sizes["train"]
    slow += (1 + has_reference) * _FIT
    if config.model.frozen:
        passes = (sizes["train"] + tested) * network.encoder.is_cached
        slow += _HEAD_STEP * (steps + checked / config.batch_size / STEP_PASSES)
    else:
        passes = STEP_PASSES * steps * config.batch_size + checked + tested
        passes += has_reference * sizes["train"] + gated
        slow += (1 + 2 * has_reference) * _FIT_A_WEIGHT * len(weights)
    return Forecast(began, passes, slow * python + arithmetic / flops, advice)


def _solving(examples: int, centres: int, width: int) -> float:
    """Its floating-point operations. An exponential and its passes over memory count for 800."""

    def exact(count: int) -> float:
        return count**2 * (2 * count / 3 + width + 800)

    search = _SEARCH_TRIALS * exact(min(examples, SEARCHED))
    if centres == examples:
        return search + exact(examples)
    factorisations = (FOLDS + 3) * centres**3 / 3
    return search + factorisations + 2 * examples * centres * (centres + 2 * width + 800)


def _python_probe() -> None:
    sorted({str(number): number for number in range(60_000)})


def _flops(side: int = 1024) -> float:
    a, b = np.ones((2, side, side), np.float32)
    return 2 * side**3 / _quickest(lambda: a @ b)


def _quickest(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)
