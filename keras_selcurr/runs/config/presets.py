"""The table of methods, each of which is a named set of choices."""

from typing import Any

MODEL = "model-confidence"
HUMAN = "human-confidence"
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
