"""The program that writes a run's quick form. Its arguments are the run and the form's folder."""

import sys
from dataclasses import replace
from pathlib import Path

from keras_selcurr import files
from keras_selcurr.arrays import Tensor
from keras_selcurr.deploy import ONNX, SAVED_MODEL, THRESHOLDS
from keras_selcurr.deploy.checking import check_runtimes, trial_inputs
from keras_selcurr.deploy.folder import read_about, seal_export
from keras_selcurr.deploy.quick import QuickRuntime, quick_folder
from keras_selcurr.deploy.runtimes import HEAD_ACCEPTS, LOGITS
from keras_selcurr.environment import own_process
from keras_selcurr.errors import InputError
from keras_selcurr.models.network import load_selective
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.predictor import HeadOutputs


def write(run: RunFolder, folder: Path) -> None:
    """Convert the run's model, and keep the result only if it answers as the SavedModel does."""
    model = replace(load_selective(run), rule=read_about(run.saved_model).rule)
    model.predictor.load()  # starts TensorFlow
    import tensorflow as tf

    from keras_selcurr.deploy import onnx, portable
    from keras_selcurr.deploy.saved_model_runtime import SavedModelRuntime

    def answer(outputs: HeadOutputs, thresholds: Tensor) -> dict[str, Tensor]:
        tempered = model.tempered(outputs)
        details = {LOGITS: tempered.logits}
        if head := model.usable_selectors(tempered).get("head"):
            details[HEAD_ACCEPTS] = head.score(model.target.for_selectors(tempered)) >= 0
        return model.answer(outputs, thresholds=thresholds) | details

    count = len(model.target.answer_names(model.predictor.classes))
    function = portable.traced(model, answer, tf.TensorSpec([count], tf.float32, THRESHOLDS))
    with files.atomic(folder) as partial:
        onnx.write_function(model, function, partial)
        runtimes = {ONNX: QuickRuntime(partial, run), SAVED_MODEL: SavedModelRuntime(run)}
        check_runtimes(model, runtimes, trial_inputs(run))
        seal_export(partial)
        if quick_folder(run).name != folder.name:
            raise InputError(f"{run.path} changed while it was being converted.")


if __name__ == "__main__":
    own_process()
    write(RunFolder.finished(Path(sys.argv[1])), Path(sys.argv[2]))
