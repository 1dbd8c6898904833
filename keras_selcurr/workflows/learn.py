"""Score difficulty and fit: the part of `train` that every worker does."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import keras

from keras_selcurr import files
from keras_selcurr.data.prepare import Job
from keras_selcurr.difficulty.scoring import Scorer
from keras_selcurr.progress import say
from keras_selcurr.report.text import describe_plan
from keras_selcurr.runs import damage
from keras_selcurr.runs.difficulty_file import Scores, write_difficulty
from keras_selcurr.runs.folder import History, RunFolder
from keras_selcurr.runs.store import Store
from keras_selcurr.training import devices, workers
from keras_selcurr.training.fit import Inputs, fit, new_classifier
from keras_selcurr.training.inputs import InputMaker


def announce(job: Job) -> None:
    devices.warn_of_unused_gpu()
    say(describe_plan(job.config, job.facts, devices.devices()))


class Learner:
    """Making one builds the model and fetches any weights, so that mistakes show early."""

    def __init__(self, job: Job, fresh_session: bool = False) -> None:
        if fresh_session:
            keras.backend.clear_session()
        self.job, self.maker, self.scorer = job, InputMaker(job), Scorer(job)
        self.classifier = new_classifier(job, self.maker.frozen_body)

    def learn(self, run: RunFolder, store: Store) -> None:
        """Write the difficulty, the history, the cost and, last, the model."""
        inputs, scores, feature_seconds = self._score(run.stages, store)
        if scores.difficulty is not None:
            examples = self.job.splits.train
            labels = examples.label_names(self.job.facts.classes)
            write_difficulty(run.difficulty_file, examples.names.tolist(), labels, scores)
        history = self._fit(inputs, scores, run.stages, run.write_history)
        run.write_history(history)
        fitting = feature_seconds + sum(row["seconds"] for row in history)
        cost = {"scoring_seconds": scores.seconds, "fitting_seconds": fitting}
        files.write_text(run.cost_file, files.to_json(cost))
        if self.maker.tokenizer is not None:
            files.remove(run.tokenizer)
            with files.atomic(run.tokenizer) as folder:
                self.maker.tokenizer.save(folder)
                damage.seal(folder, folder / damage.CHECKSUMS)
        with files.atomic(run.model_file) as file:
            self.classifier.save(file)

    def assist(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            inputs, scores, _ = self._score(Path(folder), Store(Path(folder)))
            self._fit(inputs, scores, Path(folder), lambda _: None)

    def _score(self, stages: Path, store: Store) -> tuple[Inputs, Scores, float]:
        workers.copy_stages(stages)
        inputs, seconds = self.maker.make(store)
        return inputs, workers.chiefs_scores(self.scorer.score(inputs, store)), seconds

    def _fit(
        self, inputs: Inputs, scores: Scores, stages: Path, on_epoch: Callable[[History], None]
    ) -> History:
        checkpoint = stages / "checkpoint.npz"
        return fit(self.job, inputs, scores, checkpoint, "Training", on_epoch, self.classifier)[1]
