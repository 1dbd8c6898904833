"""Resolve the settings: fill in the defaults that depend on the body and the data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from keras_selcurr.errors import InputError
from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.bodies import KINDS, Form, Kind
from keras_selcurr.runs.config.objectives import GamblersSettings
from keras_selcurr.runs.config.resolved import NetworkConfig, Resolved, total_steps, typed
from keras_selcurr.runs.config.schema import Config, DataSettings


@dataclass(frozen=True)
class Recipe:
    """How a body is trained. Small data gets more than `epochs`, to reach `min_steps`."""

    optimizer: str
    learning_rate: float
    batch_size: int
    epochs: int
    min_steps: int = 0
    schedule: str = "cosine"
    warmup: float = 0.05
    step_decay: float = 0
    weight_decay: float = 0
    l2: float = 0
    dropout: float = 0.1
    rotation: float = 0
    shift: float = 0
    whole_pixels: bool = False
    flip: bool = False


_RECIPES = {
    # Under AdamW, g can saturate on a whole class so early that f never learns that class.
    "small-cnn": Recipe("sgd", 0.05, 64, 10, 720, l2=5e-4, dropout=0.2, shift=0.05),
    "fast": Recipe(
        "muon",
        0.025,
        128,
        8,
        600,
        "linear",
        weight_decay=0.1,
        dropout=0,
        shift=1 / 16,
        whole_pixels=True,
        flip=True,
    ),
    "cnn": Recipe("sgd", 0.05, 128, 30, 900, l2=5e-4, dropout=0.25, shift=0.1, flip=True),
    # The recipe of the original SelectiveNet code.
    "vgg16": Recipe(
        "sgd",
        0.1,
        128,
        300,
        schedule="step",
        warmup=0,
        step_decay=1e-6,
        l2=5e-4,
        dropout=0.5,
        rotation=15,
        shift=0.1,
        flip=True,
    ),
    # timm's A1 weights are about ten times the usual size, so Adam's steps must be larger too.
    **dict.fromkeys(
        ("resnet18", "resnet34"),
        Recipe("adamw", 3e-3, 64, 5, 200, weight_decay=0.01, shift=0.1, flip=True),
    ),
    **dict.fromkeys(
        ("dense", "identity"), Recipe("adamw", 5e-3, 64, 20, 600, weight_decay=0.2, dropout=0.2)
    ),
    **dict.fromkeys(
        ("minilm", "minilm-l12", "minilm-multilingual"),
        Recipe("adamw", 1e-4, 32, 3, 200, "linear", warmup=0.1, weight_decay=0.01),
    ),
}
_CUSTOM = Recipe("adamw", 1e-3, 64, 10, 900, weight_decay=0.01, dropout=0)
_FROZEN = Recipe("adamw", 2e-3, 64, 10, 800, weight_decay=0.05)
# At the rate that suits a convolutional body, a vision transformer forgets what it knew.
_DINOV2 = Recipe("adamw", 3e-5, 32, 3, 200, warmup=0.1, weight_decay=0.05, shift=0.1, flip=True)
_FINE_TUNING = {
    "image": Recipe("adamw", 5e-4, 64, 5, 200, weight_decay=0.05, shift=0.1, flip=True),
    "text": Recipe("adamw", 3e-5, 32, 3, 200, "linear", warmup=0.1, weight_decay=0.01),
}
_MAX_EPOCHS = 60
_MIN_WARM_STEPS = 30
DINOV2_SIDE = 224
_LONGEST_SIDE = {False: 64, True: 224}  # by whether the body is pretrained


def choose_body(config: Config, kind: Kind) -> str:
    body = config.body or (
        KINDS[kind].frozen_body if config.is_frozen else KINDS[kind].default_body
    )
    check_kind(body, bodies.reads(body), kind)
    if config.objective_type.reads_input:
        _check_views(body, kind)
    if config.is_frozen and body in bodies.BUILT_IN and not bodies.needs_no_training(body):
        what = "model.frozen" if config.model.frozen else "A blend"
        raise InputError(
            f"{what} needs a pretrained body, got {body}. Try {KINDS[kind].frozen_body}."
        )
    return body


def _check_views(body: str, kind: Kind) -> None:
    if kind not in ("text", "text-table", "vector", "table"):
        raise InputError(
            f"A blend has views of texts and columns, got {kind}s. Use --method solved."
        )
    if KINDS[kind].form == "vector" and body != KINDS[kind].frozen_body:
        raise InputError(f"A blend reads columns with no body, got --body {body}. Leave that out.")


def blends_columns(config: Config, kind: Kind) -> bool:
    """Return whether the model is a blend of views of columns, with no text among them."""
    return config.objective_type.reads_input and KINDS[kind].form == "vector"


def _pretrained_for(kind: Kind) -> str:
    body = KINDS[kind].transfer_body
    return f"Try {body}." if body else f"There is none for {kind}s, so leave that setting out."


def check_kind(body: str, reads: Sequence[Form], kind: Kind) -> None:
    if KINDS[kind].form not in reads:
        raise InputError(
            f"The body {body} reads {'s or '.join(reads)}s, but the data holds {kind}s. "
            f"Leave --body out, or use --body {KINDS[kind].default_body}."
        )


def choose_image_shape(
    settings: DataSettings,
    body: str,
    shapes: list[tuple[int, int, int]],
    min_side: int | None = None,
) -> tuple[int, int, int]:
    """Choose height, width and channels, from the settings and a sample of the images."""
    least = bodies.BUILT_IN[body].least_side if body in bodies.BUILT_IN else 1
    channels = settings.channels or max(shape[2] for shape in shapes)
    if settings.image_size:
        if min(settings.image_size) < least:
            raise InputError(
                f"{body} needs images of at least {least} pixels a side, got data.image_size "
                f"{list(settings.image_size)}."
            )
        return (*settings.image_size, channels)
    sizes = sorted({shape[:2] for shape in shapes})
    typical = sorted(max(shape[:2]) for shape in shapes)[len(shapes) // 2]
    if bodies.is_dinov2(body):
        side = min(typical, min_side or DINOV2_SIDE)
        return side, side, channels
    height, width = sizes[0] if len(sizes) == 1 else (typical, typical)
    scale = min(1, _LONGEST_SIDE[bodies.is_preset(body)] / max(height, width))
    return max(least, round(height * scale)), max(least, round(width * scale)), channels


class DataSummary(NamedTuple):
    """What the settings depend on: the kind of input, the training examples, and the classes."""

    kind: Kind
    examples: int
    classes: int
    image_shape: tuple[int, ...] | None = None


def resolve(config: Config, data: DataSummary) -> Resolved:
    """Fill in every setting that the user left open, and return the method's own type of them."""
    body, shape = choose_body(config, data.kind), data.image_shape
    defaults: dict[str, Any] = {
        "body": body,
        "data.image_size": shape and shape[:2],
        "data.channels": shape and shape[2],
        "model.min_side": _min_side(config, body) if shape else None,
        "model.frozen": config.is_frozen,
        "model.middle_layer": config.is_blend and KINDS[data.kind].form == "text",
    }
    defaults |= _BLEND_DEFAULTS if config.is_blend else _network_defaults(config, body, data)
    given = config.flat()
    resolved = typed(given | {key: value for key, value in defaults.items() if given[key] is None})
    if isinstance(resolved, NetworkConfig):
        _check_network(resolved, data)
    takes_augmentation = data.kind == "image" and (config.is_blend or not config.is_frozen)
    if resolved.augmentation.is_on and not takes_augmentation:
        raise InputError(
            "Augmentation needs images, and either the default model or a body that is not frozen. "
            "Set augmentation.rotation and augmentation.shift to 0, and augmentation.flip to false."
        )
    return resolved


