"""A selective model for LiteRT, in its built-in operators alone."""

import re
from pathlib import Path

import tensorflow as tf

from keras_selcurr.deploy import LITERT, MODEL_FILES, portable
from keras_selcurr.models.network import Network
from keras_selcurr.models.speed.lowering import lowered
from keras_selcurr.selection.model import SelectiveModel


def write(model: SelectiveModel[Network], folder: Path, int8: bool = False) -> None:
    with portable.converting("LiteRT"), lowered(model.predictor.classifier, int8):
        answer, module = portable.traced(model, model.answer).get_concrete_function(), tf.Module()
        module.weights = list(answer.variables)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([answer], module)
        # Trees tell a gap by infinity, which the converter would clamp to the largest number.
        converter.canonicalizing_inf_as_min_max_float = False
        try:
            content = converter.convert()
        except Exception as error:  # its message is the whole graph
            if lacking := re.findall(r"^(?:TF Select|Custom) ops: (.+)", str(error), re.MULTILINE):
                raise NotImplementedError(
                    f"it has no form of the operations {', '.join(lacking)}"
                ) from error
            raise
        content = _in_int8(content) if int8 else content
    portable.write_beside(model, folder, LITERT, int8)
    (folder / MODEL_FILES[LITERT]).write_bytes(content)


def _in_int8(content: bytes) -> bytes:
    """Round the weights of a LiteRT model to bytes.

    The runtime scales each picture or token by itself, so no answer depends on its batch.
    """
    from ai_edge_quantizer import Quantizer

    quantizer = Quantizer(bytearray(content))
    for operation in ("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"):
        quantizer.add_dynamic_config(portable.ROUNDED, operation, 8)
    result = quantizer.quantize(enable_progress_bar=False, enable_progress_report=False)
    return bytes(result.quantized_model)
