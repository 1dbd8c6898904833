"""Everything that turns what earlier releases stored into what today's code reads.

The releases are 777e5f5 and 39711f9. Migrations work on JSON and arrays as they are stored, and
never change a file. The package imports this module as it starts, so each migration imports what
it needs itself.
"""

from __future__ import annotations

import functools
import importlib
import sys
import types
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keras_selcurr.arrays import Arrays
    from keras_selcurr.selection.predictions import Predictions
    from keras_selcurr.selection.roles import ExampleHashes

Json = dict[str, Any]

# Configs

# A file that does not name these settings may be older than they are, and keeps its meaning.
CONFIG_FILE_DEFAULTS: Json = {
    "data.split_version": 1,
    "data.skip_identifiers": False,
    "objective.votes": False,
}
# 777e5f5 derived these settings in another way, so a resumed run keeps the values that it stored.
KEPT_ON_RESUME = ("curriculum.step_length", "curriculum.mask_epochs", "objective.reward")


def stage_settings(settings: Json) -> Json:
    """Leave out of a stage's key what releases lacked, so that their stages are still found."""
    unused = {"middle_layer": False, "pieces": 1, "text_tokens": None}.items()
    model = dict(setting for setting in settings["model"].items() if setting not in unused)
    return settings | {"model": model}


def with_stored_classes(listing: Any, classes: list[str]) -> Any:
    """Give a Listing the class names of the run that it resumes, as 777e5f5 spelt them as typed."""
    from keras_selcurr.names import find_classes

    places = find_classes(listing.classes, classes)
    if listing.labels.ndim > 1 or sorted(places) != list(range(len(classes))):
        return listing
    votes = None if listing.votes is None else listing.votes[:, places.argsort()]
    return replace(listing, classes=classes, labels=places[listing.labels], votes=votes)


# Predictions


def upgraded_roles(arrays: Arrays, trained: Callable[[], ExampleHashes] | None = None) -> Arrays:
    """Add the masks that a release's predictions file lacks. `trained` gives the run's examples."""
    import numpy as np

    from keras_selcurr.selection.roles import NO_HASHES, ExampleHashes, Roles, one_of_each

    if "drawn" in arrays or not {"hashes", "grouped"} & arrays.keys():
        return arrays
    count = len(arrays["labels"])
    roles, hashes = Roles.from_arrays(arrays, count), ExampleHashes.from_arrays(arrays, count)
    if "grouped" in arrays:  # 39711f9 kept every copy from certifying
        if (groups := roles.group_keys(hashes)) is None:
            return arrays
        return arrays | {"drawn": one_of_each(groups, ~roles.tune, np.arange(count))}
    # 777e5f5 let copies certify, and left rows out only for their groups.
    roles = replace(roles, grouped=np.full(count, not (roles.tune | roles.certify).all()))
    used = (trained() if trained else NO_HASHES) + hashes.take(roles.tune)
    return arrays | vars(roles.without_copies(hashes, used))


def with_near_copies(
    held_out: Predictions, search: Callable[[ExampleHashes], tuple[ExampleHashes, ExampleHashes]]
) -> Predictions:
    """Keep near copies from certifying in predictions of a release, which did not look for them.

    `search` takes their hashes. It returns them with any near copies marked, and the hashes of the
    examples that trained or tuned the model, marked alike.
    """
    if held_out.hashes.copies.any():
        return held_out
    hashes, used = search(held_out.hashes)
    return replace(held_out, hashes=hashes, roles=held_out.roles.without_copies(hashes, used))


def lacks_groups(hashes: ExampleHashes) -> bool:
    """Return whether 777e5f5 stored these hashes, which had no others than the content's."""
    return not hashes.normalised.any()


# Runs and exports


def with_expected_counts(record: Json) -> Json:
    """Complete the counts at calibration in metrics.json or selcurr.json, for `monitor`."""
    expected, promise = record.get("expected"), record["certificate"]
    if not expected and (seen := record.get("calibration") or record.get("validation")):  # 777e5f5
        expected = {key: seen[key] for key in ("examples", "accepted", "accepted_errors")}
        expected["foreign"] = 0
    if expected and promise and promise.get("unit") == "group":  # 39711f9
        expected = {"independent": promise["examples"], **expected}
    return record | {"expected": expected}


