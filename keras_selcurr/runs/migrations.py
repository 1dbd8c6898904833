"""Everything that turns what earlier releases stored into what today's code reads.

Format 1 is that of 777e5f5, to which 39711f9 and ac11558 added files and keys. A run is migrated
in memory as it is opened, and a project in its database. `data/migrations.py` splits data as a
migrated config's notes say, and `old_pickles.py` finds the classes that old pickles name.
"""

import json
import re
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from keras_selcurr.arrays import Arrays
from keras_selcurr.errors import InputError
from keras_selcurr.names import find_classes, plain
from keras_selcurr.old_pickles import OldObject
from keras_selcurr.privacy import MIN_ROWS
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.roles import NO_HASHES, ExampleHashes, Roles, one_of_each

Json = dict[str, Any]
# Of all that is stored: runs, their configs, sweeps and labelling projects.
FORMAT = 2


def is_earlier(format: Any, what: str) -> bool:
    """Return whether a stored format has to be migrated, and refuse one that is unknown."""
    if format not in range(1, FORMAT + 1):
        raise InputError(
            f"This version reads formats up to {FORMAT}, but {what} has format {format}. Upgrade "
            "keras-selcurr."
        )
    return bool(format < FORMAT)


# Configs, under dotted keys

# The notes in `data.migrated`.
COPIES_APART = "copies-apart"
BY_POSITION = "drawn-by-position"
EVERY_NUMBER = "every-number-read"
RARE_VALUES = "rare-values-kept"
NAMED_ROLES = "only-named-roles"
_BY_SPLIT_VERSION = {1: [COPIES_APART], 2: [BY_POSITION]}


def upgraded_config(stored: Json) -> Json:
    """Migrate a run's config. One that lacks a setting is older than that setting."""
    if not is_earlier(stored["format"], "the config"):
        return stored
    lacking = {"data.split_version": 1, "data.skip_identifiers": False, "objective.votes": False}
    lacking |= {} if "gate" in stored else {"gate.share": 0}
    lacking["data.prefer_truth"] = stored.get("data.label_column", "label") == "label"
    upgraded = _noted(_with_notes(lacking | stored), NAMED_ROLES) | {"format": FORMAT}
    if stored.get("objective.kind") in ("solved", "blend"):
        upgraded = _without_steps(upgraded)
    return upgraded


def _without_steps(settings: Json) -> Json:
    """Drop ac11558's settings for training a blend's heads, and for using its auxiliary head.

    The run's record still names its own selector, which its stored network still has.
    """
    by_steps = ("epochs", "batch_size", "training.", "curriculum.step", "curriculum.mask")
    kept = {key: value for key, value in settings.items() if not key.startswith(by_steps)}
    return kept | ({"selector": "auto"} if kept.get("selector") == "mc-dropout" else {})


def upgraded_pool(pool: Json) -> Json:
    """Migrate the record of a project's pool, which has only the settings that were given."""
    settings = _without_steps(_with_notes(pool["settings"]))
    return pool | {"settings": _noted(settings, RARE_VALUES)}


def _noted(settings: Json, note: str) -> Json:
    return settings | {"data.migrated": [*settings.get("data.migrated", []), note]}


def _with_notes(stored: Json) -> Json:
    settings = dict(stored)
    notes = _BY_SPLIT_VERSION.get(settings.pop("data.split_version", None), [])
    notes = notes + ([] if settings.pop("data.skip_identifiers", True) else [EVERY_NUMBER])
    return settings | ({"data.migrated": notes} if notes else {})


def reads_every_number(notes: tuple[str, ...]) -> bool:
    """Return whether a table of numbers alone is read with its identifiers and constants."""
    return EVERY_NUMBER in notes


def finds_roles(notes: tuple[str, ...]) -> bool:
    """Return whether a time and a group are looked for among the columns, as no release did."""
    return NAMED_ROLES not in notes


def min_rows(notes: tuple[str, ...]) -> int:
    """Return how many distinct texts must have a character for a tokenizer to learn it.

    A release's project has stored its pool's tokens, so its tokenizer must stay as it was.
    """
    return 1 if RARE_VALUES in notes else MIN_ROWS


def kept_on_resume(format: int, stored: Json) -> Json:
    """Return the stored settings that stand in for defaults, which may have changed since."""
    return stored if format < FORMAT else {}


def kept_in_sweep(format: int, stored: Json) -> Json:
    """Return the settings of a sweep's run that its later runs need, to be comparable with it."""
    kept = {key: stored[key] for key in ("data.migrated", "gate.share")}
    return kept if format < FORMAT or stored["data.migrated"] else {}


def stage_inputs(settings: Json, rest: list[Any], facts: Json) -> list[Any]:
    """Word the inputs of a stage as the releases did, so that their stages are still found."""
    unused = {"middle_layer": False, "pieces": 1, "text_tokens": None}.items()
    model = dict(setting for setting in settings["model"].items() if setting not in unused)
    facts = facts | {"format": 1}
    if "features" in facts:  # the fingerprints show how the cells were read
        facts["features"] = {k: v for k, v in facts["features"].items() if k != "columns"}
    if "columns" in facts:
        facts["columns"] = [{key: c[key] for key in _COLUMN_KEYS} for c in facts["columns"]]
    return [settings | {"model": model}, rest, facts]


