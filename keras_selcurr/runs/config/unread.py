"""Which settings a method reads. One that it does not read is refused, and never passed over."""

from collections.abc import Callable, Iterable
from typing import Any

from keras_selcurr.errors import InputError
from keras_selcurr.runs.config.presets import (
    HUMAN,
    METHODS,
    MODEL,
    OBJECTIVES,
    PACED,
    Traits,
)
from keras_selcurr.runs.config.schema import Config

Settings = dict[str, Any]
_DEFAULTS = Config().flat()


def _traits(s: Settings) -> Traits:
    return OBJECTIVES[s["objective.kind"]]


def _is_trained(s: Settings) -> bool:
    return not _traits(s).is_solved


def _is_scored(s: Settings) -> bool:
    return _is_trained(s) and bool(s["curriculum.kind"] != "none" or s["objective.teaching"])


def _distils(s: Settings) -> bool:
    return _traits(s).can_distil and s["objective.distillation"]


def _scored_by(*kinds: str) -> Callable[[Settings], bool]:
    return lambda s: _is_scored(s) and s["difficulty.kind"] in kinds


def _one_of(key: str, *values: str) -> Callable[[Settings], bool]:
    return lambda s: s[key] in values


# Keys or whole sections, and when they are read. The first row with a key or its section decides.
_READ_IF: list[tuple[str, Callable[[Settings], bool]]] = [
    ("effort", lambda s: not _is_trained(s)),
    ("epochs batch_size training speed.xla model.dropout model.l2", _is_trained),
    ("model.pretrained", lambda s: _is_trained(s) or s["model.pretrained"]),
    ("model.head", _one_of("objective.kind", "selective")),
    ("model.text_tokens", lambda s: _traits(s).has_views),
    ("objective.form objective.penalty objective.alpha", lambda s: _traits(s).aims_at_coverage),
    ("objective.entropy", _is_trained),
    ("objective.teaching", lambda s: _traits(s).can_be_taught),
    ("objective.ranking", _one_of("objective.kind", "ranked")),
    ("objective.distillation objective.teacher", _distils),
    ("objective.reward", _one_of("objective.kind", "gamblers")),
    ("objective.momentum", _one_of("objective.kind", "self-adaptive")),
    ("objective.warmup", lambda s: _traits(s).warmup is not None),
    ("objective.votes", lambda s: not _is_trained(s)),
    (
        "objective.width objective.ridge objective.landmarks",
        lambda s: not _is_trained(s) or _scored_by("out-of-fold")(s),
    ),
    ("smoothing.gamma", _one_of("smoothing.kind", MODEL, HUMAN)),
    ("smoothing", lambda s: _traits(s).takes_smoothing and s["smoothing.kind"] != "none"),
    (
        "difficulty.file difficulty.reference_share",
        lambda s: _is_scored(s) or s["smoothing.kind"] == MODEL,
    ),
    ("difficulty.dimensions", _scored_by("mcd", "out-of-fold")),
    ("difficulty.transfer_body", _scored_by("transfer")),
    ("difficulty curriculum.kind", _is_scored),
    ("curriculum.admitted curriculum.mask_epochs", _one_of("curriculum.kind", "mask")),
    ("curriculum.balanced", lambda s: s["curriculum.kind"] in PACED or s["objective.teaching"]),
    ("curriculum", _one_of("curriculum.kind", *PACED)),
]


def reads(settings: Settings, key: str) -> bool:
    """Return whether a run with these settings reads the key. One that is off asks for nothing."""
    s = _DEFAULTS | settings
    is_off = not s[key] and s[key] == _DEFAULTS[key]
    if is_off or s[key] in (None, "none", METHODS.get(s["method"], {}).get(key)):
        return True
    own = {key, key.partition(".")[0]}
    return next((test(s) for keys, test in _READ_IF if own & set(keys.split())), True)


def check_read(settings: Settings, keys: Iterable[str]) -> None:
    """Refuse the first of the keys that the method in `settings` does not read."""
    if (key := next((key for key in keys if not reads(settings, key)), None)) is None:
        return
    name = key if "." in key else f"--{key.replace('_', '-')}"
    own = {key: settings[key]}
    others = [m for m in METHODS if reads(METHODS[m] | {"method": m} | own, key)]
    others.sort(key=lambda method: own.items() <= METHODS[method].items(), reverse=True)
    fix = f"use --method {others[0]}"
    if "plain" in others and not _is_trained(_DEFAULTS | settings):
        fix = "add --fine-tune to train the whole network, or --method plain --frozen for its head"
    raise InputError(
        f"The method {settings['method']} does not read {name}, got {settings[key]}. Leave that "
        f"out, or {fix}."
    )
