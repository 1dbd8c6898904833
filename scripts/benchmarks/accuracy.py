"""Time to accuracy: the error of two finished runs on 32×32 images, and what their steps cost.

Usage: accuracy SLOW_RUN FAST_RUN    The steps are timed here in turns, whenever the runs were made.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from common import contestants
from common.rounds import race, show

from keras_selcurr.runs.config.resolved import NetworkConfig
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.ranking import Curve

ROUNDS = 7

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    runs = {path: RunFolder.finished(Path(path)) for path in sys.argv[1:]}
    timed = {
        path: {"body": r.config().body, "method": r.config().method} for path, r in runs.items()
    }
    seconds = race({path: partial(contestants.ours, timed[path], 768) for path in runs}, ROUNDS)
    for path, run in runs.items():
        config, test = run.config(), run.predictions("test")
        assert test is not None and isinstance(config, NetworkConfig)
        (risk,) = Curve.of(test.confidence, test.wrong).risk_at(np.array([0.8]))
        print(f"{config.body}, {config.epochs} epochs: {risk:.2%} test error at 80% coverage")
        seconds[path] *= run.history()[-1]["step"] * config.batch_size
        show("  seconds of training steps", seconds[path], 0)
    slow, fast = seconds.values()
    show("The second's share of the first's time", fast / slow, 3)
