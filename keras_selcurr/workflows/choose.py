"""The method, the body and its size, where the user has left them open."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_selcurr import limits
from keras_selcurr.data.examples import Listing
from keras_selcurr.data.job import Job
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.vectors import MIN_EMBEDDING
from keras_selcurr.data.vectors import moments
from keras_selcurr.environment import cores, may_have_gpu, start_tensorflow
from keras_selcurr.errors import InputError
from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.cluster import cluster
from keras_selcurr.runs.config.load import validate
from keras_selcurr.runs.config.presets import METHODS
from keras_selcurr.runs.config.recipes import DINOV2_SIDE
from keras_selcurr.runs.config.resolved import NetworkConfig, Resolved
from keras_selcurr.runs.config.schema import TEXT, Config
from keras_selcurr.runs.config.unread import Settings, check_read
from keras_selcurr.selection.selectors import AUTO

# Smaller pictures are icons, and small grey ones digits or scans: unlike what DINOv2 has seen.
_MIN_SIDE = 24
_MIN_GREY_SIDE = 33
# At full size, this is about half an hour's work for a core. More pictures get a smaller side.
_PICTURES_PER_CORE = 6000
_REDUCED_SIDE = 168
_QUICK_SIDE = 112
_QUICK_TOKENS = 32
# Vectors whose spreads differ by this factor are a table's columns, and no embedding.
_LIKE_SPREADS = 4
_TOKENS_PER_WORD = 1.2  # measured on English text
_MAX_PIECES = {"quick": 1, "normal": 4, "best": 8}
_MAX_WORDS_VIEW_TOKENS = 2048
_SAMPLED_TEXTS = 2000
# The English vocabulary has 50 to 95% of the longer words in English texts, with names of dishes
# at the low end, and up to 20% of those in twenty other languages.
_LONG_WORD = 4
_MIN_KNOWN_SHARE = 0.4
_SENTENCE_WORDS = 4
_MAX_FOREIGN_SHARE = 0.2


def is_open(config: Config) -> bool:
    """Return whether the data has to be seen before the method or the body is settled."""
    reads_input = config.objective_type.reads_input
    return config.method == AUTO or reads_input or (config.is_blend and not config.body)


def chosen(config: Config, listing: Listing) -> Config:
    """Fill in the method and the body. Whatever the user has set stays as it is."""
    given, choices = config.given(), Settings()
    if not config.body and listing.kind in _CHOOSERS:
        choices = _CHOOSERS[listing.kind](config, listing)
    if config.method == AUTO:
        if kind := given.get("objective.kind"):
            method = next(name for name, own in METHODS.items() if own["objective.kind"] == kind)
            raise InputError(
                f"objective.kind is the choice of a method, got {kind} with none named. Use "
                f"--method {'selectivenet' if kind == 'selective' else method}."
            )
        given["method"] = _method(config, choices.get("body", config.body), listing)
        choices = METHODS[given["method"]] | choices
        check_read(choices | given, (key for key in given if key != "effort"))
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
        elif asked.effort != "quick" and (kind == "image" or is_long):
            hints.append("Quicker: --effort quick.")
        if asked.effort != "best" and config.body != "minilm-multilingual":
            hints.append("Better, and slower: --effort best.")
    elif bodies.is_preset(config.body):
        if not config.model.frozen:
            hints.append("Quicker: --frozen.")
    elif kind == "image" and bodies.reads(config.body) == ("image",):
        assert isinstance(config, NetworkConfig)
        if config.epochs > 1:
            hints.append(f"Quicker: --epochs {config.epochs // 2}.")
        is_photograph = _suits_dinov2([job.facts.image_shape or (0, 0, 0)])
        more = "--method solved" if not asked.body else "--body dinov2"
        hints.append(f"Better: {more if is_photograph else f'--epochs {2 * config.epochs}'}.")
    return " ".join(hints)


def _method(config: Config, body: str | None, listing: Listing) -> str:
    """Choose the method by the data and the body, and by whether that is to be fine-tuned."""
    is_ready = body and bodies.needs_no_training(body)
    if config.model.frozen is not False:
        if _suits_views(config, listing):
            return "blend"
        if is_ready:
            return "solved"
    return "plain" if is_ready or config.target.network_losses else "ranked"


def _suits_views(config: Config, listing: Listing) -> bool:
    """Return whether the data is texts for a pretrained body, or a table's columns."""
    if listing.kind in ("text", "text-table"):
        return not config.body or bodies.is_preset(config.body)
    if config.body or listing.kind not in ("vector", "table"):
        return False
    if listing.kind == "table" or (width := listing.content.values.shape[1]) < MIN_EMBEDDING:
        return True
    sample = listing.content.values[:: 1 + len(listing.labels) // _SAMPLED_TEXTS]
    low, high = np.quantile(moments(sample, width)[1], [0.1, 0.9])
    return width <= limits.MIXED_COLUMNS and bool(high > _LIKE_SPREADS * low)


def _sampled_texts(listing: Listing) -> list[str]:
    rows = slice(None, None, max(1, len(listing.labels) // _SAMPLED_TEXTS))
    if listing.kind != "text-table":
        return list(map(str, listing.content[rows])) if listing.kind == "text" else []
    texts = [column.kind == TEXT for column in listing.columns]
    return list(map(" ".join, listing.content[rows][:, texts]))


def _lengths(config: Config, texts: list[str], is_given: bool) -> Settings:
    """Choose how much of a text the body and the words view read, unless the user has cut it."""
    if is_given:
        return {}
    counts = [
        len(re.findall(r"[a-zA-Z]+|\d+|\S", text[: 8 * _MAX_WORDS_VIEW_TOKENS])) for text in texts
    ]
    usual, longest = _TOKENS_PER_WORD * np.quantile(counts, [0.95, 0.99])
    length = config.model.max_tokens
    most = _MAX_PIECES[config.effort]
    tokens = min(_MAX_WORDS_VIEW_TOKENS, 2 ** math.ceil(math.log2(max(length, longest))))
    return {
        "model.pieces": min(most, max(1, math.ceil(usual / (length - 2)))),
        "model.text_tokens": tokens if tokens > length or config.effort == "quick" else None,
    }


def _for_images(config: Config, listing: Listing) -> Settings:
    from keras_selcurr.models.bodies.presets import why_unavailable

    shapes = listing.content.shapes()
    is_needed = config.model.frozen is not None or config.method != AUTO
    if not is_needed and config.effort != "best" and not _suits_dinov2(shapes):
        return {}
    body = "dinov2-base" if config.effort == "best" else "dinov2"
    if not is_needed and (cause := why_unavailable(config.at_revision(body))):
        raise InputError(
            f"The pretrained body {body} cannot be downloaded ({cause}). Run this again when the "
            "hub can be reached, or add --body fast to train from scratch, which is usually much "
            "less accurate."
        )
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
    return bool(side >= (_MIN_GREY_SIDE if is_grey else _MIN_SIDE))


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
    return _PICTURES_PER_CORE * cores()


def _for_texts(config: Config, listing: Listing) -> Settings:
    texts = _sampled_texts(listing)
    english = "minilm-l12" if config.effort == "best" else "minilm"
    choices: Settings = {"body": english if is_english(texts) else "minilm-multilingual"}
    return choices | ({"model.max_tokens": _QUICK_TOKENS} if config.effort == "quick" else {})


def is_english(texts: list[str]) -> bool:
    """Return whether the English body knows enough of the words, and few sentences are foreign."""
    from keras_selcurr.models.bodies.presets import loading, preset_file

    with loading("minilm") as preset:
        known = set(Path(preset_file(preset, "vocab.txt") or "").read_text("utf-8").split())
    counts = np.zeros((len(texts), 2))
    for own, text in zip(counts, texts, strict=True):
        words = re.findall(r"[^\W\d_]+", str(text)[:500].lower())
        # The vocabulary has the short words of many languages, and letters of other scripts.
        words = [word for word in words if len(word) >= _LONG_WORD or not word.isascii()]
        own[:] = len(words), sum(word.isascii() and word in known for word in words)
    sizes, hits = counts.T
    foreign = sizes[(sizes >= _SENTENCE_WORDS) & (hits < _MIN_KNOWN_SHARE * sizes)].sum()
    return bool(
        hits.sum() >= _MIN_KNOWN_SHARE * sizes.sum() and foreign <= _MAX_FOREIGN_SHARE * sizes.sum()
    )


def _is_long(texts: Sequence[str]) -> bool:
    return bool(np.mean([len(text.split()) for text in texts]) > _QUICK_TOKENS)


def _for_vectors(config: Config, listing: Listing) -> Settings:
    is_embedding = listing.kind == "vector" and listing.content.values.shape[1] >= MIN_EMBEDDING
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