_BLEND_DEFAULTS = {
    "model.dropout": 0,
    "model.l2": 0,
    "augmentation.rotation": 0,
    "augmentation.shift": 0,
    "augmentation.flip": False,
}


def _network_defaults(config: Config, body: str, data: DataSummary) -> dict[str, Any]:
    kind, examples, shape = data.kind, data.examples, data.image_shape
    recipe = _recipe(body, kind, config.is_frozen)
    batch_size = config.batch_size or max(2, min(recipe.batch_size, examples))
    per_epoch = math.ceil(examples / batch_size)
    enough = min(_MAX_EPOCHS, math.ceil(recipe.min_steps / per_epoch))
    epochs = config.epochs or max(recipe.epochs, enough)
    steps = total_steps(examples, epochs, batch_size, config.training.max_steps)
    pacing = config.curriculum
    shift = round(recipe.shift * min(shape[:2])) if shape and recipe.whole_pixels else recipe.shift
    return {
        "epochs": epochs,
        "batch_size": batch_size,
        "model.dropout": recipe.dropout,
        "model.l2": recipe.l2,
        "objective.teacher": KINDS[kind].frozen_body if config.objective.distillation else None,
        "difficulty.transfer_body": KINDS[kind].transfer_body,
        "curriculum.step_length": default_step_length(
            round(steps * (1 - pacing.delay)), pacing.start, pacing.growth
        ),
        "curriculum.mask_epochs": math.ceil(steps / per_epoch / 3),
        "training.optimizer": recipe.optimizer,
        "training.learning_rate": recipe.learning_rate,
        "training.schedule": recipe.schedule,
        "training.warmup": _warmup(config, recipe, steps),
        "training.step_decay": recipe.step_decay,
        "training.weight_decay": recipe.weight_decay,
        "augmentation.rotation": recipe.rotation,
        "augmentation.shift": shift,
        # Grey pictures are more often digits, documents or scans than photographs.
        "augmentation.flip": recipe.flip and shape is not None and shape[2] == 3,
    }


