"""The ways to fit a run's network, by gradient steps or by solving, and the work of each."""

import contextlib
import functools
import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from keras_selcurr import files, forecast
from keras_selcurr.arrays import balancing_weights
from keras_selcurr.data.cache import cache_folder
from keras_selcurr.data.job import Job, SplitInputs
from keras_selcurr.data.score_files import ExampleScores
from keras_selcurr.environment import cores
from keras_selcurr.errors import InputError
from keras_selcurr.forecast import Forecast
from keras_selcurr.models.encodings import encoding_of
from keras_selcurr.models.heads import BlendHeads, assign_solved
from keras_selcurr.models.network import Network
from keras_selcurr.models.solving.heads import Solved, SolvedHead
from keras_selcurr.models.solving.ridge import FOLDS, Problem
from keras_selcurr.models.solving.selection_head import Schedule
from keras_selcurr.models.solving.solution import (
    SEARCHED,
    VERSION,
    Solution,
    linear_approximation,
    solve,
)
from keras_selcurr.models.views.blend import FeatureParts, fit_blend
from keras_selcurr.models.views.trees import plan_trees
from keras_selcurr.progress import say
from keras_selcurr.runs.changes import Store
from keras_selcurr.runs.config.presets import BY_REFERENCE, MODEL
from keras_selcurr.runs.folder import History
from keras_selcurr.selection.gate import gate_examples
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.training import workers
from keras_selcurr.training.confidence import vote_targets
from keras_selcurr.training.difficulty import Scorer, reference_job
from keras_selcurr.training.fit import fit, new_network
from keras_selcurr.training.inputs import training_inputs
from keras_selcurr.training.monitor import STEP_PASSES
from keras_selcurr.training.tag_start import start_head

# Seconds of Python, on a machine that takes `_PYTHON_PROBE` for the probe below.
_PYTHON_PROBE = 0.01
_FINISH, _FINISH_A_WEIGHT, _FINISH_A_BYTE = 2.0, 0.012, 8e-9
_FIT, _FIT_A_WEIGHT, _HEAD_STEP, _EXAMPLE = 2.0, 0.02, 0.003, 1e-4
# Boosting stops early, after about this share of its rounds.
_USUAL_TREES, _WORDS_A_SCORE = 0.5, 3e-6
_SEARCH_TRIALS, _DROPOUT_PASSES = 10, 100
_IN_INT8 = "Speed: training examples were encoded in int8, and all others by the model as shipped."
_FROM_VOTES = "The head learns from the shares of votes, which beat the labels alone out of fold."
_FROM_LABELS = "The head learns from the labels alone, as the votes did not help out of fold."
OnEpoch = Callable[[History], None]


@dataclass(frozen=True)
class FitResult:
    """What a fit leaves beside the network's weights. `seconds` includes a frozen body's work.

    A frozen body leaves its `features`. A solved head leaves predictions `out_of_fold`, and the
    settings that those have `chosen`.
    """

    scores: ExampleScores
    history: History
    seconds: float
    features: SplitInputs | None = None
    out_of_fold: Predictions | None = None
    chosen: dict[str, Any] | None = None


class Work(NamedTuple):
    """Examples through the body, seconds of Python, and floating-point operations in NumPy."""

    passes: float
    python_seconds: float = 0
    operations: float = 0
    solving_operations: float = 0


