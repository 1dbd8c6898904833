"""The two ways to fit a run's model: train a network by gradient steps, or fit a blend."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from keras_selcurr.arrays import Arrays, balancing_weights
from keras_selcurr.data.job import Job, NetworkJob, SplitInputs
from keras_selcurr.data.score_files import ExampleScores
from keras_selcurr.models.blend.fitting import Blend, fit_blend
from keras_selcurr.models.blend.numbers import fit_numbers
from keras_selcurr.models.blend.problem import Problem
from keras_selcurr.models.encoder import BodyEncoder, pretrained_encoder
from keras_selcurr.models.encodings import encoding_of
from keras_selcurr.models.network import Network
from keras_selcurr.progress import say
from keras_selcurr.runs.changes import Store
from keras_selcurr.runs.config.resolved import BlendConfig
from keras_selcurr.runs.folder import History
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.targets import Numbers, Tags
from keras_selcurr.training import workers
from keras_selcurr.training.confidence import vote_targets
from keras_selcurr.training.difficulty import Scorer
from keras_selcurr.training.fit import fit, new_network
from keras_selcurr.training.inputs import training_inputs
from keras_selcurr.training.tag_start import start_head
from keras_selcurr.training.unaided import unaided_outputs

OnEpoch = Callable[[History], None]


@dataclass(frozen=True)
class FitResult:
    """A fitted network, and what else its fit has left. `seconds` includes a frozen body's work.

    A frozen body leaves its `features`. A blend leaves predictions `out_of_fold` and the settings
    that those have `chosen`, and has no `history`. With guesses, `unaided` has the outputs of a
    blend without them.
    """

    network: Network
    scores: ExampleScores
    history: History
    seconds: float
    features: SplitInputs | None = None
    out_of_fold: Predictions | None = None
    chosen: dict[str, Any] | None = None
    unaided: Arrays | None = None

    @classmethod
    def of_blend(
        cls, job: Job, encoder: BodyEncoder, blend: Blend, features: SplitInputs, seconds: float
    ) -> "FitResult":
        """Put a blend of the job's training examples on the encoder's body."""
        train, facts = job.splits.train, job.facts
        network = Network.with_heads(job.config, encoder, blend.layers)
        out_of_fold = blend.predictions(facts.classes, train.names, facts.sampled)
        return cls(network, ExampleScores(), [], seconds, features, out_of_fold, blend.chosen)


class Fitter(ABC):
    """Fits the model of a job. Making one fetches any weights, so that mistakes show early."""

    # Whether the fitted network must be read back from its file, to equal what later commands get.
    needs_reload: ClassVar[bool]

    def __init__(self, job: Job) -> None:
        self.job = job
        self.encoding = encoding_of(job.facts).fetched(job.config, job.splits.train.inputs)

    @abstractmethod
    def fit(
        self, store: Store, checkpoint: Path | None = None, on_epoch: OnEpoch = lambda _: None
    ) -> FitResult:
        """Fit the model. `store` keeps the stages that a resumed run need not repeat."""

    @abstractmethod
    def assist(self, store: Store, checkpoint: Path) -> None:
        """Do the part of a worker that is not the chief."""

    def difficulty(self, store: Store) -> ExampleScores:
        """Score the training examples, with no more fitting than that takes."""
        return self.fit(store).scores


class NetworkFitter(Fitter):
    """Scores the examples' difficulty where the method needs it, and trains with `model.fit`."""

    job: NetworkJob
    needs_reload = True

    def __init__(self, job: NetworkJob) -> None:
        self._scorer = Scorer(job)
        super().__init__(job)
        self.network = new_network(job, self.encoding)

    def fit(
        self, store: Store, checkpoint: Path | None = None, on_epoch: OnEpoch = lambda _: None
    ) -> FitResult:
        job, network = self.job, self.network
        inputs = training_inputs(job, network.encoder)
        scores = workers.chiefs_scores(self._scorer.score(network, inputs, store))
        if isinstance(job.target, Tags) and not (checkpoint and checkpoint.exists()):
            start_head(job, network, inputs.train)
        learnt: list[ExampleScores] = []
        history = fit(job, network, inputs, scores, checkpoint, on_epoch, on_scores=learnt.append)
        if learnt and scores.difficulty is None:
            scores = replace(learnt[0], seconds=scores.seconds, features=scores.features)
        seconds = inputs.seconds + sum(row["seconds"] for row in history)
        features = inputs if job.config.model.frozen else None
        return FitResult(network, scores, history, seconds, features)

    def assist(self, store: Store, checkpoint: Path) -> None:
        self.fit(store, checkpoint)

    def difficulty(self, store: Store) -> ExampleScores:
        inputs = training_inputs(self.job, self.network.encoder)
        return self._scorer.score(self.network, inputs, store)


