"""The beginning of a project: set a part of its pool aside, encode it all, and store that."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import files, limits
from keras_selcurr.data.copies import with_copies
from keras_selcurr.data.examples import Examples, LazyRows, Listing
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.sources.pool import NO_LABEL, PoolListing
from keras_selcurr.data.splitting import VALIDATION, hold_out
from keras_selcurr.errors import InputError, listed
from keras_selcurr.labelling.pool import (
    ARRAYS,
    CELLS,
    FEATURES,
    GIVEN,
    NUMBERS,
    PoolRecord,
    body_encoder,
    name_inputs,
    read_once,
    resolved,
    stock_inputs,
)
from keras_selcurr.progress import say, warn
from keras_selcurr.runs.config import bodies, recipes
from keras_selcurr.runs.config.load import IN_MEMORY
from keras_selcurr.runs.config.schema import Config, flatten
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.rules.procedure import examples_needed
from keras_selcurr.selection.targets import (
    Classes,
    Tags,
)
from keras_selcurr.workflows.choose import chosen, suits_pretrained, with_revisions
from keras_selcurr.workflows.prepare import with_target

# Inputs are set aside for checks in proportion to the budget, within two shares of the pool.
_ASIDE_PER_ANSWER = 2
_ASIDE_SHARES = (0.4, 0.6)
_MAX_ASIDE = 20_000
_CHUNK = 4096


def create_pool(
    folder: Path, config: Config, listing: PoolListing, budget: int | None, record: dict[str, Any]
) -> PoolRecord:
    """Set a part of a pool aside, encode all of it, and store that in the folder.

    `record` has those fields of the result that the user gave.
    """
    if (count := len(listing.labels)) > limits.POOL:
        raise InputError(
            f"A pool may have {limits.POOL:,} inputs, but {listing.source} has {count:,}. Label a "
            "random part of it, and give the rest to predict."
        )
    config = with_target(config, Classes() if listing.sets is None else Tags())
    config.target.check_classes("the classes", listing.classes, count)
    config = _with_body(config, listing)
    reader = reader_of(Facts(kind=listing.kind, classes=listing.classes))
    reader.check_supported()
    bodies.check_name(body := recipes.choose_body(config, listing.kind))
    reader = reader.measured(listing, config, body)
    examples, kept = read_once(reader, listing, config.data.skip_broken)
    examples = with_copies([examples], reader.similarity)[0]
    arrays = _set_aside(examples, config, budget)
    rest = examples.take(~arrays["aside"])
    reader = reader.standardised(rest, body)
    filled = with_revisions(resolved(config, reader.facts))
    say(
        f"Pool: {len(examples):,} {reader.describe()}, of which {arrays['aside'].sum():,} are set "
        "aside for checks."
    )
    if (stock := stock_inputs(examples.copies)).any():
        firsts = np.unique(examples.copies[stock], return_index=True)[1]
        warn(
            f"{stock.mean():.0%} of the pool are repeats of the examples "
            f"{listed(examples.names[stock][np.sort(firsts)])}. The promise will count them as "
            "often as they come. If they will not recur, remove the repeats and begin anew."
        )
    encoder = body_encoder(filled, reader, rest)
    features = encoder.features(examples.inputs, "Encoding the pool")
    if len(named := name_inputs(reader, record["descriptions"])):
        features = np.concatenate([features, encoder.features(named, "Encoding the classes")])
    np.save(folder / FEATURES, features)
    if listing.guesses is not None:
        arrays["guesses"] = listing.guesses[kept]
    own = {
        "names": examples.names.astype(str),
        "labels": examples.labels,
        "groups": examples.groups,
    }
    files.write_arrays(folder / ARRAYS, arrays | own | examples.all_hashes.arrays())
    if record["source"] == IN_MEMORY:
        _store_inputs(folder, examples.inputs)
        if given := examples.cells(range(len(examples)), reader.embedding_columns):
            (folder / GIVEN).write_text(json.dumps(given))
    text, settings = encoder.text_part, flatten(config.model_dump(mode="json", exclude_unset=True))
    return PoolRecord(
        **record,
        settings=settings | {"revisions": list(filled.revisions)},
        facts=reader.facts,
        sets=listing.sets,
        body_width=text.width if text else 0,
        tokens=filled.model.tokens if text else 0,
    )


def _with_body(config: Config, listing: Listing) -> Config:
    if listing.kind == "image" and not (config.body or suits_pretrained(config, listing)):
        config = config.updated({"body": "identity"}, only_set=True)
    config = chosen(config, listing)
    if not config.is_blend or config.augmentation.is_on:
        raise InputError(
            "label fits a blend on a frozen body's features, so it takes no body that must be "
            "trained, no augmentation and no setting of training by steps. Leave those out."
        )
    return config


def _set_aside(examples: Examples, config: Config, budget: int | None) -> dict[str, np.ndarray]:
    """Draw the part that is set aside, as `train` draws validation, from the unlabelled rows."""
    assert config.max_risk is not None
    needed = examples_needed(config.max_risk, config.delta)
    free = examples.labels == NO_LABEL

    def size(inputs: int) -> int:
        share = np.clip(_ASIDE_PER_ANSWER * (budget or 0) / max(1, inputs), *_ASIDE_SHARES)
        return min(_MAX_ASIDE, int(share * inputs))

    if size(free.sum()) < needed <= size(len(examples)):
        say("Few inputs lack a label, so the checks are drawn from all, and are answered anew.")
        free[:] = True
    count, rows = size(free.sum()), np.flatnonzero(free)
    aside, draws = np.zeros(len(examples), bool), np.zeros(len(examples), int)
    if count >= needed:
        own = np.zeros(len(rows), int), examples.groups[rows], examples.copies[rows]
        places, draws[rows] = hold_out(*own, 0, count, config.seed)
        aside[rows] = places == VALIDATION
    masks = {name: np.zeros(len(examples), bool) for name in ("certify", "drawn", "grouped")}
    if aside.any():
        held_out = replace(examples, draws=draws).take(aside)
        roles = held_out.roles(examples.all_hashes.take(~aside), config.seed)
        for name, mask in masks.items():
            mask[aside] = getattr(roles, name)
        masks["certify"] |= masks["drawn"] & stock_inputs(examples.copies)
    if (have := masks["certify"].sum() if aside.any() else count) < needed:
        raise InputError(
            f"An error target of {100 * config.max_risk:g}% takes at least {needed:,} checks, even "
            f"with no mistake, but this pool can set aside {have:,} distinct inputs. Add inputs, "
            "or allow a higher --max-risk."
        )
    order = np.random.default_rng([config.seed, 3]).permutation(len(examples))
    return masks | {"aside": aside, "order": order[(masks["drawn"] | masks["certify"])[order]]}


def _store_inputs(folder: Path, inputs: LazyRows) -> None:
    """Keep a copy of a pool that was in memory."""
    like = inputs[:1]
    if like.dtype == object:
        (folder / CELLS).write_text(json.dumps(inputs[:].tolist(), default=float))
        return
    shape = len(inputs), *like.shape[1:]
    copy = np.lib.format.open_memmap(folder / NUMBERS, "w+", like.dtype, shape)
    for start in range(0, len(inputs), _CHUNK):
        copy[start : start + _CHUNK] = inputs[start : start + _CHUNK]
    copy.flush()