class Fitter(ABC):
    """Fits the network of a job. Making one fetches any weights, so that mistakes show early."""

    # Whether the fitted network must be read back from its file, to equal what later commands get.
    needs_reload: ClassVar[bool] = True

    def __init__(self, job: Job) -> None:
        encoding = encoding_of(job.facts).fetched(job.config, job.splits.train.inputs)
        self.job, self.network = job, new_network(job, encoding)

    @abstractmethod
    def fit(
        self, store: Store, checkpoint: Path | None = None, on_epoch: OnEpoch = lambda _: None
    ) -> FitResult:
        """Fit the `network`."""

    def assist(self, store: Store, checkpoint: Path) -> None:
        """Do the part of a worker that is not the chief."""
        self.fit(store, checkpoint)

    def difficulty(self, store: Store) -> ExampleScores:
        """Score the training examples, with no more fitting than that takes."""
        return self.fit(store).scores

    @abstractmethod
    def work(self, train: int, held_out: int) -> Work:
        """Estimate the work of fitting on so many rows, and of predicting the held-out ones."""

    def forecast(self, began: float, advice: str) -> Forecast:
        network, sizes = self.network, self.job.facts.examples
        train = self.job.config.solved_rows(sizes["train"])
        work = self.work(train, held_out := sizes["validation"] + sizes["test"])
        python = work.python_seconds + _FINISH + _FINISH_A_WEIGHT * len(network.body.weights)
        python += _EXAMPLE * (train + held_out)
        python += _FINISH_A_BYTE * 4 * network.classifier.count_params()
        dropout = 2.0 * held_out * _DROPOUT_PASSES * network.encoder.width
        operations, flops = work.operations + dropout * (len(network.classes) + 30), _flops()
        seconds = python * _python_slowness() + operations / flops
        return Forecast(began, work.passes, seconds, advice, work.solving_operations / flops)


class StepFitter(Fitter):
    """Scores the examples' difficulty where the method needs it, and trains with `model.fit`."""

    def __init__(self, job: Job) -> None:
        self._scorer = Scorer(job)
        super().__init__(job)

    def fit(
        self, store: Store, checkpoint: Path | None = None, on_epoch: OnEpoch = lambda _: None
    ) -> FitResult:
        job, network, is_frozen = self.job, self.network, self.job.config.model.frozen
        inputs = training_inputs(job, network.encoder)
        if is_frozen:
            forecast.announce()  # if the body had too little to do for that
        scores = workers.chiefs_scores(self._scorer.score(network, inputs, store))
        if job.task.has_tags and not (checkpoint and checkpoint.exists()):
            start_head(job, network, inputs.train)
        learnt: list[ExampleScores] = []
        history = fit(job, network, inputs, scores, checkpoint, on_epoch, on_scores=learnt.append)
        if learnt and scores.difficulty is None:
            scores = replace(learnt[0], seconds=scores.seconds, features=scores.features)
        seconds = inputs.seconds + sum(row["seconds"] for row in history)
        return FitResult(scores, history, seconds, inputs if is_frozen else None)

    def difficulty(self, store: Store) -> ExampleScores:
        inputs = training_inputs(self.job, self.network.encoder)
        return self._scorer.score(self.network, inputs, store)

    def work(self, train: int, held_out: int) -> Work:
        job, config, sizes = self.job, self.job.config, self.job.facts.examples
        references = int(config.scored_by in BY_REFERENCE or config.smoothing.kind == MODEL)
        steps = job.steps + references * reference_job(job).steps
        validated = sizes["validation"] * job.steps * config.batch_size / sizes["train"]
        python = (1 + references) * _FIT
        if config.model.frozen:
            python += _HEAD_STEP * (steps + validated / config.batch_size / STEP_PASSES)
            return Work((train + held_out) * self.network.encoder.is_cached, python)
        passes = STEP_PASSES * steps * config.batch_size + validated + held_out
        passes += references * sizes["train"]
        if config.gate.share:
            passes += gate_examples(sizes["train"], len(job.facts.classes))
        python += (1 + 2 * references) * _FIT_A_WEIGHT * len(self.network.body.weights)
        return Work(passes, python)


