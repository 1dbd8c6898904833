import numpy as np
import pytest
from scipy.stats import binom

from tests.helpers import cli, cli_json


@pytest.fixture
def file(tmp_path):
    """1,000 rows by rising probability, of which the lowest 100 are wrong."""
    top = np.linspace(0.55, 0.99, 1000)
    np.savez(
        tmp_path / "p.npz",
        labels=np.arange(1000) < 100,
        probabilities=np.column_stack([top, 1 - top]),
    )
    return tmp_path / "p.npz"


def test_evaluate(file):
    figures = cli_json("evaluate", "--predictions", file, "--coverage", 0.95)
    assert (figures["accuracy"], figures["coverage"], figures["selective_risk"]) == (
        0.9,
        0.95,
        50 / 950,
    )
    assert cli("evaluate", "--predictions", file).stdout.startswith(
        "Accepts 80.0% of 1,000 examples at 0.00% error, against 10.00% with no abstention."
    )


def test_every_row_certifies_unless_tuning_is_asked_for(file):
    result = cli_json("calibrate", "--predictions", file, "--max-risk", 0.01)
    assert (result["certificate"]["examples"], result["coverage"]) == (1000, 0.903)
    assert binom.cdf(3, 902, 0.01) < 0.05 < binom.cdf(4, 903, 0.01)
    assert result["threshold"] == pytest.approx(0.55 + 0.44 * 96.5 / 999)
    result = cli_json("calibrate", "--predictions", file, "--max-risk", 0.01, "--selector", "auto")
    assert result["certificate"]["examples"] == 900
    result = cli_json("calibrate", "--predictions", file, "--coverage", 0.9, "--selector", "margin")
    assert result["threshold"] == pytest.approx(0.1 + 0.88 * 99.5 / 999)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("", "Say where to cut"),
        ("--coverage 0.5 --max-risk 0.1", "Give one of them"),
        ("--max-risk 1", "For 1%, write 0.01"),
        ("--coverage 0.5 --delta 0.1", "needs --max-risk"),
        ("--coverage 0.5 --selector head", "no head score"),
        ("--coverage 0.5 --data digits", "--data needs a run"),
        ("--coverage 0.5 some/run", "either a run's folder or --predictions"),
    ],
)
def test_mistakes(file, arguments, message):
    assert message in cli("calibrate", "--predictions", file, *arguments.split(), status=2).stderr
