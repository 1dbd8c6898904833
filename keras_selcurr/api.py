"""The commands, from Python."""

import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_selcurr.data.readers import reader_of
from keras_selcurr.deploy import SAVED_MODEL
from keras_selcurr.deploy.location import Location
from keras_selcurr.deploy.runtimes import Runtime
from keras_selcurr.errors import InputError
from keras_selcurr.runs.config.cluster import cluster
from keras_selcurr.runs.config.load import IN_MEMORY, load_config, source_name
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.records import RunRecord
from keras_selcurr.selection.answers import Answers, checked_share
from keras_selcurr.selection.rules.goal_change import GoalChange
from keras_selcurr.workflows import audit as auditing
from keras_selcurr.workflows.calibrate import CalibrationSource, calibrate_run
from keras_selcurr.workflows.evaluate import evaluate_run
from keras_selcurr.workflows.export import export_run
from keras_selcurr.workflows.monitor import monitor
from keras_selcurr.workflows.predict import read_inputs
from keras_selcurr.workflows.prepare import Sources
from keras_selcurr.workflows.train import start_training

if TYPE_CHECKING:
    import pandas as pd


PathLike = str | os.PathLike[str]
# A source's name or path, a pandas data frame with a table's columns, or a pair (x, y).
Source = Any


class Run:
    """A finished run. Get one from `train` or `load`.

    Args:
        path: The run's folder.
        body: As for `load`.

    Example:
    >>> Run("runs/digits").classes[:3]
    ['0', '1', '2']
    """

    def __init__(self, path: PathLike, body: str | None = None) -> None:
        self.path, self._body = Path(path), body
        if cluster().is_chief:  # other workers may be on machines that do not have the folder
            self._folder()
        self._served: tuple[RunRecord, Runtime] | None = None

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the loaded SavedModel, which a copy loads again when it needs it."""
        return vars(self) | {"_served": None}

    def _folder(self) -> RunFolder:
        return RunFolder.finished(self.path)

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        return self._folder().record().as_json()

    @property
    def classes(self) -> list[str]:
        return self._folder().facts().classes

    def predict(self, inputs: Any, *, check_share: float | None = None) -> Answers:
        """Return the SavedModel's `label`, `probabilities`, `confidence`, `accept` and `foreign`.

        Args:
            inputs: A batch of texts; of pictures of any size, as paths, Pillow images or arrays
                from 0 to 255; or of rows of raw numbers. A data frame gives its `text` or `image`
                column, or the columns that the model was trained on. Rows of mixed columns may also
                be dictionaries.
            check_share: Mark this share of the answers at random in `check`, for people to check.

        Returns:
            The answers, whose `to_frame()` gives them as a data frame.

        Example:
        >>> import numpy as np
        >>> load("runs/digits").predict(np.zeros((2, 8, 8), np.uint8)).accept.tolist()  # two blanks
        [False, False]
        """
        run, check_share = self._folder(), checked_share(check_share, "check_share")
        batch = reader_of(run.facts()).from_python(inputs, lambda: run.config().data)
        # A calibration since the last call, by whichever process, changes the record too.
        record = run.record()
        if self._served is None or self._served[0] != record:
            self._served = record, Location(run.path, run).load()
        return self._served[1].answer(batch).marked(check_share).indexed_like(inputs)

    def calibrate(
        self,
        *,
        coverage: float | None = None,
        max_risk: float | str | None = None,
        delta: float | None = None,
        selector: str | None = None,
        data: Source | None = None,
        skip_trained: bool = False,
        use_validation: bool = False,
        class_risk: Mapping[Any, float | str] | None = None,
        max_miss: Mapping[Any, float | str] | None = None,
        review_cost: float | str | None = None,
        mistake_cost: float | Mapping[Any, float | str] | None = None,
        accept: str | None = None,
        segment_column: str | None = None,
    ) -> dict[str, Any]:
        """Set a new threshold, and return what `calibrate --json` prints.

        What you do not name stays. The value "none" removes it, as in `{"refund": "none"}`.

        Args:
            coverage: The share of the inputs to accept.
            max_risk: In place of `coverage`, the error among accepted answers to certify.
            delta: The chance that the certificate is false; 0.05 by default.
            selector: The score that ranks answers. By default it stays as it is.
            data: Held-out examples, as `train` takes them. They stay in use for later calls.
            skip_trained: Leave out those of `data` that the run trained on, and do not refuse it.
            use_validation: Go back from such data to the run's own validation split.
            class_risk: With `max_risk`, the error among the inputs accepted as each of some
                classes, as in `{"refund": 0.02}`. A class with 0 is never accepted.
            max_miss: With `max_risk`, the share of each of some classes that may be accepted as
                another, as in `{"fraud": 0.01}`.
            review_cost: What a review costs. Answers and abstentions are then chosen by cost.
            mistake_cost: What a mistake costs, 1 by default, or a mapping from `(truth, answer)` to
                that mistake's cost, in which "*" stands for all others.
            accept: For tags, "whole" sets or each of the sure "tags". By default it stays as it is.
            segment_column: A column of `data`, within each of whose values the promise holds.

        Raises:
            NotCertifiedError: No threshold can be certified. The run is unchanged.

        Example:
        >>> load("runs/digits").calibrate(max_risk=0.05)["certificate"]["max_risk"]
        0.05
        """
        from keras_selcurr.labelling.own_run import follow_calibration

        change = GoalChange(
            coverage, max_risk, delta, class_risk, max_miss, review_cost, mistake_cost, flags=False
        )
        source = CalibrationSource(data, skip_trained, use_validation, segment_column)
        result = calibrate_run(self._folder(), change, selector, source, self._body, accept)
        follow_calibration(self._folder())
        return result.as_json()

    def evaluate(
        self,
        data: Source | None = None,
        *,
        coverage: float | None = None,
        report: PathLike | None = None,
        foreign: Any = None,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Return what `evaluate --json` prints. The run is not changed.

        Its `alarm` is true if the examples break the promise beyond chance.

        Args:
            data: Labelled examples, in place of the run's test split.
            coverage: Measure at the threshold for this coverage, and not at the run's own.
            report: An HTML file to write.
            foreign: Inputs of no class: a path, or a batch as `predict` takes it.
            overwrite: Replace `report` even if it is not an unchanged report of `evaluate`.

        Example:
        >>> load("runs/digits").evaluate(coverage=1)["accepted"]
        360
        """
        run, page = self._folder(), None if report is None else Path(report)
        if isinstance(foreign, str | os.PathLike):
            foreign = read_inputs(run, [Path(foreign)])
        elif foreign is not None:
            foreign = reader_of(run.facts()).from_python(foreign, lambda: run.config().data)
        return evaluate_run(run, data, coverage, page, self._body, foreign, overwrite).as_json()

    def monitor(self, answers: Any, *, steer: bool = False) -> dict[str, Any]:
        """Return what `monitor --json` prints.

        Args:
            answers: A CSV's path or a data frame of the model's answers, oldest first. A column
                `truth` has the true class of those that someone checked.
            steer: Tighten the run's threshold while the checks show too many mistakes.

        Example:
        >>> import numpy as np
        >>> run = load("runs/digits")
        >>> run.monitor(run.predict(np.zeros((300, 8, 8), np.uint8)).to_frame())["alarm"]
        True
        """
        return monitor(self._folder().path, answers, steer).as_json()

    def export(
        self,
        out: PathLike,
        *,
        version: int | None = None,
        format: str = SAVED_MODEL,
        int8: bool = False,
        data: Source | None = None,
    ) -> Path:
        """Write the model, and return the folder that it is in.

        Args:
            out: The folder to write. With a `version`, it may hold other versions.
            version: Write to `out/version`, as a server expects.
            format: "saved-model", "onnx" or "litert".
            int8: Store the weights as bytes. The threshold is then set anew, and `selcurr.json`
                says what that cost.
            data: Labelled examples that set that threshold, in place of the run's held-out ones.

        Raises:
            NotCertifiedError: The int8 model cannot keep the run's promise. Nothing is written.

        Example:
        >>> load("runs/digits").export("models/digits", version=1).as_posix()
        'models/digits/1'
        """
        from keras_selcurr.labelling.own_run import checked_inputs

        run = self._folder()
        data = checked_inputs(run) if int8 and data is None else data
        return export_run(run, Path(out), version, format, self._body, int8, data)