class SolvingFitter(Fitter):
    """Solves the heads on a frozen body's features. The history is that of the selection head."""

    needs_reload = False  # the body is as it was loaded, and the heads' weights are only assigned

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._cached_seconds, self._from_votes = 0.0, list[bool]()

    def fit(
        self, store: Store, checkpoint: Path | None = None, on_epoch: OnEpoch = lambda _: None
    ) -> FitResult:
        job, train = self.job, self.job.splits.train
        inputs = training_inputs(job, self.network.encoder)
        began, problem = time.perf_counter() - inputs.seconds, _problem(job, inputs.train)
        solution, dense = self._solved(problem)
        chosen = solution.chosen
        if inputs.is_int8:
            chosen["int8"] = True
            say(_IN_INT8)
        if self._from_votes:
            chosen["votes"] = self._from_votes[0]
            say(_FROM_VOTES if chosen["votes"] else _FROM_LABELS)
        head, history = self._descended(solution, problem.truth, inputs.validation)
        h = linear_approximation(dense, solution.kept, solution.logits)
        assign_solved(self.network.heads, head, h)

        # Extra examples are biased, and augmented copies follow them.
        first = job.facts.sampled if (solution.kept < job.facts.sampled).any() else len(train)
        out_of_fold = head.out_of_fold(job.facts.classes, job.task, first)
        confidence = solution.confidence[: len(train)]
        return FitResult(
            ExampleScores() if problem.has_tags else ExampleScores(1 - confidence, confidence),
            history,
            time.perf_counter() - began + self._cached_seconds,
            inputs,
            replace(out_of_fold, names=train.names[out_of_fold.training_rows].astype(str)),
            chosen,
        )

    def assist(self, store: Store, checkpoint: Path) -> None:
        training_inputs(self.job, self.network.encoder)

    def work(self, train: int, held_out: int) -> Work:
        encoder, centres = self.network.encoder, self.job.config.objective.centres(train)
        solving = _solving_operations(train, centres, encoder.width + len(self.network.classes))
        predicting = 4.0 * held_out * centres * encoder.width
        return Work((train + held_out) * encoder.is_cached, 0, predicting, solving)

    def _solved(self, problem: Problem) -> tuple[Solved, np.ndarray]:
        """Return the fitted model, and the features that h reads."""
        return self._solution(problem), problem.features

    def _solution(self, problem: Problem) -> Solution:
        """Solve the problem, or read its solution from beside the cached features."""
        job, solution = self.job, None
        if not np.isfinite(problem.features.sum(dtype=float)):
            raise InputError(f"The body {job.config.body} gives features that are NaN or infinite.")
        file = _cache_file(job, problem) if self.network.encoder.is_cached else None
        with contextlib.suppress(InputError):  # absent or damaged
            solution = Solution.of(files.read_arrays(file), problem) if file else None
        forecast.announce(solved=solution is not None)  # if the body had too little to do for that
        if solution is None:
            solution = solve(problem, job.config.objective, job.config.seed)
            if file:
                with contextlib.suppress(InputError, OSError):  # the feature cache has warned
                    files.write_arrays(file, solution.arrays())
        else:
            self._cached_seconds += solution.seconds
        if problem.shares is not None and not problem.has_tags:
            self._from_votes.append(solution.from_votes)
        return solution

    def _descended(
        self, solution: Solved, labels: np.ndarray, validation: np.ndarray
    ) -> tuple[SolvedHead, History]:
        """Fit the selection head by steps, so that the run has a history of its epochs."""
        config, task, history = self.job.config, self.job.task, History()
        logits, signals = solution.predict(validation)
        validation_right = ~task.wrong(task.answers(logits), self.job.splits.validation.labels)
        right = ~task.wrong(solution.answers, labels[solution.signalled])
        steps = config.steps(len(right))
        schedule = Schedule(config.batch_size, config.training.learning_rate, steps)
        problem, began = solution.selection_problem(labels, task), time.perf_counter()
        for g, step in problem.descend(schedule, np.random.default_rng(config.seed)):
            seconds, checked = time.perf_counter() - began, _figures(g(signals), validation_right)
            history.append(
                {"epoch": len(history) + 1, "step": step}
                | _figures(g.held_out, right)
                | {"in_play": 1.0}
                | {f"val_{name}": value for name, value in checked.items()}
                | {"examples_per_second": len(right) / seconds, "seconds": seconds}
            )
            began = time.perf_counter()
        return SolvedHead(solution, g, labels), history