def described_input(signature: Any) -> Json:
    """Read the input of a SavedModel of 777e5f5 from its signature, as selcurr.json lacks it."""
    ((kind, tensor),) = signature.structured_input_signature[1].items()
    shape = tensor.shape.as_list()[1:]
    if kind == "image":  # of any size, which the graph then resizes
        nodes = (n for f in signature.graph.as_graph_def().library.function for n in f.node_def)
        sized = next(node for node in nodes if node.op == "EnsureShape")
        shape = [side.size for side in sized.attr["shape"].shape.dim[1:]]
    return {"kind": kind, "shape": shape}


def with_all_outputs(outputs: Arrays) -> Arrays:
    """Add the output that a SavedModel of 777e5f5 lacks, as it had no gate."""
    import numpy as np

    return {"foreign": np.zeros(len(outputs["label"]), bool)} | outputs


def check_vocabulary(words: int, body: Any) -> None:
    """Raise if a tokenizer of 777e5f5, which has no checksums, has lost part of its vocabulary."""
    rows = [getattr(layer, "vocabulary_size", None) or 0 for layer in body.layers]
    if words < 0.9 * max(rows):  # a body has at most a few rows to spare
        raise EOFError


# Pickles

# The modules that pickles of 39711f9 name, and where their public classes are now. The classes of
# those with None are only read as state, by `upgraded_estimator`.
OLD_MODULES: dict[str, str | None] = {
    "curricula.batches": "training.curricula",
    "curricula.confidence": "training.curricula",
    "curricula.coverage": "training.curricula",
    "curricula.pacing": "training.curricula",
    "export.answers": "selection.answers",
    "objectives.cross_entropy": "training.objectives.cross_entropy",
    "objectives.selective": "training.objectives.selective",
    "objectives.selective_net": "training.objectives.selective",
    "pipeline.certify": "workflows.certify",
    "config.resolved": None,
    "config.schema": None,
    "inputs.vectors": None,
    "predictors.estimator": None,
    "predictors.network": None,
    "selection.gating.distance": None,
    "selection.gating.gate": None,
    "selection.selectors.head": None,
    "selection.selectors.mc_dropout": None,
    "selection.selectors.pnorm": None,
    "selection.selectors.probability": None,
}
# The parameters of SelectiveClassifier that older pickles lack.
ESTIMATOR_DEFAULTS: Json = dict.fromkeys(("max_miss", "review_cost", "mistake_cost"))


class _OldObject:
    """The arguments or the attributes of a pickled object whose class is gone."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Json) -> None:
        vars(self).update(state.get("__dict__", state))  # pydantic keeps its fields one level down


def register_old_modules() -> None:
    """Let pickle import the modules of `OLD_MODULES`."""
    for old, new in OLD_MODULES.items():
        module = types.ModuleType(f"keras_selcurr.{old}")
        vars(module)["__getattr__"] = functools.partial(_old_class, new)
        sys.modules[module.__name__] = module


def _old_class(module: str | None, name: str) -> type:
    if not name[0].isupper():  # tools search every module for attributes of their own
        raise AttributeError(name)
    return (
        getattr(importlib.import_module(f"keras_selcurr.{module}"), name) if module else _OldObject
    )


def upgraded_estimator(state: Json) -> Json:
    """Turn the objects in a SelectiveClassifier's pickle of 39711f9 into today's plain state."""
    if isinstance(model := state.get("model_", {}), dict):
        return state
    old, held_out = vars(model), vars(state["_held_out"])
    record = {key: old[key] for key in ("selector", "temperature", "expected")} | vars(old["rule"])
    record["classes"] = held_out["classes"]
    for selector in old["selectors"].values():
        record |= vars(selector)
    gate = old["gate"] and vars(old["gate"]) | vars(old["gate"].distance)
    predictor = vars(old["predictor"])
    if "arguments" in predictor:
        classifier, reader, config = predictor["arguments"]
        settings = {k: vars(v) if isinstance(v, _OldObject) else v for k, v in vars(config).items()}
        predictor = {"classifier": classifier, "config": settings, "facts": reader.facts.stored()}
    arrays = {key: held_out[key] for key in ("labels", "logits")} | held_out["rows"]
    model = {"record": record, "gate": gate, "predictor": predictor}
    return state | {"model_": model, "_held_out": upgraded_roles(arrays)}
