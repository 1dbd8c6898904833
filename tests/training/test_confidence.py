import numpy as np
import pytest

from keras_selcurr.data.sources import list_source
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.training.confidence import (
    as_confidence,
    class_human_confidence,
    human_confidence,
    vote_targets,
)
from tests.helpers import shared


@pytest.mark.shared
@pytest.mark.parametrize(
    "name, published",
    [
        (
            "cifar10h",
            [0.9520, 0.9720, 0.9481, 0.9150, 0.9050, 0.9494, 0.9618, 0.9794, 0.9730, 0.9677],
        ),
        ("wikiart-titles", [0.4728, 0.5387, 0.4469, 0.4812, 0.4900, 0.5407]),
    ],
)
def test_class_confidences_equal_the_authors_constants(name, published):
    listing = list_source(str(shared(f"data/{name}.csv")), DataSettings())
    assert class_human_confidence(listing.votes, listing.labels).round(4).tolist() == published


def test_human_confidence_is_the_scaled_spread_of_the_shares():
    votes = np.array([[10.0, 0], [3, 1], [0.25, 0.75], [2, 2]])
    assert human_confidence(votes).tolist() == [1, 0.5, 0.5, 0]
    assert human_confidence(np.array([[1.0, 0], [0, 5]])).tolist() == [1, 1]


def test_an_unbounded_difficulty_goes_by_rank():
    assert as_confidence(np.array([0.25, 1])).tolist() == [0.75, 0]
    assert as_confidence(np.array([90.0, 3, 3, 7])).tolist() == [0.25, 1, 1, 0.5]


def test_a_label_that_overrules_the_votes_is_the_whole_target():
    votes, labels = np.array([[3, 1], [3, 1], [2, 2]]), np.array([0, 1, 1])
    assert vote_targets(votes, labels).tolist() == [[0.75, 0.25], [0, 1], [0.5, 0.5]]