def _warmup(config: Config, recipe: Recipe, steps: int) -> float:
    """Give the curriculum paper's selection head a warm-up under SGD, however short the run.

    At the full rate, the first steps of the coverage penalty push g to 1 for every input, where it
    has no gradient left.
    """
    has_paper_head = config.objective.kind == "selective" and config.model.head == "paper"
    if has_paper_head and (config.training.optimizer or recipe.optimizer) == "sgd":
        return min(0.5, max(Recipe.warmup, _MIN_WARM_STEPS / steps))
    return recipe.warmup


def _min_side(config: Config, body: str) -> int:
    if bodies.is_dinov2(body):
        return DINOV2_SIDE // 2 if config.data.image_size else DINOV2_SIDE
    # ImageNet bodies shrink their input 32 times; frozen, they cannot adapt to a small one.
    return 128 if config.is_frozen else 64


def _recipe(body: str, kind: Kind, frozen: bool) -> Recipe:
    if frozen:
        return _FROZEN
    if bodies.is_dinov2(body):
        return _DINOV2
    if not bodies.is_preset(body):
        return _RECIPES.get(body, _CUSTOM)
    by_preset = {bodies.preset_of(name): recipe for name, recipe in _RECIPES.items()}
    return by_preset.get(bodies.preset_of(body)) or _FINE_TUNING[KINDS[kind].form]


def _check_network(config: NetworkConfig, data: DataSummary) -> None:
    kind, classes, teacher = data.kind, data.classes, config.bodies.get("teacher")
    if (transfer := config.difficulty.transfer_body) in bodies.BUILT_IN:
        raise InputError(
            f"difficulty.transfer_body must be pretrained, got {transfer}. {_pretrained_for(kind)}"
        )
    if teacher is not None and not bodies.is_preset(teacher):
        fix = (
            "" if KINDS[kind].transfer_body else f"There is none for {kind}s: use --method ranked."
        )
        raise InputError(
            f"Distilling needs a pretrained teacher, got {teacher}. "
            + (fix or f"Try objective.teacher={KINDS[kind].frozen_body}.")
        )
    if isinstance(config.objective, GamblersSettings) and (config.objective.reward or 0) > classes:
        raise InputError(
            f"objective.reward must be at most the number of classes, {classes}, "
            f"got {config.objective.reward:g}."
        )


def growths(start: float, growth: float) -> int:
    """Count how often a pacing grows before all the data is in play."""
    return math.floor(-math.log(start) / math.log(growth)) + 1


def default_step_length(steps: int, start: float = 0.04, growth: float = 1.9) -> int:
    """Return 100 steps, or fewer, so that all the data is in play after a fifth of the run."""
    return max(1, min(100, steps // (5 * growths(start, growth))))
