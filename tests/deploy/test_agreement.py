"""A model of a table gives one confidence for a row, in any runtime and beside any other rows."""

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import keras_selcurr
from keras_selcurr.deploy.location import Location
from keras_selcurr.models.blend.fitting import fit_blend
from keras_selcurr.runs.config.objectives import SolvedSettings
from tests.deploy.test_server import serving
from tests.helpers import only_views, problem_of


def noisy(random):
    return random.normal(size=(1500, 3)), 1


def near_copies(random):
    return random.normal(size=(30, 4)).repeat(50, 0) + random.normal(0, 1e-3, (1500, 4)), 1


def sharp(random):
    return random.normal(size=(1500, 1)), 0


def many_alike_columns(random):
    return random.normal(size=(1500, 1)) + random.normal(0, 0.01, (1500, 300)), 1


@pytest.mark.parametrize("landmarks", [None, 500])
@pytest.mark.parametrize("table", [noisy, near_copies, sharp, many_alike_columns])
def test_a_kernels_layers_give_the_logits_of_float64(table, landmarks, monkeypatch):
    only_views(monkeypatch, "body")
    x, noise = table(random := np.random.default_rng(0))
    labels = (x[:, 0] + noise * random.normal(size=len(x)) > 0.3).astype(int)
    features = np.column_stack([x, np.full(len(x), x.shape[1] ** 0.5)]).astype(np.float32)
    rows, new = np.split(random.permutation(len(x)), [1200])
    problem = problem_of(features[rows], labels[rows])
    blend = fit_blend(problem, settings=SolvedSettings(landmarks=landmarks))
    member, given = blend.members["body"], keras.Input(features.shape[1:])

    def logits(scores):
        return blend.weights.combine({"body": member.transformed(scores)})

    view, directions = (
        member.view,
        features[new] / np.linalg.norm(features[new].astype(float), axis=1)[:, None],
    )
    exact = logits(np.exp(view.gamma * (directions @ view.centres.T - 1)) @ view.coefficients)
    # The least precise way in which a runtime may add the terms is one after another.
    kernel = np.exp(np.float32(view.gamma) * (np.float32(directions) @ view.centres.T - 1))
    in_turn = np.cumsum(kernel[:, :, None] * view.coefficients, axis=1, dtype=np.float32)[:, -1]
    for got in (
        keras.Model(given, blend.layers(given))(features[new])["prediction"],
        logits(in_turn),
    ):
        np.testing.assert_allclose(got, exact, rtol=0, atol=2e-4)
    best = roc_auc_score(labels[new], x[new, 0])
    assert roc_auc_score(labels[new], exact[:, 1] - exact[:, 0]) > best - 0.03


def test_a_table_of_numbers_is_served_alike_alone_and_in_a_batch(tmp_path):
    x = (random := np.random.default_rng(0)).normal(size=(2500, 4)).astype(np.float32)
    frame = pd.DataFrame(x, columns=[*"abcd"]).assign(label=x[:, 0] + random.normal(size=2500) > 0)
    run = keras_selcurr.train(data=frame, out=tmp_path / "run", method="solved")
    together = run.predict(rows := x[:40]).confidence
    alone = [run.predict(row[None]).confidence[0] for row in rows]
    with serving(run.export(tmp_path / "m", format="onnx")) as server:
        served = server.ask("/v1/models/m:predict", {"instances": rows.tolist()})["predictions"]
    for other in (alone, [answer["confidence"] for answer in served]):
        np.testing.assert_allclose(other, together, rtol=0, atol=2e-4)


@pytest.mark.slow
def test_litert_sends_a_gap_down_the_trees_as_the_run_does(tmp_path, monkeypatch):
    """The label is whether a cell is empty, so the trees part a gap from all numbers."""
    small = {"learning_rate": 0.5, "max_depth": 2}
    monkeypatch.setattr("keras_selcurr.models.blend.trees.SETTINGS", [small])
    monkeypatch.setattr("keras_selcurr.models.blend.trees.MAX_ROUNDS", 20)
    only_views(monkeypatch, "trees")
    random = np.random.default_rng(0)
    x, is_gap = random.normal(size=(300, 2)).astype(np.float32), random.random(300) < 0.3
    x[is_gap, 0] = np.nan
    frame = pd.DataFrame(x, columns=["income", "age"]).assign(label=is_gap)
    run = keras_selcurr.train(data=frame, out=tmp_path / "run")
    assert run.metrics["views"]["trees"] > 0
    export = Location.of(run.export(tmp_path / "export", format="litert")).load()
    np.testing.assert_allclose(export.answer(x).confidence, run.predict(x).confidence, 0, 1e-3)
