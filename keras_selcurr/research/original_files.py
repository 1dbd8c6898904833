"""The checkpoints (Keras 2.2, HDF5) and the results of the original SelectiveNet code.

Layer names count on from one model to the next, so layers are told apart by order and shape.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from keras_selcurr import files
from keras_selcurr.errors import InputError

if TYPE_CHECKING:
    import keras

Weights = list[np.ndarray]
_LAYERS = 33
_MAX_VALUES = 3 * 3 * 512 * 512
_SIDE_BY_FLATTENED_WIDTH = {512: 32, 2048: 64}
# In the file's order, which is by depth in the graph.
_HEADS = ("selection_hidden", "selection_norm", "prediction", "selection", "auxiliary")


@dataclass(frozen=True)
class OriginalCheckpoint:
    path: Path
    body: list[Weights]
    heads: dict[str, Weights]

    @property
    def side(self) -> int:
        return _SIDE_BY_FLATTENED_WIDTH[self.body[-2][0].shape[0]]

    @property
    def classes(self) -> int:
        return len(self.heads["auxiliary"][-1])

    @property
    def is_baseline(self) -> bool:
        """Training with α = 0 gives f and g no gradient, so their biases are still zero."""
        return not any(self.heads[name][-1].any() for name in ("prediction", "selection"))

    def load_into(self, classifier: "keras.Model", class_order: list[int]) -> None:
        """Set the weights, with the checkpoint's output `class_order[i]` as output i.

        A model with one head gets the auxiliary head's weights.
        """
        heads = classifier.get_layer("heads")
        named = (
            self.heads if "selective" in heads.output else {"prediction": self.heads["auxiliary"]}
        )
        body = [layer for layer in classifier.get_layer("body").layers if layer.weights]
        pairs = [
            *zip(body, self.body, strict=True),
            *((heads.get_layer(n), w) for n, w in named.items()),
        ]
        for layer, weights in pairs:
            if [tuple(w.shape) for w in layer.weights] != [w.shape for w in weights]:
                raise _other_architecture(self.path, f"one layer has shape {weights[0].shape}")
            by_class = layer.name in ("prediction", "auxiliary")
            layer.set_weights([w[..., class_order] for w in weights] if by_class else weights)


def read_original(path: Path) -> OriginalCheckpoint:
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise InputError(
            f"{path} is a pickle, which is never opened since it can run code. The original keeps "
            "only its training history there; give the .h5 beside it."
        )
    if not path.is_file():
        raise InputError(f"The checkpoint {path} does not exist.")
    try:
        with h5py.File(path, "r") as file:
            layers = _layers(path, file.get("model_weights", file))
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a whole HDF5 file; it may be truncated or still compressed ({error}). "
            "Copy or unpack it again."
        ) from error
    if not all(np.isfinite(array).all() for layer in layers for array in layer):
        raise InputError(f"{path} holds NaN or infinite weights: its training diverged.")
    body, heads = layers[: -len(_HEADS)], layers[-len(_HEADS) :]
    if body[-2][0].shape[0] not in _SIDE_BY_FLATTENED_WIDTH:
        raise _other_architecture(path, "its input is neither 32×32 nor 64×64")
    return OriginalCheckpoint(path, body, dict(zip(_HEADS, heads, strict=True)))


def _layers(path: Path, file: h5py.Group) -> list[Weights]:
    groups = [file[name] for name in file.attrs.get("layer_names", [])]
    layers = [
        [group[n] for n in names] for group in groups if len(names := group.attrs["weight_names"])
    ]
    if len(layers) != _LAYERS:
        raise _other_architecture(
            path, f"it lists {len(layers)} layers with weights, not {_LAYERS}"
        )
    for array in (array for layer in layers for array in layer):
        # HDF5 can point at other files, and can declare more values than it stores.
        elsewhere = array.external or array.is_virtual or array.file != file.file
        if elsewhere or not array.ndim or array.size > _MAX_VALUES:
            raise _other_architecture(path, f"{array.name} is none of its weights")
    return [[np.asarray(array, np.float32) for array in layer] for layer in layers]


def _other_architecture(path: Path, detail: str) -> InputError:
    return InputError(
        f"{path} has another architecture than the original's VGG-16 SelectiveNet: {detail}. Give "
        "a file from that code's checkpoints/ folder."
    )


@dataclass(frozen=True)
class OriginalResult:
    target_coverage: float
    coverage: float
    selective_risk: float
    mc_dropout_risk: float | None


def read_original_results(path: Path) -> list[OriginalResult]:
    """Read a `results/NAME.json` of the original code.

    Its `lambda` is the target coverage, and its `baseline_risk` is really MC-dropout's.
    """
    stored = files.read_json(path)
    try:
        results = [
            OriginalResult(
                _rate(entry["lambda"]),
                _rate(reached),
                _rate(entry["selective_risk"]),
                _rate(entry["baseline_risk"]) if "baseline_risk" in entry else None,
            )
            for reached, entry in stored.items()
        ]
    except (AttributeError, KeyError, TypeError, ValueError):
        results = []
    if not results:
        raise InputError(
            f"{path} is no results file of the original code, which looks like "
            '{"0.8123": {"lambda": 0.8, "selective_risk": 0.0101}}. For a run, give its folder.'
        )
    return results


def _rate(value: str | float) -> float:
    if not 0 <= float(value) <= 1:
        raise ValueError(value)
    return float(value)
