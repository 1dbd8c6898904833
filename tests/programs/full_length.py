"""The full-length script, where TensorFlow cannot be imported."""

import sys


class NoTensorFlow:
    """Keras takes any entry in sys.modules, even None, as a sign that it is there."""

    def find_spec(self, name, *_):
        if name == "tensorflow":
            raise ModuleNotFoundError(name)


sys.meta_path.insert(0, NoTensorFlow())
sys.path[:0] = ["scripts/study", "."]

import full_length  # noqa: E402

if __name__ == "__main__":
    full_length.main()