def load(path: PathLike, *, body: str | None = None) -> Run:
    """Open a finished run.

    Args:
        path: The run's folder.
        body: The run's own `module:function`, if it has custom layers. This allows its import.

    Example:
    >>> load("runs/digits").metrics["test"]["examples"]
    360
    """
    return Run(path, body)


def train(
    config: PathLike | None = None,
    *,
    out: PathLike,
    data: Source | None = None,
    test_data: Source | None = None,
    method: str | None = None,
    body: str | None = None,
    coverage: float | None = None,
    max_risk: float | None = None,
    delta: float | None = None,
    selector: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    label_column: str | None = None,
    effort: str | None = None,
    fine_tune: bool | None = None,
    class_risk: Mapping[Any, float] | None = None,
    extra_data: Source | list[Source] | None = None,
    validation_data: Source | None = None,
    columns: str | Sequence[str] | None = None,
    column_kinds: Mapping[str, str] | None = None,
    tags: bool | None = None,
    accept: str | None = None,
    max_miss: Mapping[Any, float] | None = None,
    review_cost: float | None = None,
    mistake_cost: float | Mapping[Any, float] | None = None,
    time_column: str | None = None,
    group_column: str | None = None,
    segment_column: str | None = None,
    tolerance: float | str | None = None,
    hierarchy: str | None = None,
    guess_column: str | None = None,
    confidence_column: str | None = None,
) -> Run:
    """Train, calibrate, evaluate and export, as `selcurr-keras train` does.

    Whatever you leave out is chosen to suit the data.

    Args:
        config: A YAML file of settings. The other arguments stand above it.
        out: The run's folder.
        data: A source's name or path, a pandas data frame with a table's columns, or a pair
            `(x, y)` of pictures, texts or rows of numbers and their labels.
        test_data: A second source, all of which is the test split.
        method: A preset, such as "blend", "solved", "ranked", "selectivenet" or "curriculum".
        body: The network that computes features, such as "dinov2", "minilm" or "cnn".
        coverage: The share of the inputs to accept; 0.8 by default.
        max_risk: Accept as much as can be certified at this error instead.
        delta: The chance that the certificate is false; 0.05 by default.
        selector: The score that ranks answers, such as "softmax" or "head".
        epochs: The length of training, for a method that trains by steps.
        batch_size: The examples in a step, over all devices.
        seed: Of the weights and the batches, but not of the splits.
        settings: Any others, as in `{"gate.share": 0}`. The method must read them.
        resume: Go on with an interrupted run.
        overwrite: Replace an existing run.
        label_column: The column of a table that has the classes.
        effort: "quick", "normal" or "best": what the body and its size are chosen for.
        fine_tune: True trains a pretrained body too, and False only the heads.
        class_risk: With `max_risk`, the error among the inputs accepted as each of some classes.
        extra_data: One source or a list of them that only train, such as reviewed abstentions.
        validation_data: A source, all of which is the validation split.
        columns: The columns of a table to read, or "all".
        column_kinds: "number", "category", "text", "date" or "time" for some columns, by name.
        tags: Whether each label is any number of tags, joined by |. Lists are tags without it.
        accept: For tags, automate an input's "whole" set, or give each of the sure "tags".
        max_miss: With `max_risk`, the share of each of some classes that may be accepted as
            another, as in `{"fraud": 0.01}`.
        review_cost: What a review costs. Answers and abstentions are then chosen by cost.
        mistake_cost: What a mistake costs, 1 by default, or a mapping from `(truth, answer)` to
            that mistake's cost, in which "*" stands for all others.
        time_column: When each example arose, or "none". By default, one is looked for.
        group_column: Whose each example is, or "none". By default, one is looked for.
        segment_column: The promise holds within each of its values.
        tolerance: The label is a number, and an answer is wrong if it is further off than this
            distance, or than a share of the truth such as "15%".
        hierarchy: What stands between the parts of a label such as "cards > lost". An answer may
            then stop at a parent.
        guess_column: A column with the class that an LLM or a rule has guessed.
        confidence_column: A column that says how sure each guess is, on any scale.

    Raises:
        InputError: A setting or the data is wrong. Nothing has been trained.
        NotCertifiedError: `max_risk` cannot be certified. The message says where the model is.
        SelcurrError: Training diverged.

    Example:
    >>> run = train(data="digits", body="identity", max_risk=0.05, out="runs/pixels")
    >>> run.metrics["test"]["selective_risk"] < 0.05
    True
    """
    given = {"data": data, "validation_data": validation_data, "test_data": test_data}
    # A mapping is the config's section of that name.
    named = str | os.PathLike | Mapping | None
    in_memory = {key: value for key, value in given.items() if not isinstance(value, named)}
    extras = _several(extra_data)
    flags = {
        **given,
        "extra_data": [s if isinstance(s, str | os.PathLike) else IN_MEMORY for s in extras]
        or None,
        **dict.fromkeys(in_memory, IN_MEMORY),
        "method": method,
        "body": body,
        "coverage": coverage,
        "max_risk": max_risk,
        "class_risk": class_risk and dict(class_risk),
        "max_miss": max_miss and dict(max_miss),
        "review_cost": review_cost,
        "mistake_cost": mistake_cost,
        "tags": tags,
        "accept": accept,
        "delta": delta,
        "selector": selector,
        "epochs": epochs,
        "batch_size": batch_size,
        "seed": seed,
        "label_column": label_column,
        "time_column": time_column,
        "group_column": group_column,
        "segment_column": segment_column,
        "tolerance": tolerance,
        "hierarchy": hierarchy,
        "guess_column": guess_column,
        "confidence_column": confidence_column,
        "columns": columns if isinstance(columns, str | None) else list(map(str, columns)),
        "column_kinds": [f"{name}={kind}" for name, kind in (column_kinds or {}).items()] or None,
        "effort": effort,
        "model.frozen": None if fine_tune is None else not fine_tune,
    }
    file = None if config is None else Path(config)
    held = tuple(source for source in extras if not isinstance(source, str | os.PathLike))
    sources = Sources(**in_memory, extra_data=held)
    run = start_training(file, flags, settings or {}, Path(out), resume, overwrite, sources)
    return Run(run.path, run.config().body if cluster().is_chief else body)


