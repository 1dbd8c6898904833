"""Which file of a SavedModel is damaged, for one that has no checksums."""

from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from keras_selcurr import files
from keras_selcurr.runs.damage import reading


def check_saved_model(folder: Path, remedy: str) -> None:
    with reading(graph := folder / "saved_model.pb", remedy):
        if not saved_model_pb2.SavedModel.FromString(graph.read_bytes()).meta_graphs:
            raise EOFError
    with reading(about := folder / "assets.extra" / "selcurr.json", remedy):
        files.read_json(about)
    with reading(fingerprint := folder / "fingerprint.pb", remedy):
        if fingerprint.exists():  # TensorFlow writes none on Windows
            tf.saved_model.experimental.read_fingerprint(str(folder))
    with reading(folder / "variables" / "variables.index", remedy):
        variables = tf.train.load_checkpoint(str(folder / "variables" / "variables"))
    with reading(folder / "variables" / "variables.data-00000-of-00001", remedy):
        for name in variables.get_variable_to_shape_map():
            variables.get_tensor(name)
