import numpy as np
import pytest

from keras_selcurr import InputError
from keras_selcurr.data.score_files import (
    ExampleScores,
    read_difficulty,
    read_predictions,
    write_difficulty,
)
from tests.variants import variants

GOOD = {"labels": [0, 1], "probabilities": [[0.75, 0.25], [0.5, 0.5]]}
PREDICTIONS = [
    ["label", "p_NA", "p_007", "confidence"],
    ["007", 0.25, 0.75, 1.5],
    ["NA", 0.0, 1.0, -2.5],
]
DIFFICULTY = [
    ["example", "label", "difficulty"],
    ["a/1.png", "None", 0.5],
    ["b/2.png", "007", 12.25],
]


@pytest.mark.parametrize("text", variants(PREDICTIONS))
def test_predictions_as_they_are_saved(tmp_path, text):
    (tmp_path / "p.csv").write_text(text, newline="")
    p = read_predictions(tmp_path / "p.csv")
    assert (p.classes, p.labels.tolist(), p.confidence.tolist()) == (
        ["NA", "007"],
        [1, 0],
        [1.5, -2.5],
    )
    assert p.probabilities.tolist() == [[0.25, 0.75], [0, 1]]
    assert np.isfinite(p.logits).all()


@pytest.mark.parametrize("text", variants(DIFFICULTY))
def test_difficulty_as_it_is_saved(tmp_path, text):
    (tmp_path / "d.csv").write_text(text, newline="")
    scores = read_difficulty(tmp_path / "d.csv", ["b/2.png", "a/1.png"], ["007", "None"])
    assert scores.difficulty.tolist() == [12.25, 0.5]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"probabilities": [[0.5, 0.5], [2.0, -1.0]]}, "row 1: .* If they are logits"),
        ({"probabilities": [[0.9, 0.8], [0.5, 0.5]]}, "row 0: .* sum to 1"),
        ({"probabilities": [[0.5, 0.5], [np.nan, 1]]}, "row 1: probabilities must be finite"),
        ({"probabilities": [0.5, 0.5]}, "must be \\[examples, classes\\]"),
        ({"confidence": [1, np.inf]}, "confidence must be finite"),
        ({"confidence": [1]}, "confidence must have length 2"),
        ({"labels": [0, 1, 1]}, "labels must have length 2"),
        ({"labels": [0, 2]}, "the label 2 is unknown"),
        ({"labels": [0, -1]}, "the label -1 is unknown"),
        ({"labels": [0, 0.5]}, "the label 0.5 is unknown"),
        ({"labels": ["a", "x"], "classes": ["a", "b"]}, "the label x is unknown"),
        ({"labels": np.array([0, {}], object)}, "pickled"),
    ],
)
def test_bad_predictions_are_named(tmp_path, change, message):
    np.savez(tmp_path / "p.npz", **GOOD | change)
    with pytest.raises(InputError, match=message):
        read_predictions(tmp_path / "p.npz")


def test_difficulty_keeps_names_that_look_like_formulas(tmp_path):
    names, labels = ["=1+1", "'=2", "@x,y", '"q"'], ["-a", "+b", "NA", "-1"]
    scores = ExampleScores(np.array([0.1, 1 / 3, 7, 8]), np.array([0, 0.5, 1, 1]))
    write_difficulty(tmp_path / "d.csv", names, labels, scores)
    assert (tmp_path / "d.csv").read_text().splitlines()[1] == "'=1+1,'-a,0.1,0.0"
    back = read_difficulty(tmp_path / "d.csv", names, labels)
    assert back.difficulty.tolist() == scores.difficulty.tolist()
    assert back.model_confidence.tolist() == scores.model_confidence.tolist()


@pytest.mark.parametrize(
    "rows, message",
    [
        ("a,x,1", "lacks b"),
        ("a,x,1\nb,y,2", "lacks b"),
        ("a,x,\nb,x,2", "line 2"),
        ("a,x,1\na,x,2", "another"),
    ],
)
def test_bad_difficulty_is_named(tmp_path, rows, message):
    (tmp_path / "d.csv").write_text(f"example,label,difficulty\n{rows}")
    with pytest.raises(InputError, match=message):
        read_difficulty(tmp_path / "d.csv", ["a", "b"], ["x", "x"])


@pytest.mark.parametrize("name", ["probabilities", "logits"])
def test_one_hot_labels_in_a_predictions_file_are_classes(tmp_path, name):
    random, file = np.random.default_rng(0), tmp_path / "p.npz"
    labels, probabilities = random.integers(3, size=50), random.dirichlet([1] * 3, 50)
    outputs = {name: np.log(probabilities) if name == "logits" else probabilities}
    np.savez(file, labels=np.eye(3)[labels], **outputs)
    assert read_predictions(file).labels.tolist() == labels.tolist()
    assert read_predictions(file, has_tags=True).target.name == "tags"
    np.savez(file, labels=random.random((50, 3)) < 0.5, **outputs)
    assert read_predictions(file).target.name == "tags"