def audit(
    data: Source, *, test_data: Source | None = None, settings: Mapping[str, Any] | None = None
) -> "pd.DataFrame":
    """Return the rows that `selcurr-keras audit` writes, the most doubtful first.

    Args:
        data: A source, as for `train`. It is not changed.
        test_data: A second source, which is audited with the first.
        settings: As for `train`, for example `{"data.label_column": "category"}`.

    Example:
    >>> from sklearn.datasets import load_iris
    >>> x, y = load_iris(return_X_y=True)
    >>> y[7] = 2
    >>> audit((x, y)).loc[0, ["example", "suggested", "finding"]].tolist()
    ['7', '0', 'wrong-label']
    """
    import pandas as pd  # slow to import

    config = load_config(settings=settings)
    first, second = (
        source_name(each) if isinstance(each, str | os.PathLike) else each
        for each in (data, test_data)
    )
    return pd.DataFrame(auditing.audit(config, first, second).rows())


class LabellingProject:
    """A pool of inputs on its way to a certified run, as with `selcurr-keras label`.

    Args:
        path: The folder of a project that `create` or the command began.

    Example:
    >>> from sklearn.datasets import load_digits
    >>> x, y = load_digits(return_X_y=True)
    >>> terms = {"max_risk": 0.1, "budget": 200, "settings": {"method": "solved"}}
    >>> project = LabellingProject.create("p", data=x, classes=range(10), **terms)
    >>> while len(questions := project.ask(50)):
    ...     project.answer({example: y[int(example)] for example in questions.example})
    >>> project.finish().metrics["certificate"]["max_risk"]
    0.1
    >>> project.labels().source.value_counts().idxmax()
    'model'
    """

    def __init__(self, path: PathLike) -> None:
        from keras_selcurr.labelling.project import Project

        self.path, self._project = Path(path), Project(Path(path))

    def __repr__(self) -> str:
        return f"LabellingProject({str(self.path)!r})"

    @classmethod
    def create(
        cls,
        path: PathLike,
        *,
        data: Source,
        classes: Iterable[Any] | Mapping[Any, str] | PathLike,
        max_risk: float,
        budget: int | None = None,
        seed: int = 0,
        guess_column: str | None = None,
        confidence_column: str | None = None,
        delta: float | None = None,
        settings: Mapping[str, Any] | None = None,
        tags: bool | None = None,
    ) -> "LabellingProject":
        """Set a part of a pool aside for checks, encode it all, and begin a project.

        Args:
            path: A new folder.
            data: A source as for `train`, with few labels or none, or a list or array of inputs.
            classes: Their names, a mapping from names to descriptions, or a file of them.
            max_risk: The error among accepted answers to certify.
            budget: The most answers to ask for. With none, it asks while they are worth it.
            seed: Of the part that is set aside.
            guess_column: A column with the class that an LLM or a rule has guessed.
            confidence_column: A column that says how sure each guess is, on any scale.
            delta: The chance that the promise is false, over all attempts; 0.05 by default.
            settings: As for `train`, for example `{"data.columns": "all"}`.
            tags: Whether an input has any number of the classes. An answer is then a list.

        Raises:
            InputError: A setting or the pool is wrong, or the budget cannot reach the target.
        """
        from keras_selcurr.labelling.project import Project, project_config
        from keras_selcurr.labelling.sheets import read_classes

        config = project_config(
            {"max_risk": max_risk, "delta": delta, "seed": seed, "tags": tags}, settings
        )
        described = read_classes(classes, config.data.encoding)
        Project.create(Path(path), data, described, config, budget, guess_column, confidence_column)
        return cls(path)

    @property
    def status(self) -> dict[str, Any]:
        """What `label --json` prints: the phase, the plan with its forecast, and the attempts."""
        return self._project.standing.status().model_dump(mode="json")

    def ask(self, count: int = 50) -> "pd.DataFrame":
        """Return up to `count` questions, or none once the project needs a decision or is done.

        The frame has each `example`, its input and an empty `truth`. A question that stays
        unanswered comes again once no others are left.

        Args:
            count: The most questions to return.
        """
        import pandas as pd  # slow to import

        from keras_selcurr.labelling.sheets import question_columns

        if not isinstance(count, numbers.Integral) or count < 1:
            raise InputError(f"ask takes a whole number of questions above 0, got {count!r}.")
        return pd.DataFrame(question_columns(self._project.pool, self._project.ask(int(count))))

    def answer(self, answers: Any) -> None:
        """Store answers or corrections, all of them or none.

        Args:
            answers: A mapping from each example to its class, to "none of these", or to None for a
                skip. Or the questions, as a data frame or a file, with their `truth` filled in.
        """
        from keras_selcurr.labelling.sheets import take_answers

        take_answers(answers, self._project)

    def add_class(self, name: str, description: str | None = None) -> None:
        """Add a class. A model learns it from the answers that teach.

        Args:
            name: The class's name. One that the project has already is passed over.
            description: What the page says of the class. It replaces any that the class has.
        """
        from keras_selcurr.labelling.classes import add_class

        add_class(self._project.standing, name, description)

    def rename_class(self, name: str, new: str, *, again: bool = False) -> None:
        """Rename a class in the answers, the run and the labels, or merge it into another.

        Args:
            name: The class.
            new: Its new name. If a class has that name, the two are merged.
            again: Allow a merge that sets a fixed model aside, so that fresh checks are needed.
        """
        self._project.change_class(name, new, again)

    def remove_class(self, name: str, *, again: bool = False) -> None:
        """Remove a class. The questions that were answered with it are asked again.

        Args:
            name: The class.
            again: Allow it to set a fixed model aside, so that fresh checks are needed.
        """
        self._project.change_class(name, None, again)

    def go_on(
        self,
        *,
        max_risk: float | None = None,
        budget: int | None = None,
        again: bool = False,
        check: bool = False,
    ) -> None:
        """Change the project's course, as `label` does with the flags of these names.

        Args:
            max_risk: A new error target. Checks that were seen certify it if they can.
            budget: A new limit on the answers, those so far included.
            again: After a result, begin another attempt.
            check: Go on to the checks now, even if they are forecast to fail.
        """
        self._project.go_on(max_risk, budget, again, check)

    def finish(self) -> Run:
        """Lock the checks, certify, and write the project's `run` and `labels.csv`.

        Raises:
            NotCertifiedError: Checks are still to be answered, or no threshold passes them.
        """
        return Run(self._project.finish().path)

    def labels(self) -> "pd.DataFrame":
        """Return each `example` with its `label` and `source`: `person`, `model` or `open`."""
        import pandas as pd  # slow to import

        return pd.DataFrame(self._project.labels())


def _several(sources: Any) -> list[Source]:
    """Return the extra sources as a list. A pair `(x, y)` is one source."""
    if sources is None:
        return []
    whole = (str, os.PathLike, tuple) if isinstance(sources, list) else (str, os.PathLike)
    is_several = isinstance(sources, list | tuple) and all(
        isinstance(each, whole) or hasattr(each, "columns") for each in sources
    )
    return list(sources) if is_several else [sources]
