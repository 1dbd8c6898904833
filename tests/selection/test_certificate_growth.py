import numpy as np
import pytest

from tests.helpers import certified_threshold


def accepted(total, flawless, risk, delta):
    """The surest `flawless` examples are right, and all the others wrong."""
    scores = -np.arange(total, dtype=float)
    threshold = certified_threshold(scores, -scores >= flawless, risk, delta)
    return 0 if threshold is None else int((scores >= threshold).sum())


@pytest.mark.parametrize("total", [458, 459, 500, 572])
def test_four_fifths_without_an_error_certify_one_percent(total):
    assert accepted(total, int(0.8 * total), 0.01, 0.05) / total == pytest.approx(0.8, abs=0.006)


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.95, 0.8, 0.6, 0.51, 0.4, 0.27, 0.15])
@pytest.mark.parametrize("risk, delta", [(0.05, 0.05), (0.1, 0.01)])
def test_more_of_the_same_data_never_loses_a_certificate(share, risk, delta):
    passed = [bool(accepted(n, int(share * n) + 1, risk, delta)) for n in range(20, 700)]
    assert passed == sorted(passed)
    assert passed[-1]
