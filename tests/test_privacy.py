"""No model or export holds a training row, or a value that fewer than five distinct rows have."""

import json
import pickle
import zipfile
from dataclasses import replace

import keras
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import normalize

import keras_selcurr
from keras_selcurr.data.vectors import column_statistics
from keras_selcurr.models.blend import words
from keras_selcurr.models.blend.centres import make_centres
from keras_selcurr.models.blend.fitting import fit_blend
from keras_selcurr.models.blend.view import Layout
from keras_selcurr.models.network import Network
from keras_selcurr.privacy import bin_edges, blurred, distinct_rows, merged_classes
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.gate import Distance, GateExamples
from keras_selcurr.sklearn import SelectiveClassifier
from tests.helpers import digit_images, problem_of
from tests.text_preset import sentences, write_preset

SECRETS = "zyxwv-once", "zyxwv-four-times", "zyxwv-copied"
OUTLIER = 987654.3125


def nearest_cosine(stored, rows):
    """The largest cosine between any of the rows and any row or column of a stored matrix."""
    vectors = [side for side in (stored, stored.T) if side.shape[1] == rows.shape[1]]
    return max((np.abs(normalize(v) @ normalize(rows).T).max() for v in vectors), default=0)


def stored_matrices(run):
    folder = RunFolder(run)
    weights = keras.saving.load_model(folder.model_file).get_layer("heads").get_weights()
    distance = folder.gate().distance
    # The gate's centres are its class means under an invertible map.
    unshrunk = np.eye(len(distance.basis)) - distance.basis @ distance.basis.T
    means = np.linalg.solve(unshrunk, distance.centres)
    return [own for own in weights if own.ndim == 2] + [distance.basis, means]


def assert_holds_no_row(run, inputs, most=0.98):
    network = Network.stored(RunFolder(run))
    features = network.encoder.features(inputs, "")
    rows = features[:, : network.encoding.layout(network.config, features.shape[1]).dense_width]
    cosines = [nearest_cosine(stored, rows) for stored in stored_matrices(run)]
    assert 0 < max(cosines) < most


def contents(folder):
    """Yield the bytes of every file, and of every file inside an archive."""
    for path in filter(lambda path: path.is_file(), [folder, *folder.rglob("*")]):
        yield path.name, path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from ((name, archive.read(name)) for name in archive.namelist())