class BlendFitter(SolvingFitter):
    """Fits the views of a blend, and then builds the heads that hold them."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        encoder, encoding = self.network.encoder, self.network.encoding
        if job.config.objective.traits.has_views:
            text, tokens = encoder.text_part, job.config.model.tokens
            self._parts = FeatureParts(
                text.width if text else 0,
                encoding.space,
                encoding.cell_count,
                tokens if text else 0,
            )
        else:
            self._parts = FeatureParts(encoder.width, None, 0, 0)

    def work(self, train: int, held_out: int) -> Work:
        parts, classes, seconds = self._parts, len(self.network.classes), 0.0
        centres = self.job.config.objective.centres(train)
        widths = filter(None, (parts.body, parts.dense - parts.body))
        solving = sum(_solving_operations(train, centres, width + classes) for width in widths)
        if parts.space:
            seconds += (
                _USUAL_TREES * plan_trees(train, parts.space, classes).seconds / cores() ** 0.5
            )
        if parts.tokens:
            seconds += _WORDS_A_SCORE * train * (classes + 10)
        passes = (train + held_out) * self.network.encoder.is_cached
        return Work(passes, seconds, 4.0 * held_out * centres * parts.dense, solving)

    def _solved(self, problem: Problem) -> tuple[Solved, np.ndarray]:
        config, network = self.job.config, self.network
        if not self._parts.body:
            forecast.announce()  # the trees come before any head is solved
        fitted = fit_blend(problem, self._parts, self._solution, config.seed)
        heads = BlendHeads(config.objective, problem.classes, fitted=fitted)
        self.network = Network.untrained(config, network.encoding, network.body, heads)
        self.network.encoder = network.encoder  # which has traced the body
        if config.objective.traits.has_views:
            shares = (f"{name} {share:.0%}" for name, share in fitted.weights.items())
            say(f"Views: {', '.join(shares)}.")
        return fitted, problem.features[:, : self._parts.dense]


def fitter_for(job: Job) -> Fitter:
    traits = job.config.objective.traits
    solving = BlendFitter if job.config.is_blended else SolvingFitter
    return (solving if traits.is_solved else StepFitter)(job)


def _cache_file(job: Job, problem: Problem) -> Path:
    content = hashlib.sha256(job.config.objective.model_dump_json().encode())
    for values in vars(problem).values():
        content.update(b"" if values is None else np.ascontiguousarray(values).data)
    name = files.digest([VERSION, content.hexdigest(), job.config.seed])
    return cache_folder() / "heads" / f"{name}.npz"


def _problem(job: Job, features: np.ndarray) -> Problem:
    """Pose the problem that a solved head solves.

    Any features after the training split's are those of its augmented copies.
    """
    train, classes = job.splits.train, len(job.facts.classes)
    balanced = job.config.objective.class_weights == "balanced"
    weights = balancing_weights(train.labels, classes) if balanced else np.ones(classes)
    rows = np.arange(len(features)) % len(train)
    votes = train.votes if job.config.objective.votes else None
    problem = Problem.of(features, train.labels[rows], job.data.related[rows], weights)
    return (
        problem
        if votes is None
        else replace(problem, shares=vote_targets(votes, train.labels)[rows])
    )


def _figures(g: np.ndarray, right: np.ndarray) -> dict[str, float]:
    loss = np.mean(np.logaddexp(0, g) - right * g)
    return {
        "loss": float(loss),
        "accuracy": float(right.mean()),
        "coverage": float(np.mean(g >= 0)),
    }


def _solving_operations(examples: int, centres: int, width: int) -> float:
    """Count the floating-point operations of solving. An exponential counts for 800."""

    def exact(count: int) -> float:
        return count**2 * (2 * count / 3 + width + 800)

    search = _SEARCH_TRIALS * exact(min(examples, SEARCHED))
    if centres == examples:
        return search + exact(examples)
    factorisations = (FOLDS + 3) * centres**3 / 3
    return search + factorisations + 2 * examples * centres * (centres + 2 * width + 800)


@functools.cache
def _python_slowness() -> float:
    """Time some Python, against the machine on which this file's seconds were measured."""
    return _quickest(lambda: sorted({str(n): n for n in range(60_000)})) / _PYTHON_PROBE


@functools.cache
def _flops(side: int = 1024) -> float:
    a, b = np.ones((2, side, side), np.float32)
    return 2 * side**3 / _quickest(lambda: a @ b)


def _quickest(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)
