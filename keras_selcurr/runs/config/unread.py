"""Which settings a method reads. One that it does not read is refused, and never passed over."""

from collections.abc import Callable, Iterable
from typing import Any

from keras_selcurr.errors import InputError
from keras_selcurr.runs.config.objectives import OBJECTIVES
from keras_selcurr.runs.config.presets import HUMAN, METHODS, MODEL, PACED
from keras_selcurr.runs.config.resolved import config_type
from keras_selcurr.runs.config.schema import Config

Settings = dict[str, Any]
_DEFAULTS = Config().flat()


def _is_in_type(settings: Settings, key: str) -> bool:
    """Return whether the type of the method's settings has this key."""
    kind, (section, _, name) = settings["objective.kind"], key.partition(".")
    if section == "objective":
        return name in OBJECTIVES[kind].model_fields
    return section in config_type(kind).model_fields


def _is_trained(settings: Settings) -> bool:
    return _is_in_type(settings, "training")


def _is_scored(settings: Settings) -> bool:
    return bool(settings["curriculum.kind"] != "none" or settings["objective.teaching"])


def is_scored_by(settings: Settings, *kinds: str) -> bool:
    """Return whether a run needs its examples' difficulty, and of one of these kinds."""
    return _is_scored(settings) and settings["difficulty.kind"] in kinds


def _one_of(key: str, *values: str) -> Callable[[Settings], bool]:
    return lambda s: s[key] in values


# Keys or whole sections that a method has, but reads only with some of its other settings. The
# first row with a key or its section decides.
_READ_IF: list[tuple[str, Callable[[Settings], bool]]] = [
    ("speed.xla model.dropout model.l2", _is_trained),
    ("model.pretrained", lambda s: _is_trained(s) or s["model.pretrained"]),
    ("model.head", _one_of("objective.kind", "selective")),
    ("model.text_tokens", lambda s: OBJECTIVES[s["objective.kind"]].reads_input),
    ("objective.teacher", lambda s: s["objective.distillation"]),
    ("smoothing.gamma", _one_of("smoothing.kind", MODEL, HUMAN)),
    (
        "smoothing",
        lambda s: OBJECTIVES[s["objective.kind"]].takes_smoothing and s["smoothing.kind"] != "none",
    ),
    (
        "difficulty.file difficulty.reference_share",
        lambda s: _is_scored(s) or s["smoothing.kind"] == MODEL,
    ),
    ("difficulty.dimensions", lambda s: is_scored_by(s, "mcd", "out-of-fold")),
    ("difficulty.transfer_body", lambda s: is_scored_by(s, "transfer")),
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
    names = {key, key.partition(".")[0]}
    conditions = (test(s) for keys, test in _READ_IF if names & set(keys.split()))
    return _is_in_type(s, key) and next(conditions, True)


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
