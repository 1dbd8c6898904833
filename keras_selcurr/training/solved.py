"""Solve a network's heads on the features of its frozen body."""

import contextlib
import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_selcurr import files, forecast
from keras_selcurr.arrays import balancing_weights
from keras_selcurr.data.cache import cache_folder
from keras_selcurr.data.job import Job
from keras_selcurr.errors import InputError
from keras_selcurr.objectives.solved import assign
from keras_selcurr.predictors.network import Network
from keras_selcurr.runs.difficulty_file import Scores
from keras_selcurr.runs.folder import History
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.outputs import Outputs
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.solving.ridge import Problem
from keras_selcurr.solving.selection_head import Schedule, teach
from keras_selcurr.solving.solution import VERSION, Solution, linear_likeness, solve
from keras_selcurr.training.inputs import Inputs


@dataclass(frozen=True)
class Solved:
    """`history` is g's. `chosen` has the settings that the predictions `out_of_fold` chose."""

    scores: Scores
    history: History
    out_of_fold: Predictions
    chosen: dict[str, float]
    seconds: float


def solve_heads(job: Job, network: Network, inputs: Inputs) -> Solved:
    config, count, problem = job.config, len(job.splits.train), _problem(job, inputs.train)
    solution = _solution(job, problem, network.encoder.is_cached)
    began = time.perf_counter() - solution.seconds
    labels = job.splits.validation.labels
    answers, signals = solution.answer(inputs.validation)
    schedule = Schedule(
        config.batch_size, config.training.learning_rate, config.steps(len(problem))
    )
    random, history = np.random.default_rng(config.seed), History()
    lessons = (solution.signals, solution.right, solution.predictable, solution.folds)
    for g in teach(*lessons, schedule, random):
        checked = _figures(g(signals), answers == labels)
        history.append(
            {"epoch": len(history) + 1, "step": g.step}
            | _figures(g.held_out, solution.right)
            | {"in_play": 1.0}
            | {f"val_{name}": value for name, value in checked.items()}
            | {"examples_per_second": len(problem) / g.seconds, "seconds": g.seconds}
        )
    assign(network.heads, solution, g, linear_likeness(problem, solution))
    confidence = solution.confidence[:count]
    return Solved(
        Scores(1 - confidence, confidence),
        history,
        _out_of_fold(job, network, solution, g.held_out),
        {"width": solution.width, "ridge": solution.ridge, "scale": solution.scale},
        time.perf_counter() - began,
    )


def _solution(job: Job, problem: Problem, is_cached: bool) -> Solution:
    """Kept beside cached features, for a run that differs only in its goal or its selector."""
    file = _cache_file(job, problem) if is_cached else None
    solution = None
    with contextlib.suppress(InputError):  # absent or damaged
        solution = Solution.of(files.read_arrays(file), problem) if file else None
    forecast.tell(solved=solution is not None)  # if the body had too little to do for that
    if solution is None:
        solution = solve(problem, job.config.objective, job.config.seed)
        if file:
            with contextlib.suppress(InputError, OSError):  # the feature cache has warned of that
                files.write_arrays(file, solution.arrays())
    return solution


def _cache_file(job: Job, problem: Problem) -> Path:
    content = hashlib.sha256(job.config.objective.model_dump_json().encode())
    for values in vars(problem).values():
        content.update(np.ascontiguousarray(values).data)
    name = files.digest([VERSION, content.hexdigest(), job.config.seed])
    return cache_folder() / "heads" / f"{name}.npz"


def _problem(job: Job, features: np.ndarray) -> Problem:
    """Any features after the training split's are those of its augmented copies."""
    train, classes = job.splits.train, len(job.facts.classes)
    if not np.isfinite(features.sum(dtype=float)):
        raise InputError(f"The body {job.config.body} gives features that are NaN or infinite.")
    balanced = job.config.objective.class_weights == "balanced"
    weights = balancing_weights(train.labels, classes) if balanced else np.ones(classes)
    groups, copies = job.data.related, len(features) // len(train)
    return Problem(features, np.tile(train.labels, copies), np.tile(groups, copies), weights)


def _figures(g: np.ndarray, right: np.ndarray) -> dict[str, float]:
    loss = np.mean(np.logaddexp(0, g) - right * g)
    return {
        "loss": float(loss),
        "accuracy": float(right.mean()),
        "coverage": float(np.mean(g >= 0)),
    }


def _out_of_fold(job: Job, network: Network, solution: Solution, g: np.ndarray) -> Predictions:
    """Not of augmented copies, nor of extra examples, which are biased. All of them may tune."""
    train = job.splits.train
    own = solution.kept < job.facts.sampled
    own = own if own.any() else solution.kept < len(train)
    rows = solution.kept[own]
    outputs = Outputs(solution.logits[own], g[rows], select=lambda known: known)
    model = SelectiveModel(network).tuned(outputs, train.labels[rows], scale=False)
    return model.predictions([outputs], train.labels[rows]).with_rows(
        doubt=solution.doubt[rows],
        suggested=solution.suggested[rows],
        examples=train.names[rows].astype(str),
        training_rows=rows,
        tune=np.ones(len(rows), bool),
    )
