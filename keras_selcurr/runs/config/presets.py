"""The tables of methods, each a named set of choices, and of their objectives."""

from dataclasses import dataclass
from typing import Any

MODEL, HUMAN = "model-confidence", "human-confidence"
# The kinds of difficulty that need a reference model.
BY_REFERENCE = ("mcd", "out-of-fold", MODEL)
# The curricula that let the data in by a pacing.
PACED = ("coverage", "easy-first")


def _method(
    objective: str, smoothing: str = "none", curriculum: str = "none", difficulty: str = "mcd"
) -> dict[str, Any]:
    # A preset sets every choice, so that it fully replaces another method in a config file.
    return {
        "objective.kind": objective,
        "objective.form": "paper",
        "smoothing.kind": smoothing,
        "curriculum.kind": curriculum,
        "difficulty.kind": difficulty,
    }


METHODS: dict[str, dict[str, Any]] = {
    "curriculum": _method("selective", curriculum="coverage"),
    "curriculum-transfer": _method("selective", curriculum="coverage", difficulty="transfer"),
    "curriculum-vanilla": _method("selective", curriculum="easy-first"),
    "selectivenet": _method("selective"),
    "selectivenet-original": _method("selective")
    | {"objective.form": "original", "model.head": "original", "selector": "head"},
    "plain": _method("cross-entropy"),
    "ls": _method("cross-entropy", "uniform"),
    "mcls": _method("cross-entropy", MODEL, difficulty=MODEL),
    "hcls": _method("cross-entropy", HUMAN),
    "mccl-mcls": _method("cross-entropy", MODEL, "mask", MODEL),
    "mccl-hcls": _method("cross-entropy", HUMAN, "mask", MODEL),
    "hccl-mcls": _method("cross-entropy", MODEL, "mask", HUMAN),
    "hccl-hcls": _method("cross-entropy", HUMAN, "mask", HUMAN),
    "gamblers": _method("gamblers"),
    "sat": _method("self-adaptive"),
    "solved": _method("solved"),
    "blend": _method("blend"),
    "ranked": _method("ranked"),
    "distilled": _method("ranked") | {"objective.distillation": 8},
}


_HEADS, _LOSSES = "keras_selcurr.models.heads", "keras_selcurr.training.objectives"


@dataclass(frozen=True)
class Traits:
    """What must be known of an objective without importing Keras.

    `objective` and `heads` name classes as `module:class`. Heads with no objective are solved and
    not trained. `has_head` means a selection head. `warmup` is the default of `objective.warmup`.
    Heads with `has_views` read the prepared input too, beside the body's features.
    """

    objective: str | None
    heads: str = f"{_HEADS}:Heads"
    has_head: bool = True
    takes_smoothing: bool = True
    can_be_taught: bool = False
    can_distil: bool = False
    aims_at_coverage: bool = False
    warmup: float | None = None
    has_views: bool = False

    @property
    def is_solved(self) -> bool:
        return self.objective is None

    @property
    def has_out_of_fold(self) -> bool:
        """Whether fitting gives out-of-fold predictions, so that no validation row has to tune."""
        return self.is_solved


OBJECTIVES = {
    "cross-entropy": Traits(f"{_LOSSES}.cross_entropy:CrossEntropy", has_head=False),
    "selective": Traits(
        f"{_LOSSES}.selective:Selective",
        f"{_HEADS}:SelectiveHeads",
        can_be_taught=True,
        aims_at_coverage=True,
    ),
    "ranked": Traits(
        f"{_LOSSES}.ranked:Ranked",
        f"{_HEADS}:RankedHeads",
        can_be_taught=True,
        aims_at_coverage=True,
        can_distil=True,
    ),
    "solved": Traits(None, f"{_HEADS}:KernelHeads", takes_smoothing=False),
    "blend": Traits(None, f"{_HEADS}:BlendHeads", takes_smoothing=False, has_views=True),
    "gamblers": Traits(
        f"{_LOSSES}.abstaining:Gamblers",
        f"{_HEADS}:AbstainingHeads",
        takes_smoothing=False,
        warmup=1 / 3,
    ),
    "self-adaptive": Traits(
        f"{_LOSSES}.abstaining:SelfAdaptive",
        f"{_HEADS}:AbstainingHeads",
        takes_smoothing=False,
        warmup=0.5,
    ),
}
