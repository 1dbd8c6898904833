"""A trained classifier in inference: logits, and every selector's score."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from keras_selcurr import files
from keras_selcurr.config.bodies import is_custom
from keras_selcurr.data.examples import Examples
from keras_selcurr.errors import InputError, out_of_memory
from keras_selcurr.models.classifier import build_classifier
from keras_selcurr.runs.damage import CHECKSUMS, reading
from keras_selcurr.runs.facts import Facts
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.serving.encoder import Encoder, load_tokenizer, without_tf32
from keras_selcurr.stats import selectors
from keras_selcurr.stats.predictions import Predictions
from keras_selcurr.stats.tuning import Tuning

Tensor = Any

_PASSES, _DROP_RATE = 100, 0.5


@dataclass(frozen=True)
class Outputs:
    """Unscaled logits, and the scores that need more than those."""

    logits: np.ndarray
    scores: dict[str, np.ndarray]

    @property
    def are_finite(self) -> bool:
        return all(np.isfinite(values).all() for values in (self.logits, *self.scores.values()))


class Network:
    def __init__(
        self, classifier: keras.Model, facts: Facts, tokenizer: Any = None, flips: bool = False
    ) -> None:
        self.facts = facts
        self.encoder = Encoder(classifier.get_layer("body"), tokenizer, flips)
        heads = classifier.get_layer("heads")
        self.prediction = heads.get_layer("prediction")
        self.selection = None
        self.feature_scores: dict[str, Callable[[Tensor], Tensor]] = {
            "mc-dropout": self._mc_dropout
        }
        if "selective" in heads.output:
            self.selection = keras.Model(heads.input, heads.get_layer("selection").output)
            self.feature_scores["head"] = self._selection_logit
        elif self.prediction.units > len(facts.classes):
            self.feature_scores["head"] = self._against_abstaining

    @classmethod
    def of_run(cls, run: RunFolder, body: str | None = None) -> Self:
        """`body` is the user's word that the run's `module:function` may be imported."""
        config, facts = run.config(), run.facts()
        try:
            if is_custom(body):
                classifier = build_classifier(config, facts)
                classifier.load_weights(run.model_file)
            else:
                classifier = keras.saving.load_model(run.model_file, compile=False, safe_mode=True)
        except Exception as error:
            if isinstance(error, InputError) or out_of_memory(error):
                raise
            cause = (str(error) or repr(error)).splitlines()[0][:200]
            trust = f" If you trust its code, add --body {config.body}."
            raise InputError(
                f"{run.model_file} cannot be loaded: {cause}"
                + (trust if is_custom(config.body) else "")
            ) from error
        flips = config.inference.flips and bool(config.augmentation.flip)
        tokenizer = _stored_tokenizer(run, classifier) if facts.kind == "text" else None
        return cls(classifier, facts, tokenizer, flips)

    def logits(self, features: Tensor) -> Tensor:
        return self.prediction(features)[..., : len(self.facts.classes)]

    def _selection_logit(self, features: Tensor) -> Tensor:
        assert self.selection is not None
        return self.selection(features, training=False)[:, 0]

    def _against_abstaining(self, features: Tensor) -> Tensor:
        """The log-odds of 1 − p_abstain."""
        logits = self.prediction(features)
        return ops.logsumexp(logits[:, :-1], axis=-1) - logits[:, -1]

    def _mc_dropout(self, features: Tensor) -> Tensor:
        # The masks are fixed, so an input's score does not depend on the call or on its batch.
        # RandomState, unlike Generator, promises the same stream in every version of NumPy.
        kept = np.random.RandomState(0).random_sample((_PASSES, features.shape[-1])) >= _DROP_RATE
        masks = (kept / (1 - _DROP_RATE)).astype(np.float32)
        passes = ops.softmax(self.logits(features[:, None, :] * masks))
        return -ops.mean(ops.var(passes, axis=1), axis=-1)

    def outputs(self, examples: Examples, stage: str) -> Outputs:
        return self.outputs_of(self.encoder.batches(self.encoder.prepared(examples.inputs), stage))

    @without_tf32()
    def outputs_of(self, batches: Iterable[Tensor]) -> Outputs:
        """From batches of features."""
        functions = {"logits": self.logits, **self.feature_scores}
        parts: dict[str, list[np.ndarray]] = {name: [] for name in functions}
        for features in batches:
            for name, function in functions.items():
                parts[name].append(function(features).numpy())
        joined = {name: np.concatenate(values) for name, values in parts.items()}
        return Outputs(joined.pop("logits"), joined)

    def predictions(self, examples: Examples, outputs: Outputs, tuning: Tuning) -> Predictions:
        """Scored by the same float32 operations as in the export."""
        logits = ops.convert_to_tensor(outputs.logits) / tuning.temperature
        formulas = selectors.from_logits(tuning.pnorm_power, ops)
        scores = {name: score(logits).numpy() for name, score in formulas.items()} | outputs.scores
        rows = {f"score_{name}": values for name, values in scores.items()}
        rows |= {"examples": examples.names.astype(str), "hashes": examples.hashes}
        return Predictions.from_logits(
            self.facts.classes,
            examples.labels,
            logits.numpy(),
            temperature=tuning.temperature,
            rows=rows,
        )


def _stored_tokenizer(run: RunFolder, classifier: keras.Model) -> Any:
    with reading(settings := run.tokenizer / "tokenizer.json", run.retrain):
        files.read_json(settings)
    vocabulary = next(iter(sorted(run.tokenizer.glob("vocab*"))), run.tokenizer / "vocabulary.txt")
    with reading(vocabulary, run.retrain):
        tokenizer = load_tokenizer(run.config(), run.facts(), run.tokenizer)
        if not (run.tokenizer / CHECKSUMS).exists():
            # Half a vocabulary loads without an error. A body has at most a few rows to spare.
            inner = classifier.get_layer("body").layers
            rows = [getattr(layer, "vocabulary_size", None) or 0 for layer in inner]
            if tokenizer.pieces.vocabulary_size() < 0.9 * max(rows):
                raise EOFError
    return tokenizer
