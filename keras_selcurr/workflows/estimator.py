"""A selective model around anyone's scikit-learn classifier. No TensorFlow."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object

from keras_selcurr.arrays import ceil_share
from keras_selcurr.data.copies import row_hashes
from keras_selcurr.data.splitting import VALIDATION, hold_out, hold_out_latest
from keras_selcurr.models.estimator import EstimatorHead
from keras_selcurr.models.network import Network
from keras_selcurr.runs.config.schema import Config
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.gate import Gate
from keras_selcurr.selection.model import ModelRecord, SelectiveModel
from keras_selcurr.selection.predictor import Predictor
from keras_selcurr.selection.roles import FOR_COPIES, assign_roles
from keras_selcurr.selection.selectors import needs_labels
from keras_selcurr.workflows.thresholds import Result, first_rule, tuned


class RowContext(NamedTuple):
    """The number of each row's group, its time and its segment, where those are known."""

    groups: np.ndarray | None
    times: np.ndarray | None
    segments: np.ndarray | None


def around_estimator(
    estimator: Any,
    x: Any,
    y: np.ndarray,
    context: RowContext,
    share: float,
    config: Config,
    metadata: Mapping[str, Any],
) -> Result:
    """Hold out a `share` of the rows, and train a copy of the estimator on any others.

    Its probabilities stay as they are. `metadata` goes to its `fit`.
    """
    groups, times, segments = context
    hashes, members = row_hashes(x, groups), np.arange(len(y)) if groups is None else groups
    held, draws, seed = np.ones(len(y), bool), np.full(len(y), FOR_COPIES), config.data.split_seed
    if share < 1:
        labels, count = np.unique(y, return_inverse=True)[1], ceil_share(len(y), share)
        if times is None:
            places, draws = hold_out(labels, members, hashes.copies, 0, count, seed)
        else:
            places = hold_out_latest(labels, members, times, 0, count, seed)
        held = places == VALIDATION
        estimator = _fitted_copy(estimator, x, y, groups, ~held, config.seed, metadata)
    own, tunes = hashes.take(held), needs_labels(config.selector)
    roles = assign_roles(own, members[held], hashes.take(~held), seed, tunes, draws[held])
    head, rows = EstimatorHead(estimator), np.flatnonzero(held)
    outputs, labels = [head.outputs(_safe_indexing(x, rows))], head.places(y[held])
    model = SelectiveModel(Predictor(head, head.classes), decision=Decision(config.target))
    model = tuned(model, outputs, labels, roles.tune, scale=False)
    validation = replace(model.predictions(outputs, labels), names=rows, hashes=own, roles=roles)
    validation = replace(validation, segments=None if segments is None else segments[held])
    model, refusal = first_rule(model, validation, config.selector, config.goal)
    return Result(model, validation, refusal=refusal)


def plain_state(model: SelectiveModel[Any]) -> dict[str, Any]:
    """Describe a model without any class of this package, so that pickles outlast its layout."""
    own = model.predictor
    if isinstance(own, Network):
        predictor = {"files": _as_files(own)}
    else:
        predictor = {"estimator": own.head.estimator}
    gate = model.gate and model.gate.arrays()
    return {"record": model.record().as_json(), "gate": gate, "predictor": predictor}


def from_plain_state(state: Mapping[str, Any]) -> SelectiveModel[Any]:
    record, stored = ModelRecord(**state["record"]), state["predictor"]
    if "estimator" in stored:
        predictor = Predictor(EstimatorHead(stored["estimator"]), record.classes)
    else:
        predictor = _from_files(stored["files"])
    return SelectiveModel.restore(predictor, record, state["gate"] and Gate.restore(state["gate"]))


def _as_files(network: Network) -> dict[str, bytes]:
    """Return the files that a run would have of the network, with its tokenizer."""
    with tempfile.TemporaryDirectory() as name:
        run = RunFolder(Path(name))
        run.write_settings(network.config, network.facts)
        network.save(run)
        paths = filter(Path.is_file, run.path.rglob("*"))
        return {path.relative_to(name).as_posix(): path.read_bytes() for path in paths}


def _from_files(contents: Mapping[str, bytes]) -> Network:
    with tempfile.TemporaryDirectory() as name:
        for file, content in contents.items():
            (path := Path(name, file)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        network = Network.stored(RunFolder(Path(name)))
        network.load()
    return network


def _fitted_copy(
    estimator: Any,
    x: Any,
    y: np.ndarray,
    groups: np.ndarray | None,
    mask: np.ndarray,
    seed: int,
    metadata: Mapping[str, Any],
) -> Any:
    """Train a copy of the estimator on some rows. Parts with no `random_state` get `seed`."""
    copy, rows = clone(estimator), np.flatnonzero(mask)
    given = copy.get_params()
    copy.set_params(**{k: seed for k in given if k.endswith("random_state") and given[k] is None})
    needs_groups = groups is not None and get_routing_for_object(copy).consumes("fit", ["groups"])
    passed = {
        name: _safe_indexing(value, rows) if np.shape(value)[:1] == (len(y),) else value
        for name, value in {**metadata, **({"groups": groups} if needs_groups else {})}.items()
    }
    is_routed = bool(needs_groups) or get_config()["enable_metadata_routing"]
    with config_context(enable_metadata_routing=is_routed):
        copy.fit(_safe_indexing(x, rows), y[rows], **passed)
    return copy
