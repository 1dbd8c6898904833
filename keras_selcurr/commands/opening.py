"""The selective model that a run stores. TensorFlow waits until its weights are needed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from keras_selcurr.config.bodies import is_custom
from keras_selcurr.config.resolved import Resolved
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError, out_of_memory
from keras_selcurr.inputs import input_of
from keras_selcurr.inputs.base import Input
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.outputs import Outputs

if TYPE_CHECKING:
    import keras

    from keras_selcurr.predictors.network import Network


@dataclass
class StoredNetwork:
    """`body` is the user's word that the run's `module:function` may be imported."""

    run: RunFolder
    body: str | None

    @property
    def classes(self) -> list[str]:
        return self.run.facts().classes

    def outputs(self, inputs: Any, stage: str) -> Iterable[Outputs]:
        return self.network.outputs(inputs, stage)

    @cached_property
    def network(self) -> "Network":
        run, config, reader = self.run, self.run.config(), input_of(self.run.facts())
        reader.check_supported()
        run.check_model()
        start_tensorflow()
        from keras_selcurr.predictors.network import Network

        classifier = self._classifier(config, reader)
        return Network(classifier, reader.restored(run, classifier.get_layer("body")), config)

    def _classifier(self, config: Resolved, reader: Input) -> "keras.Model":
        import keras

        from keras_selcurr.predictors.network import Network

        file = self.run.model_file
        try:
            if not is_custom(self.body):
                return keras.saving.load_model(file, compile=False, safe_mode=True)
            classifier = Network.untrained(config, reader).classifier
            classifier.load_weights(file)
            return classifier
        except Exception as error:
            if isinstance(error, InputError) or out_of_memory(error):
                raise
            cause = (str(error) or repr(error)).splitlines()[0][:200]
            trust = f" If you trust its code, add --body {config.body}." * is_custom(config.body)
            raise InputError(f"{file} cannot be loaded: {cause}{trust}") from error


def open_model(run: RunFolder, body: str | None) -> SelectiveModel:
    if body is not None and body != (own := run.config().body):
        raise InputError(f"The body of {run.path} is {own}, got --body {body}.")
    return SelectiveModel.restore(StoredNetwork(run, body), run.metrics(), run.gate())


def loaded(model: SelectiveModel) -> SelectiveModel:
    """With the network itself as its predictor, as an export needs."""
    stored = model.predictor
    return replace(model, predictor=stored.network) if isinstance(stored, StoredNetwork) else model