def with_stored_classes(listing: Any, classes: list[str]) -> Any:
    """Give a Listing the class names of the run that it resumes, as 777e5f5 spelt them as typed."""
    places = find_classes(listing.classes, classes)
    if listing.labels.dtype.kind not in "iu" or sorted(places) != list(range(len(classes))):
        return listing
    votes = None if listing.votes is None else listing.votes[:, places.argsort()]
    return replace(listing, classes=classes, labels=places[listing.labels], votes=votes)


# Columns

_COLUMN_KEYS = [
    "name",
    "kind",
    "input",
    "categories",
    "day_first",
    "length",
    "shares",
    "means",
    "deviations",
]
_MISREAD_DATE = re.compile(r"(?i)(gmt|utc) ?[+-]\d|^\s*[a-z].*\d[./-]\d+[./-]\d")
_OLD_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|idx|index|uuid|rownames))|.*[a-z](Id|ID)")


def upgraded_column(stored: Any) -> Any:
    """Say how the categories of a column of ac11558 match: numbers had passed through a float."""
    if not isinstance(stored, dict) or stored.get("match") or not stored.get("categories"):
        return stored
    try:
        were_floats = all(f"{float(key):.17g}" == key for key in stored["categories"])
    except (TypeError, ValueError):
        were_floats = False
    is_id = _OLD_ID_NAME.fullmatch(str(stored.get("name")))
    return stored | {"match": "float" if were_floats and is_id else "text"}


def were_misread(columns: list[Any], cells: dict[str, list[str]], count: int) -> np.ndarray:
    """Say which rows of a pool have a date that ac11558 may have misread, and so hashed otherwise.

    It turned the sign of GMT-0500, and took the month to be first after a weekday.
    """
    old = {plain(c.name) for c in columns if c.kind == "date" and not c.is_fitted}
    found = np.zeros(count, bool)
    for own in (own for header, own in cells.items() if plain(header) in old):
        found |= np.array([bool(_MISREAD_DATE.search(cell)) for cell in own], bool)
    return found


# Predictions


def upgraded_roles(arrays: Arrays, trained: Callable[[], ExampleHashes] | None = None) -> Arrays:
    """Add the masks that a release's predictions file lacks. `trained` gives the run's examples."""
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


def upgraded_record(stored: Json) -> Json:
    """Migrate a model's record: metrics.json, or that of an export or a pickle, with no number."""
    record = {key: value for key, value in stored.items() if key != "guide_examples"}
    if "format" in record:
        if not is_earlier(record["format"], "metrics.json"):
            return stored
        record["format"] = FORMAT
    expected, promise = record.get("expected"), record["certificate"]
    seen = record.get("calibration") or record.get("validation")
    if not expected and seen and seen["accepted"] is not None:  # 777e5f5
        expected = {key: seen[key] for key in ("examples", "accepted", "accepted_errors")}
        expected["foreign"] = 0
    if expected and promise and promise.get("unit") == "group":  # 39711f9
        expected = {"independent": promise["examples"], **expected}
    return record | {"expected": expected}


def has_rows_as_centres(chosen: Json) -> bool:
    """Return whether a release wrote this solved.json, as only it gave each kernel a scale."""
    return any(key.endswith("scale") for key in chosen)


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
    return {"foreign": np.zeros(len(outputs["label"]), bool)} | outputs


def check_vocabulary(words: int, body: Any) -> None:
    """Raise if a tokenizer of 777e5f5, which has no checksums, has lost part of its vocabulary."""
    rows = [getattr(layer, "vocabulary_size", None) or 0 for layer in body.layers]
    if words < 0.9 * max(rows):  # a body has at most a few rows to spare
        raise EOFError


# Pickles


def upgraded_estimator(state: Json) -> Json:
    """Migrate the state in a pickle of a SelectiveClassifier."""
    added = ("max_miss", "review_cost", "mistake_cost", "time_column", "group_column")
    state = dict.fromkeys((*added, "segment_column")) | state
    if state["estimator"] is not None and state["method"] == "selectivenet":  # once the default
        state["method"] = "auto"
    if "model_" not in state:
        return state
    if not isinstance(state["model_"], dict):
        state = _as_plain_state(state)
    model = state["model_"]
    return state | {"model_": model | {"record": upgraded_record(model["record"])}}


def _as_plain_state(state: Json) -> Json:
    """Turn the objects that 39711f9 pickled into plain values."""
    model = state["model_"]
    old, held_out = vars(model), vars(state["_held_out"])
    record = {key: old[key] for key in ("selector", "temperature", "expected")} | vars(old["rule"])
    record["classes"] = held_out["classes"]
    for selector in old["selectors"].values():
        record |= vars(selector)
    gate = old["gate"] and vars(old["gate"]) | vars(old["gate"].distance)
    predictor = vars(old["predictor"])
    if "arguments" in predictor:
        classifier, reader, config = predictor["arguments"]
        settings = {k: vars(v) if isinstance(v, OldObject) else v for k, v in vars(config).items()}
        predictor = {"files": _as_run_files(classifier, settings, reader.facts.stored())}
    arrays = {key: held_out[key] for key in ("labels", "logits")} | held_out["rows"]
    model = {"record": record, "gate": gate, "predictor": predictor}
    return state | {"model_": model, "_held_out": upgraded_roles(arrays)}


def _as_run_files(classifier: Any, settings: Json, facts: Json) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        classifier.save(file := Path(folder, "model.keras"))
        texts = {"config.yaml": yaml.safe_dump(settings), "run.json": json.dumps(facts)}
        return {file.name: file.read_bytes()} | {k: text.encode() for k, text in texts.items()}
