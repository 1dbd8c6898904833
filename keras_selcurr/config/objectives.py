"""The objectives that a config can name, and what must be known of each without Keras."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    """`place` is the objective's `module:class`. `warmup` is the default of `objective.warmup`."""

    place: str
    has_head: bool = True
    takes_smoothing: bool = True
    can_be_taught: bool = False
    can_distil: bool = False
    aims_at_coverage: bool = False
    is_solved: bool = False
    warmup: float | None = None


_OURS = "keras_selcurr.objectives"

OBJECTIVES = {
    "cross-entropy": Traits(f"{_OURS}.cross_entropy:CrossEntropy", has_head=False),
    "selective": Traits(f"{_OURS}.selective:Selective", can_be_taught=True, aims_at_coverage=True),
    "ranked": Traits(
        f"{_OURS}.ranked:Ranked", can_be_taught=True, aims_at_coverage=True, can_distil=True
    ),
    "solved": Traits(f"{_OURS}.solved:Solved", takes_smoothing=False, is_solved=True),
    "gamblers": Traits(f"{_OURS}.gamblers:Gamblers", takes_smoothing=False, warmup=1 / 3),
    "self-adaptive": Traits(
        f"{_OURS}.self_adaptive:SelfAdaptive", takes_smoothing=False, warmup=0.5
    ),
}