def floats_in(content):
    """Read every four bytes as a float32, at each of the four alignments."""
    ends = [(start, start + (len(content) - start) // 4 * 4) for start in range(4)]
    return np.concatenate([np.frombuffer(content[a:b], "<f4") for a, b in ends])


@pytest.fixture(scope="module")
def planted():
    """A table with rare categories, an extreme number, and a row that was copied eight times."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(50, 10, (500, 12))).add_prefix("x")
    table["city"] = random.choice(["Oslo", "Lima", "Pune"], 500)
    table["label"] = np.where((table.x0 > 50) ^ (table.city == "Oslo"), "yes", "no")
    table["split"] = np.where(
        np.arange(500) < 350, "train", random.choice(["validation", "test"], 500)
    )
    table.loc[0, ["city", "x0"]] = SECRETS[0], OUTLIER
    table.loc[1:4, "city"], table.loc[5, "city"] = SECRETS[1:]
    table.loc[6:10, "city"] = "five-rows"
    return pd.concat([table, table.iloc[[5] * 8]], ignore_index=True)


@pytest.mark.slow
@pytest.mark.usefixtures("few_trees")
def test_no_file_of_any_export_has_a_planted_row_or_value(planted, tmp_path, monkeypatch):
    monkeypatch.setattr("keras_selcurr.models.blend.weighing.is_beyond_chance", lambda *_: True)
    run = keras_selcurr.train(data=planted, out=tmp_path / "run")
    assert set(run.metrics["views"]) == {"trees", "smooth"}
    shipped = [run.export(tmp_path / f, format=f) for f in ("saved-model", "onnx", "litert")]
    rows = planted[planted.split == "train"]
    numbers = rows.filter(like="x").to_numpy(np.float32)
    # Midway between the outlier and its neighbour, a tree's threshold would give it away too.
    midway = (OUTLIER + np.sort(numbers[:, 0])[-2]) / 2
    for folder in (*shipped, run.path / "model.keras"):
        everything = dict(contents(folder))
        for name, content in everything.items():
            assert b"zyxwv" not in content and b"987654" not in content, name
            found = floats_in(content)
            assert not np.isin(found, np.float32([OUTLIER, midway])).any(), name
            assert np.isin(numbers, found).mean() < 0.01, name
        assert folder.is_file() or any(b"five-rows" in own for own in everything.values())
    columns = json.loads((run.path / "run.json").read_text())["columns"]
    assert columns[0]["deviations"][0] < 11
    reader = Network.stored(RunFolder(run.path)).encoding.reader
    assert_holds_no_row(run.path, reader.from_records("", rows.to_dict("records")), 0.995)


def test_the_estimator_pickles_no_rare_category(planted):
    x = planted.drop(columns=["label", "split"])
    model = SelectiveClassifier(method="solved", validation_share=0.05).fit(x, planted.label)
    assert b"zyxwv" not in pickle.dumps(model) and b"oslo" in pickle.dumps(model)


@pytest.mark.usefixtures("no_export")
@pytest.mark.parametrize("count, copies", [(12, 1), (60, 6), (300, 1)])
def test_no_embedding_is_stored_with_copies_tiny_data_or_a_rare_class(count, copies, tmp_path):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(count, 128)).astype(np.float32), np.arange(count) % 2
    y[:3] = 2  # one of which trains
    keras_selcurr.train(data=(x.repeat(copies, 0), y.repeat(copies)), out=tmp_path)
    assert_holds_no_row(tmp_path, x, 0.9)


@pytest.mark.slow
@pytest.mark.usefixtures("no_export")
def test_no_picture_is_stored(tmp_path):
    x, y = (values[:300] for values in digit_images())
    keras_selcurr.train(data=(x, y), body="identity", out=tmp_path)
    assert_holds_no_row(tmp_path, x[..., None], 0.995)


@pytest.mark.slow
@pytest.mark.usefixtures("no_export")
def test_no_text_and_no_rare_character_is_stored(tmp_path):
    table = pd.DataFrame(sentences(300), columns=["text", "label"]).drop_duplicates("text")
    table["split"] = np.resize(["train", "train", "validation", "test"], len(table))
    training = table.index[table.split == "train"]
    table.loc[training[:4], "text"] += " 🦄"
    table.loc[training[4:9], "text"] += " 🐢"
    body = write_preset(tmp_path / "preset", layers=2, unused=8)
    run = keras_selcurr.train(data=table, body=str(body), out=tmp_path / "run")
    vocabulary = b"".join(own for _, own in contents(run.path / "tokenizer")).decode()
    assert "🐢" in vocabulary and "🦄" not in vocabulary
    network = Network.stored(RunFolder(run.path))
    rows = network.encoder.features(table.text.to_numpy(), "")[:, : network.encoder.text_part.width]
    assert max(nearest_cosine(own, rows) for own in stored_matrices(run.path)) < 1 - 1e-5


def test_the_words_view_keeps_only_terms_of_five_distinct_texts():
    random = np.random.default_rng(0)
    tokens, copies = random.integers(0, 5, (100, 6)), np.arange(100)
    tokens[:4, :2], tokens[10:15, :2], tokens[20:28] = (70, 71), (80, 81), [90, 91, 0, 0, 0, 0]
    copies[20:28] = 20
    view = words.WordsView(Layout(token_count=6), None)
    view.fit(problem_of(tokens, np.arange(100) % 2, copies=copies))
    four, five, copied, unseen = view.scores(np.float32([[70, 71], [80, 81], [90, 91], [98, 99]]))
    assert np.array_equal(four, unseen) and np.array_equal(copied, unseen)
    assert not np.allclose(five, unseen)


@pytest.mark.parametrize("count, width", [(5, 50), (13, 3), (200, 2), (200, 50)])
def test_no_centre_is_much_nearer_to_one_row_than_to_five(count, width):
    x = normalize(np.random.default_rng(0).normal(size=(count, width)))
    centres = make_centres(problem_of(x, np.arange(count) % 2), 400)
    distances = np.sort(np.linalg.norm(centres[:, None] - x, axis=2), axis=1)
    assert len(centres) > 5 and (distances[:, 0] > 0.49 * distances[:, 4]).all()


def test_centres_repeat_but_their_noise_does_not_follow_from_the_seed():
    x = np.random.default_rng(0).normal(size=(20, 100))
    first, again, other = (
        make_centres(problem_of(x, np.arange(20) % 2, copies=np.arange(20) + salt), 200)
        for salt in (0, 0, 1)
    )
    assert np.array_equal(first, again) and (first @ other.T).max() < 0.999
    assert np.linalg.matrix_rank(first) == 100  # so the rows' own 20 dimensions cannot be solved


VALUES = st.lists(st.sampled_from([0, 1, 1, 2.5, 1e6]) | st.floats(-9, 9, width=32), max_size=90)


@given(VALUES, st.integers(2, 12))
def test_each_threshold_has_five_rows_on_either_side(values, bins):
    values = np.float32([*values, np.nan])
    edges = bin_edges(values, bins)
    assert len(edges) < bins and (np.diff(edges) > 0).all()
    assert all(min(np.sum(values <= edge), np.sum(values > edge)) >= 5 for edge in edges)


def test_a_threshold_lies_between_the_means_of_two_runs():
    values = np.float32([1, 2, 3, 4, 5, 11, 13, 15, 17, 19])
    assert bin_edges(values, 255).tolist() == [(3 + 15) / 2]
    assert bin_edges(np.float32([0] * 50 + [1] * 5 + [2] * 4), 255).tolist() == pytest.approx(
        [13 / 18]
    )


def test_blurring_leaves_only_means_of_five_or_more():
    assert blurred(np.arange(12.0)[:, None])[:, 0].tolist() == [9] * 5 + [3] * 7


def test_copies_count_once_unless_the_data_has_few_possible_rows():
    assert len(set(distinct_rows(np.arange(600) // 6))) == 100
    assert len(set(distinct_rows(np.append(np.arange(100), [0] * 50)))) == 100
    assert len(set(distinct_rows(np.arange(600) % 8))) == 600


def test_a_small_class_joins_its_nearest():
    x = np.float32([[0], [1], [10]]).repeat([9, 2, 5], axis=0)
    merged = merged_classes(x, np.repeat([0, 1, 2], [9, 2, 5]), np.arange(16))
    assert merged.tolist() == [0] * 11 + [1] * 5


def test_no_direction_of_a_frozen_bodys_gate_is_an_outliers():
    x = np.random.default_rng(0).normal(0, 0.01, (300, 200)) + np.eye(200)[0]
    x[0] = np.eye(200)[1]
    examples = GateExamples(np.float32(x), np.zeros(300, int), np.arange(300))
    told, hidden = (Distance.fit(examples._replace(hides_rows=own)).basis for own in (False, True))
    assert np.abs(told[1]).max() > 0.6 and np.abs(hidden[1]).max() < 0.1


def test_a_columns_mean_and_deviation_do_not_give_one_value_away():
    ordinary = np.random.default_rng(0).normal(size=100)
    rows = np.column_stack([ordinary, ordinary, np.zeros(100), np.full(100, np.nan)])
    rows[0, 1:] = OUTLIER
    means, deviations = column_statistics(rows, np.arange(100), "identity")
    np.testing.assert_allclose([means[0], deviations[0]], [ordinary.mean(), ordinary.std()])
    assert np.abs(means).max() < 1 and deviations.max() <= 1


def test_a_blend_with_rows_as_centres_cannot_become_a_model():
    x = np.random.default_rng(0).normal(size=(40, 16)).astype(np.float32)
    problem = replace(problem_of(x, np.arange(40) % 2), is_throwaway=True)
    assert nearest_cosine(make_centres(problem, 40), x) > 0.9999
    with pytest.raises(ValueError, match="must not be stored"):
        fit_blend(problem).layers(keras.Input((16,)))
