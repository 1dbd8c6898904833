"""The method, the body and its size, where the user has left them open."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import limits
from keras_selcurr.data.examples import Listing
from keras_selcurr.data.job import Job
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.vectors import moments
from keras_selcurr.environment import cores, may_have_gpu, start_tensorflow
from keras_selcurr.progress import say, warn
from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.cluster import cluster
from keras_selcurr.runs.config.load import validate
from keras_selcurr.runs.config.presets import METHODS
from keras_selcurr.runs.config.recipes import DINOV2_SIDE
from keras_selcurr.runs.config.resolved import Resolved
from keras_selcurr.runs.config.schema import TEXT, Config, flatten
from keras_selcurr.selection.selectors import AUTO

Settings = dict[str, Any]

# The sections that training by steps reads, and the few of their settings that a solved head does.
_TRAINED = ("training.", "curriculum.", "difficulty.", "smoothing.", "objective.", "model.")
_SOLVED = (
    "objective.class_weights",
    "objective.votes",
    "objective.width",
    "objective.ridge",
    "objective.landmarks",
    "model.frozen",
    "model.min_side",
    "model.max_tokens",
    "model.pieces",
    "model.text_tokens",
    "model.middle_layer",
)
# These ask for the curriculum paper's method, or for its head.
_OF_THE_PAPER = ("curriculum.", "difficulty.", "objective.kind", "objective.teaching", "model.head")
# Smaller pictures are icons, and small grey ones digits or scans: unlike what DINOv2 has seen.
_LEAST_SIDE, _LEAST_GREY_SIDE = 24, 33
_REDUCED_SIDE, _QUICK_SIDE, _QUICK_TOKENS = 168, 112, 32
# At full size, about half an hour's work for a core.
_PICTURES_A_CORE = 6000
# Narrower vectors are a table's columns, and so are those whose spreads differ this many times.
_LEAST_EMBEDDING, _LIKE_SPREADS = 128, 4
# A word or a mark is about so many tokens. The views read up to so many pieces and tokens.
_TOKENS_A_WORD, _PIECES, _BEST_PIECES, _WORD_TOKENS = 1.2, 4, 8, 2048
_SAMPLED_TEXTS, _LEAST_ENGLISH = 2000, 0.75


def is_open(config: Config) -> bool:
    traits = config.objective.traits
    return config.method == AUTO or traits.has_views or (traits.is_solved and not config.body)


def chosen(config: Config, listing: Listing, may_blend: bool = True) -> Config:
    """Fill in the method and the body. Whatever the user has set stays as it is.

    A run that a release began is resumed without `may_blend`, as that release would have chosen.
    """
    given = {
        k: v for k, v in flatten(config.model_dump(exclude_unset=True)).items() if v is not None
    }
    trained = _for_training(config, given)
    choices: Settings = {}
    if not config.body and config.model.pretrained and listing.kind in _CHOOSERS:
        choices = _CHOOSERS[listing.kind](config, listing, bool(trained))
    method = config.method
    if method == AUTO:
        method, frozen = _method(config, choices.get("body", config.body), trained)
        is_tuned = trained or False in (frozen, config.model.frozen)
        if may_blend and not is_tuned and _suits_views(config, listing):
            method, frozen = "blend", True
        if trained and "body" in choices:
            say(f"{trained[0]} is a setting of training by steps, so the method is {method}.")
        given |= {"method": method}
        choices = METHODS[method] | {"model.frozen": frozen} | choices
    if (choices | given).get("objective.kind") == "blend" and (texts := _sampled_texts(listing)):
        choices = _lengths(config, texts, "model.max_tokens" in given) | choices
    return validate(Config, choices | given)


def with_revisions(config: Resolved) -> Resolved:
    """Record the commit of each body that the run downloads. Those that were given stay."""
    from keras_selcurr.models.bodies.presets import at_commit

    used = dict.fromkeys(map(config.at_revision, config.pretrained_bodies.values()))
    commits = [body if body in config.revisions else at_commit(body) for body in used]
    return config.model_copy(update={"revisions": tuple(dict.fromkeys(filter(None, commits)))})


def advice(asked: Config, job: Job) -> str:
    """Name the flag for a quicker result and that for a better one, where there is such a flag."""
    config, kind, hints = job.config, job.facts.kind, []
    texts = reader_of(job.facts).texts(job.splits.train.inputs[:_SAMPLED_TEXTS])
    if asked.method == AUTO and not asked.body and config.body in bodies.PRETRAINED:
        is_long = len(texts) > 0 and _is_long(texts)
        if not config.model.frozen:
            hints.append("Quicker: --frozen.")
        elif config.effort != "quick" and (kind == "image" or is_long):
            hints.append("Quicker: --effort quick.")
        if config.effort != "best" and config.body != "minilm-multilingual":
            hints.append("Better, and slower: --effort best.")
    elif bodies.is_preset(config.body):
        if not config.model.frozen:
            hints.append("Quicker: --frozen.")
    elif kind == "image" and bodies.reads(config.body) == ("image",):
        if config.epochs > 1:
            hints.append(f"Quicker: --epochs {config.epochs // 2}.")
        is_photograph = _suits_dinov2([job.facts.image_shape or (0, 0, 0)])
        more = "--method solved" if not asked.body else "--body dinov2"
        hints.append(f"Better: {more if is_photograph else f'--epochs {2 * config.epochs}'}.")
    return " ".join(hints)


def _for_training(config: Config, given: Settings) -> list[str]:
    """List the given settings that ask for training by steps.

    Beside a named body, `epochs` and `batch_size` ask for that body to be trained.
    """
    if config.objective.traits.is_solved:
        return []
    keys = [key for key in given if key.startswith(_TRAINED) and key not in _SOLVED]
    keys += [key for key in ("epochs", "batch_size") if key in given and config.body]
    return [key for key in keys if (key, given[key]) != ("model.pretrained", True)]


def _method(config: Config, body: str | None, trained: list[str]) -> tuple[str, bool | None]:
    """Choose the method, and whether the body is frozen."""
    for_tags = "plain" if config.data.tags else None
    if not (body and bodies.needs_no_training(body)):
        is_ordered = any(key.startswith(_OF_THE_PAPER) for key in trained)
        return for_tags or ("curriculum" if is_ordered else "ranked"), None
    if trained:
        return for_tags or "curriculum", not (config.body or config.augmentation.is_on)
    if config.model.frozen is False:
        return "selectivenet" if config.selector == "head" else "plain", False
    return "solved", True


def _suits_views(config: Config, listing: Listing) -> bool:
    """Return whether the data is texts for a pretrained body, or a table's columns."""
    if listing.kind in ("text", "text-table"):
        return config.model.pretrained and (not config.body or bodies.is_preset(config.body))
    if config.body or listing.kind not in ("vector", "table"):
        return False
    if listing.kind == "table" or (width := listing.content.values.shape[1]) < _LEAST_EMBEDDING:
        return True
    sample = listing.content.values[:: 1 + len(listing.labels) // _SAMPLED_TEXTS]
    low, high = np.quantile(moments(sample, width)[1], [0.1, 0.9])
    return width <= limits.MIXED_COLUMNS and bool(high > _LIKE_SPREADS * low)


def _sampled_texts(listing: Listing) -> list[str]:
    rows = slice(None, None, max(1, len(listing.labels) // _SAMPLED_TEXTS))
    if listing.kind != "text-table":
        return list(map(str, listing.content[rows])) if listing.kind == "text" else []
    names = [name for name, kind in listing.columns.items() if kind == TEXT]
    cells = (listing.content.table.texts[name][rows] for name in names)
    return list(map(" ".join, zip(*cells, strict=True)))


def _lengths(config: Config, texts: list[str], is_given: bool) -> Settings:
    """Choose how much of a text the body and the words view read, unless the user has cut it."""
    if is_given:
        return {}
    counts = [len(re.findall(r"[a-zA-Z]+|\d+|\S", text[: 8 * _WORD_TOKENS])) for text in texts]
    usual, longest = _TOKENS_A_WORD * np.quantile(counts, [0.95, 0.99])
    length = config.model.max_tokens
    most = {"quick": 1, "normal": _PIECES, "best": _BEST_PIECES}[config.effort]
    tokens = min(_WORD_TOKENS, 2 ** math.ceil(math.log2(max(length, longest))))
    return {
        "model.pieces": min(most, max(1, math.ceil(usual / (length - 2)))),
        "model.text_tokens": tokens if tokens > length or config.effort == "quick" else None,
    }


def _for_images(config: Config, listing: Listing, trained: bool) -> Settings:
    from keras_selcurr.models.bodies.presets import why_unavailable

    shapes = listing.content.shapes()
    is_needed = config.model.frozen is not None or config.method != AUTO
    if not is_needed and config.effort != "best" and not _suits_dinov2(shapes):
        return {}
    body = "dinov2-base" if config.effort == "best" else "dinov2"
    if not is_needed and (cause := why_unavailable(config.at_revision(body))):
        body = "fast" if _suits_dinov2(shapes) else "small-cnn"
        warn(
            f"The pretrained body cannot be downloaded ({cause}), so {body} is trained from "
            "scratch. That is usually much less accurate: run again with a network connection."
        )
        return {"body": body}
    if config.data.image_size:
        return {"body": body}
    if config.effort == "quick":
        return {"body": body, "model.min_side": _QUICK_SIDE}
    is_many = config.effort == "normal" and len(listing.labels) > _pictures_in_time()
    return {"body": body, "model.min_side": _REDUCED_SIDE if is_many else DINOV2_SIDE}


def suits_pretrained(config: Config, pictures: Listing) -> bool:
    """Return whether a pretrained body knows the pictures better than their own pixels do."""
    return config.effort == "best" or _suits_dinov2(pictures.content.shapes())


def _suits_dinov2(shapes: list[tuple[int, int, int]]) -> bool:
    is_grey = all(shape[2] == 1 for shape in shapes)
    side = np.median([max(shape[:2]) for shape in shapes])
    return bool(side >= (_LEAST_GREY_SIDE if is_grey else _LEAST_SIDE))


def _pictures_in_time() -> float:
    """Return how many pictures this machine can encode at full size in good time.

    Workers must all choose alike, whatever their hardware.
    """
    if cluster().workers > 1:
        return np.inf
    if may_have_gpu():
        start_tensorflow()
        from keras_selcurr.models.placement import on_gpu

        if on_gpu():
            return np.inf
    return _PICTURES_A_CORE * cores()


def _for_texts(config: Config, listing: Listing, trained: bool) -> Settings:
    texts = _sampled_texts(listing)
    english = "minilm-l12" if config.effort == "best" else "minilm"
    choices: Settings = {"body": english if is_english(texts) else "minilm-multilingual"}
    return choices | ({"model.max_tokens": _QUICK_TOKENS} if config.effort == "quick" else {})


def is_english(texts: list[str]) -> bool:
    """Return whether most of the words are whole words of the English body's vocabulary."""
    from keras_selcurr.models.bodies.presets import loading, preset_file

    with loading("minilm") as preset:
        known = set(Path(preset_file(preset, "vocab.txt") or "").read_text("utf-8").split())
    words = [word for text in texts for word in re.findall(r"[^\W\d_]+", str(text)[:500].lower())]
    # It has single letters of other scripts too.
    return sum(word.isascii() and word in known for word in words) >= _LEAST_ENGLISH * len(words)


def _is_long(texts: Sequence[str]) -> bool:
    return bool(np.mean([len(text.split()) for text in texts]) > _QUICK_TOKENS)


def _for_vectors(config: Config, listing: Listing, trained: bool) -> Settings:
    is_wide = listing.kind == "vector" and listing.content.values.shape[1] >= _LEAST_EMBEDDING
    is_embedding = is_wide and not trained
    frozen = config.model.frozen
    suits = config.method != AUTO or (is_embedding if frozen is None else frozen)
    return {"body": "identity"} if suits else {}


_CHOOSERS = {
    "image": _for_images,
    "text": _for_texts,
    "text-table": _for_texts,
    "vector": _for_vectors,
    "table": _for_vectors,
}