class BlendFitter(Fitter):
    """Runs the examples through a frozen body, and fits a blend on their features."""

    needs_reload = False  # the body is as it was loaded, and the blend's weights are only assigned

    def __init__(self, job: Job, config: BlendConfig) -> None:
        super().__init__(job)
        self._settings = config.objective
        self._encoder = pretrained_encoder(config, self.encoding)

    def fit(
        self, store: Store, checkpoint: Path | None = None, on_epoch: OnEpoch = lambda _: None
    ) -> FitResult:
        job, inputs = self.job, self._features()
        began = time.perf_counter() - inputs.seconds
        layout = self.encoding.layout(job.config, self._encoder.width)
        fit_views = fit_numbers if isinstance(job.target, Numbers) else fit_blend
        blend = fit_views(self._problem(inputs.train), layout, self._settings)
        if inputs.is_int8:
            blend.chosen["int8"] = True
        _announce(blend.chosen)
        result = FitResult.of_blend(job, self._encoder, blend, inputs, time.perf_counter() - began)
        if layout.guess and len(test := job.splits.test):
            tested = inputs.test
            tested = self._encoder.features(test.inputs, "Testing") if tested is None else tested
            held_out = {"validation": inputs.validation, "test": tested}
            say("Fitting the model once more without the guesses, to show what they add.")
            unaided = unaided_outputs(blend.problem, layout, self._settings, held_out)
            result = replace(result, unaided=unaided)
        if (confidence := blend.suspects.get("confidence")) is None:
            return result
        confidence = confidence[: len(job.splits.train)]
        return replace(result, scores=ExampleScores(1 - confidence, confidence))

    def assist(self, store: Store, checkpoint: Path) -> None:
        self._features()

    def _features(self) -> SplitInputs:
        return training_inputs(self.job, self._encoder, self.job.config.speed.precision == "auto")

    def _problem(self, features: np.ndarray) -> Problem:
        """Label the features. Any rows after the training split's are its augmented copies."""
        job, train, classes = self.job, self.job.splits.train, len(self.job.facts.classes)
        rows = np.arange(len(features)) % len(train)
        is_balanced = self._settings.class_weights == "balanced"
        votes = train.votes if self._settings.votes else None
        return Problem(
            features,
            train.labels[rows],
            classes,
            job.related(features)[rows],
            train.copies[rows],
            job.target,
            class_weights=balancing_weights(train.labels, classes) if is_balanced else None,
            votes=None if votes is None else vote_targets(votes, train.labels)[rows],
            parents=job.target.parents(job.facts.classes),
            seed=job.config.seed,
        )


def fitter_for(job: Job) -> Fitter:
    if isinstance(job.config, BlendConfig):
        return BlendFitter(job, job.config)
    return NetworkFitter(NetworkJob.of(job))


def _announce(chosen: dict[str, Any]) -> None:
    if chosen.get("int8"):
        say(
            "Speed: training examples were encoded in int8, and all others by the model as shipped."
        )
    if votes := [is_used for key, is_used in chosen.items() if key.endswith("_votes")]:
        say(
            "The model learns from the shares of votes, which beat the labels alone out of fold."
            if any(votes)
            else "The model learns from the labels alone, as the votes did not help out of fold."
        )
    if len(views := chosen["views"]) > 1:
        shares = (
            f"{name} {share:.0%}" if share else f"{name} dropped" for name, share in views.items()
        )
        say(f"Views: {', '.join(shares)}.")
