"""Training at batch 128 on 32×32 images, beside stock Keras and the matmul peak.

Usage: training [BODY]... [key=value]...    Each setting adds a contestant: ours, with it changed.
"""

import math
import sys
from functools import partial

from common import contestants
from common.rounds import Contestant, race, show

ROUNDS = 5
EXAMPLES = {"vgg16": 128}  # in a turn; the other bodies get 768


def operations(body: str) -> float:
    """Of an image: a multiplication and an addition, once forwards and twice backwards."""
    contestants.start_ours()
    job = contestants.image_job({"body": body}, 100)
    weighted = [
        layer for layer in contestants.untrained(job).body.layers if hasattr(layer, "kernel")
    ]
    return 6 * sum(math.prod((*w.kernel.shape, *w.output.shape[1:-1])) for w in weighted)


def main(arguments: list[str]) -> None:
    for body in [a for a in arguments if "=" not in a] or ["cnn", "vgg16"]:
        examples = EXAMPLES.get(body, 768)
        others: dict[str, Contestant] = {
            "stock Keras": partial(contestants.stock, body, False, examples),
            "stock Keras with oneDNN on": partial(contestants.stock, body, True, examples),
        }
        for setting in (a for a in arguments if "=" in a):
            key, _, value = setting.partition("=")
            changed = {"body": body, key: value}
            others[f"ours with {setting}"] = partial(contestants.ours, changed, examples)
        ours = partial(contestants.ours, {"body": body}, examples)
        seconds = race({"ours": ours, "matmul": contestants.matmul, **others}, ROUNDS)
        show(f"{body}: images a second", 1 / seconds["ours"], 0)
        for name in others:
            show(f"  times {name}", seconds[name] / seconds["ours"])
        show("  matmul peak, GFLOP/s", 1e-9 / seconds["matmul"], 0)
        show(
            "  % of the matmul limit",
            100 * operations(body) * seconds["matmul"] / seconds["ours"],
            0,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
