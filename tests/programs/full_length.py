"""The full-length script for a few steps, where TensorFlow cannot be imported.

It stops after one epoch and goes on. Then its first run is repeated with no stop.
"""

import sys
from pathlib import Path


class NoTensorFlow:
    """Keras takes any entry in sys.modules, even None, as a sign that it is there."""

    def find_spec(self, name, *_):
        if name == "tensorflow":
            raise ModuleNotFoundError(name)


sys.meta_path.insert(0, NoTensorFlow())
sys.path[:0] = ["scripts/study", "."]

import full_length  # noqa: E402

archive, out = sys.argv[1], Path(sys.argv[2])
settings = ["epochs=2", "batch_size=8", "training.learning_rate=0.001", f"body={sys.argv[3]}"]
short = [f"--set={setting}" for setting in settings]
for minutes in ("0", "9"):
    full_length.main([archive, str(out), "--minutes", minutes, *short], standalone_mode=False)
full_length.METHODS = ("plain",)
full_length.main([archive, str(out / "again"), *short], standalone_mode=False)
