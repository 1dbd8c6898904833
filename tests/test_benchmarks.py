"""The benchmarks still run. Their figures are not judged here."""

import gc
import importlib
import itertools
import math
import pkgutil
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom

from keras_selcurr.selection.predictions import Predictions
from tests.helpers import ROOT, TINY

pytestmark = pytest.mark.slow


class Reported(Exception):
    pass


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts/benchmarks")
    monkeypatch.setenv("SELCURR_CACHE", "")  # they set it, and it is put back afterwards
    return importlib.import_module


def first_report(contestant, *arguments):
    def report(seconds):
        raise Reported(seconds)

    with pytest.raises(Reported) as reported:
        contestant(*arguments, report)
    return np.array(reported.value.args[0])


def test_both_ways_of_training_report_the_seconds_an_example(script, monkeypatch):
    """By a clock on which every step takes a second."""
    contestants = script("common.contestants")
    clock = SimpleNamespace(perf_counter=itertools.count().__next__)
    monkeypatch.setattr(contestants, "time", clock)
    monkeypatch.setattr("keras_selcurr.training.monitor.time", clock)
    ours = first_report(contestants.ours, {"body": TINY, "method": "plain", "batch_size": 8}, 32)
    assert ours == pytest.approx(1 / 8)
    job = contestants.image_job({"body": TINY}, 32)
    steps = math.ceil(32 / job.config.batch_size)
    assert first_report(contestants.stock, TINY, False, 32) == pytest.approx(steps / 32)
    gc.collect()  # freeing stock Keras' iterator takes as long as it has lived, up to a minute


def test_the_exports_report_their_times(script, monkeypatch):
    monkeypatch.setattr(script("common.contestants"), "timed", lambda call, _: len(call()))
    # Ours has five outputs, and the stock model two.
    assert first_report(script("serving").calls, TINY, False).tolist() == [5, 2, 5, 2]


def test_the_certificate_beside_sgr(script, tmp_path):
    logits = np.column_stack([np.arange(1, 101), np.zeros(100)]) / 50
    np.savez(tmp_path / "p.npz", labels=np.arange(100) < 20, logits=logits)
    p = script("certificate").population(tmp_path / "p.npz")
    figures = script("certificate").simulated(p, 400, [0.001, 0.05], 3)
    assert not figures["ours"][:, 0].any() and (figures["bought"][:, 0] < 0.81).all()
    assert (figures["sgr"][:, 1] >= 0.79).all() and (figures["ours"][:, 1] >= 0.79).all()


def test_tuning_rows_mend_an_overconfident_model(script):
    random = np.random.default_rng(0)
    logits = random.normal(0, 3, (2000, 3))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    p, rows = Predictions.from_logits(list("abc"), labels, 4 * logits), np.arange(600)
    untuned, tuned = (script("tuning").outcome(p, rows[:n], rows[n:]) for n in (0, 100))
    assert tuned[1] < untuned[1] / 2 and tuned[0] > 0.3


@pytest.mark.parametrize(
    "world, least, most",
    [
        ("a noisy stock input, which recurs", 0, 0),  # its mistakes alone exceed the risk
        ("a clean stock input, likewise", 0.6, 1),
        ("five near copies, likewise", 0.3, 1),
    ],
)
def test_repeats_do_not_break_the_promise(script, world, least, most):
    repeats = script("repeats")
    shares, broken = np.transpose(
        [repeats.outcome(repeats.WORLDS[world], 2500, s) for s in range(12)]
    )
    assert broken.sum() <= binom.ppf(0.99, 12, repeats.DELTA)
    assert least <= shares.mean() <= most


def test_the_replay_of_later_rows(script, monkeypatch, tmp_path):
    later, random = script("later"), np.random.default_rng(99)
    monkeypatch.setattr(later, "COINS", 2)
    monkeypatch.setattr(later, "DRAWS", 20)
    scores = random.random(6000)
    drifted = later.Later(scores, random.random(6000) < 0.6 * (1 - scores), 0.2, 0.1)
    assert drifted.wrong[drifted.steered(0)].mean() < 0.13
    assert "| 6,000 | 10% |" in drifted.row("drifted")
    later.draw_picture(drifted, tmp_path / "replay.svg")
    broken = [np.mean(list(later.broken_segments(told, 3000, 0.1)), 0)[0] for told in (False, True)]
    assert broken[0] > 0.9 and broken[1] <= 0.15


class Reached(BaseException):
    """Keras and TensorFlow wrap ordinary exceptions in their own."""


def tripwire(name):
    """In place of the named stock thing, one that raises as soon as the work uses it."""

    def trip(*_, **__):
        raise Reached

    is_layer = name.startswith("keras.layers:")
    return type("Tripwire", (pkgutil.resolve_name(name),), {"call": trip}) if is_layer else trip


def test_the_work_of_every_speedup_uses_what_is_taken_out(script, monkeypatch):
    speedups, contestants = script("speedups"), script("common.contestants")
    image_job, small = contestants.image_job, {"body": "tests.bodies:stateful", "method": "plain"}
    monkeypatch.setattr(speedups, "pkgutil", SimpleNamespace(resolve_name=tripwire))
    for name, (_, _, stock) in speedups.SPEEDUPS.items():
        assert callable(pkgutil.resolve_name(stock))
        settings = small | {"speed.precision": "mixed_bfloat16"} if name == "bfloat16" else small
        monkeypatch.setattr(contestants, "image_job", lambda *_, own=settings: image_job(own, 20))
        with pytest.raises(Reached):
            first_report(speedups.without, name)
