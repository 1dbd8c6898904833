"""The full-length script for a few steps, where TensorFlow cannot be imported.

It stops after one epoch and goes on. Then `plain` is repeated with no stop.
"""

import math
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock


class NoTensorFlow:
    """Keras takes any entry in sys.modules, even None, as a sign that it is there."""

    def find_spec(self, name, *_):
        if name == "tensorflow":
            raise ModuleNotFoundError(name)


sys.meta_path.insert(0, NoTensorFlow())
sys.path[:0] = ["scripts/study", "."]

import full_length  # noqa: E402

if __name__ == "__main__":
    archive, out, *settings = sys.argv[1:]
    arguments = [archive, out, "--seed=0", *(f"--set={setting}" for setting in settings)]
    # Processes are slow to start, so only the second call has them.
    with mock.patch.object(full_length, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1)):
        full_length.main([*arguments, "--minutes=0"], standalone_mode=False)
    full_length.main(arguments, standalone_mode=False)
    data, fixed = full_length.read(Path(archive)), full_length.parse_assignments(settings)
    full_length.Study(*data, Path(out) / "again", math.inf, fixed).run("plain", 0)
