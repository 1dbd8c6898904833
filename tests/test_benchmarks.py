"""The benchmarks still run. Their figures are not judged here."""

import importlib
import pkgutil

import numpy as np
import pytest
from scipy.stats import binom

from keras_selcurr.selection.predictions import Predictions
from tests.helpers import ROOT, TINY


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


def test_both_ways_of_training_report_a_time(script):
    contestants = script("common.contestants")
    assert first_report(contestants.ours, {"body": TINY, "method": "plain"}, 20) > 0
    assert first_report(contestants.stock, TINY, False, 20) > 0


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
    "world", ["a noisy stock input, which recurs", "five near copies, likewise"]
)
def test_repeats_do_not_break_the_promise(script, world):
    """39711f9 broke it in every draw of both."""
    repeats = script("repeats")
    shares, broken = np.transpose(
        [repeats.outcome(repeats.WORLDS[world], 2500, s) for s in range(20)]
    )
    assert broken.sum() <= binom.ppf(0.99, 20, repeats.DELTA)
    assert shares.mean() > 0.3 or "noisy" in world


def test_every_speedup_can_be_taken_out(script, monkeypatch):
    speedups = script("speedups")
    for name, (_, ours, stock) in speedups.SPEEDUPS.items():

        def look(report, ours=ours, stock=stock):
            report(pkgutil.resolve_name(f"keras_selcurr.{ours}") is pkgutil.resolve_name(stock))

        monkeypatch.setitem(speedups.SPEEDUPS, name, (look, ours, stock))
        assert first_report(speedups.without, name) and not first_report(speedups.with_it, name)
