"""The benchmarks still run. Their figures are not judged here."""

import importlib
import pkgutil

import numpy as np
import pytest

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


def test_the_certificate_beside_sgr(script, tmp_path, monkeypatch, capsys):
    logits = np.column_stack([np.arange(1, 101), np.zeros(100)]) / 50
    np.savez(tmp_path / "p.npz", labels=np.zeros(100), logits=logits)
    monkeypatch.setattr(script("certificate"), "DRAWS", 1)
    script("certificate").main([tmp_path / "p.npz"])
    assert capsys.readouterr().out.splitlines()[-1].split()[:3] == ["10,000", "15%", "100.0%"]


def test_every_speedup_can_be_taken_out(script, monkeypatch):
    speedups = script("speedups")
    for name, (_, ours, stock) in speedups.SPEEDUPS.items():

        def look(report, ours=ours, stock=stock):
            report(pkgutil.resolve_name(f"keras_selcurr.{ours}") is pkgutil.resolve_name(stock))

        monkeypatch.setitem(speedups.SPEEDUPS, name, (look, ours, stock))
        assert first_report(speedups.without, name) and not first_report(speedups.with_it, name)
