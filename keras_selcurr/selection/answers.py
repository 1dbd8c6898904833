"""The outputs of a shipped model. The exports, the server and the tables all follow this file."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from keras_selcurr.arrays import Arrays, Tensor
from keras_selcurr.errors import check_rate
from keras_selcurr.selection.decisions import Decision
from keras_selcurr.selection.decisions.levels import LEVEL
from keras_selcurr.selection.decisions.sure_tags import UNSURE, UNSURE_TAG
from keras_selcurr.selection.ranking import FOREIGN
from keras_selcurr.selection.targets.classes import LABEL_INDEX
from keras_selcurr.selection.targets.tags import HAS_TAG

if TYPE_CHECKING:
    import pandas as pd

CHECK = "check"
# The column that names the columns for whose sake an answer is not accepted.
UNPROVEN = "unproven"


@dataclass(frozen=True)
class Answers:
    """A model's outputs, one row for each input.

    With tags, `label` joins them by |. A model that gives each sure tag also has `unsure`, the tags
    for a person to check. Where `label` need not be the likeliest class, it has a `probability`.
    With a tolerance, `label` is a number. In a hierarchy, it has a `level`, and may be a parent.
    With a share to check, `check` marks the answers that chance has picked for a person to check.
    An input so large that the model's arithmetic overflows is foreign, and has NaN probabilities.
    """

    label: np.ndarray = field(metadata={"dtype": "string"})
    probabilities: np.ndarray = field(metadata={"dtype": "float32", "per_class": True})
    confidence: np.ndarray = field(metadata={"dtype": "float32"})
    accept: np.ndarray = field(metadata={"dtype": "bool"})
    foreign: np.ndarray = field(metadata={"dtype": "bool"})
    unsure: InitVar[np.ndarray | None] = None
    probability: InitVar[np.ndarray | None] = None
    check: InitVar[np.ndarray | None] = None
    level: InitVar[np.ndarray | None] = None

    def __post_init__(self, *given: np.ndarray | None) -> None:
        optional = dict(zip((UNSURE, "probability", CHECK, LEVEL), given, strict=True))
        vars(self).update({name: own for name, own in optional.items() if own is not None})
        readable = np.isfinite(self.confidence) & np.isfinite(self.probabilities).all(axis=-1)
        if not readable.all():  # a model with no gate does not refuse those itself
            vars(self).update(refusing_unreadable(vars(self), readable, FOREIGN, np))

    def to_frame(self) -> "pd.DataFrame":
        """Return the columns `label`, its `probability`, `confidence`, `accept` and `foreign`.

        Answers to a pandas object have its index, so that `frame.join(...)` lines them up.
        """
        import pandas as pd  # slow to import

        columns = {name: getattr(self, name) for name in ONE_VALUE}
        frame = pd.DataFrame(columns, index=getattr(self, "_index", None))
        frame.insert(
            1, "probability", vars(self).get("probability", self.probabilities.max(axis=1))
        )
        for name in self._more:
            frame.insert(1, name, vars(self)[name])
        return frame.assign(check=vars(self)[CHECK]) if CHECK in vars(self) else frame

    @property
    def _more(self) -> list[str]:
        return [name for name in (UNSURE, LEVEL) if name in vars(self)]

    def sources(self, decision: Decision, classes: Sequence[str]) -> tuple[np.ndarray, ...]:
        """Return the answers as labels, with logits and a selector's scores that give them."""
        target = decision.target
        labels = target.parsed(self.label.tolist(), target.answer_names(classes))
        logits = target.logits_behind(self.probabilities, labels)
        return labels, logits, decision.selector_scores(logits, labels, self.confidence)

    def marked(self, share: float | None) -> "Answers":
        """Add `check`, if a share is given."""
        if share is None:
            return self
        return Answers(**vars(self) | {CHECK: check_marks(len(self.accept), share)})

    def cells(self, classes: list[str], top: int | None) -> Arrays:
        """Return the answers' cells under `table_columns`."""
        columns = dict(vars(self))
        labels, probabilities = self.ranked(classes, top) if top else np.empty((2, 0, 0))
        known = np.isfinite(probabilities)
        for rank in range(top or 0):
            ending = f"_{rank + 1}" if rank else ""
            for name, values in (("label", labels), ("probability", probabilities)):
                cells = np.where(known[:, rank], values[:, rank].astype(object), np.array(None))
                columns.setdefault(name + ending, cells)
        return {name: columns[name] for name in table_columns(top, self._more)}

    def ranked(self, classes: list[str], top: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each input's `top` likeliest classes, `label` first, and their probabilities.

        A `label` that is a parent stands before them all.
        """
        names = np.array(classes)
        # Two classes can round to one probability, and the label then still comes first.
        ranks = np.where(names == self.label[:, None], -np.inf, -self.probabilities)
        order = np.argsort(ranks, axis=1, kind="stable")[:, :top]
        labels, probabilities = names[order], np.take_along_axis(self.probabilities, order, axis=1)
        if (is_parent := labels[:, :1] != self.label[:, None]).any():
            firsts = self.label, vars(self)["probability"]
            labels, probabilities = (
                np.where(is_parent, np.column_stack([first, own[:, :-1]]), own)
                for first, own in zip(firsts, (labels, probabilities), strict=True)
            )
        return labels, probabilities

    def indexed_like(self, inputs: Any) -> "Answers":
        if not hasattr(inputs, "iloc"):
            return self
        answers = IndexedAnswers(**vars(self))
        answers._index = inputs.index
        return answers


class IndexedAnswers(Answers):
    """The index is in a slot, so that `vars` and `asdict` give the arrays alone."""

    __slots__ = ("_index",)
    _index: Any


class Output(NamedTuple):
    """One output of a model. It has one value an input or, if `per_class`, one for each class."""

    name: str
    dtype: str
    per_class: bool = False


OUTPUTS = [Output(each.name, **each.metadata) for each in dataclasses.fields(Answers)]
ONE_VALUE = tuple(output.name for output in OUTPUTS if not output.per_class)
# The columns of the server's log.
LOG_COLUMNS = ("time", "version", "request", "input", *ONE_VALUE)
# The outputs that hold strings, by those that stand for them in the formats that have none.
_AS_TEXT = {LABEL_INDEX: "label", HAS_TAG: "label", UNSURE_TAG: UNSURE}


def checked_share(share: float | None, option: str = "--check-share") -> float | None:
    return None if share is None else check_rate(share, option, one_allowed=True)


def check_marks(count: int, share: float) -> np.ndarray:
    """Toss a coin for each answer. It has no seed, so that no input can be tied to a mark."""
    return np.random.default_rng().random(count) < share


def outputs_of(decision: Decision) -> list[Output]:
    label, more = Output("label", decision.target.label_type), decision.more_outputs.items()
    return [label, *OUTPUTS[1:], *(Output(name, dtype) for name, dtype in more)]


def table_columns(top: int | None, more_outputs: Iterable[str] = ()) -> list[str]:
    """Return the columns that `predict` writes after `input`, with `--top` or without."""
    always = ["label", *more_outputs, "confidence", "accept"]
    if not top:
        return always
    ranks = (f"{name}_{k}" for k in range(2, top + 1) for name in ("label", "probability"))
    return [*always, "probability", *(name for name in ONE_VALUE if name not in always), *ranks]


def with_labels(outputs: Mapping[str, Tensor], look_up: Callable[[Tensor], Tensor]) -> Arrays:
    """Replace the index or the tags of each answer with the text that `look_up` gives."""
    texts = {text: look_up(outputs[name]) for name, text in _AS_TEXT.items() if name in outputs}
    return texts | {name: values for name, values in outputs.items() if name not in _AS_TEXT}


def refusing_unreadable(outputs: Arrays, readable: Tensor, confidence: float, xp: Any) -> Arrays:
    """Make the rows that are not `readable` foreign, with this confidence. `xp` gives `where`."""
    if UNSURE in outputs:  # sure tags count whatever `accept` says, so none is given
        outputs = outputs | {"label": xp.where(readable, outputs["label"], "")}
    if UNSURE_TAG in outputs:
        outputs = outputs | {HAS_TAG: outputs[HAS_TAG] & xp.expand_dims(readable, 1)}
    return outputs | {
        "confidence": xp.where(readable, outputs["confidence"], confidence),
        "accept": outputs["accept"] & readable,
        "foreign": outputs["foreign"] | ~readable,
    }
