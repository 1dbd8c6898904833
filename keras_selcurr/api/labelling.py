"""The command `label`, from Python."""

import numbers
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_selcurr.api import PathLike, Run, Source
from keras_selcurr.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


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
