"""What is wrong with the splits, found before any training."""

import numpy as np

from keras_selcurr.config.presets import HUMAN
from keras_selcurr.config.schema import Config
from keras_selcurr.data.examples import Splits
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import warn
from keras_selcurr.stats.certificate import examples_needed
from keras_selcurr.stats.tuning import divide


def check_splits(splits: Splits, classes: list[str], config: Config) -> None:
    _check_votes(splits, config)
    _check_certifiable(splits, config)
    learnt = np.unique(splits.train.labels)
    for name, held_out in (("validation", splits.validation), ("test", splits.test)):
        if (unlearnt := np.setdiff1d(held_out.labels, learnt)).size:
            raise InputError(
                f"The {name} split has classes that training lacks: "
                f"{listed(classes[i] for i in unlearnt)}. Add training examples, or remove these."
            )
        if (absent := np.setdiff1d(learnt, held_out.labels)).size:
            warn(
                f"The {name} split has no example of {listed(classes[i] for i in absent)}, so its "
                "figures say nothing about them."
            )
        if (twins := held_out.names[np.isin(held_out.hashes, splits.train.hashes)]).size:
            warn(
                f"{len(twins):,} {name} examples are identical to training examples "
                f"({listed(twins, 3)}), which can flatter the results."
            )


def _check_votes(splits: Splits, config: Config) -> None:
    scored = config.curriculum.kind != "none" and not config.difficulty.file
    needed = config.smoothing.kind == HUMAN or (scored and config.difficulty.kind == HUMAN)
    votes = splits.train.votes
    if needed and (votes is None or not votes.any(axis=1).all()):
        raise InputError(
            f"Human confidence needs votes for every training example, and {config.data.source} "
            "lacks them. Use a CSV with a votes_CLASS column for each class, or model confidence "
            "(--method mccl-mcls)."
        )


def _check_certifiable(splits: Splits, config: Config) -> None:
    if config.max_risk is None:
        return
    have = int(divide(splits.validation.groups, config.data.split_seed)["certify"].sum())
    need = examples_needed(config.max_risk, config.delta)
    if have < need:
        least = np.ceil(1000 * (1 - config.delta ** (1 / max(have, 1)))) / 1000
        raise InputError(
            f"A risk of {100 * config.max_risk:g}% takes at least {need:,} certifying examples "
            f"even with no error, and validation has {have:,} (two thirds of it, one of each "
            "group). Raise data.validation_share and data.max_validation, add data, or ask for "
            f"--max-risk {least:g} or more."
        )
