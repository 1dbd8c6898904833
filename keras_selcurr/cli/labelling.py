"""The command that takes a pool with no labels to a certified run."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from keras_selcurr.cli import shared
from keras_selcurr.deploy import require
from keras_selcurr.errors import InputError

if TYPE_CHECKING:
    from keras_selcurr.labelling.project import Project
    from keras_selcurr.labelling.store import Question


@click.command("label")
@click.argument("folder", type=shared.PATH, metavar="PROJECT")
@click.option("--data", metavar="POOL", help="As for train, but with few labels or none.")
@click.option(
    "--classes", type=shared.FILE, help="A name on each line, and any description after a tab."
)
@click.option("--max-risk", type=float, help="The error rate to certify. It can be changed later.")
@click.option("--budget", type=click.IntRange(1), metavar="N", help="The most answers to ask for.")
@click.option("--guess-column", metavar="NAME", help="Classes that an LLM or a rule has guessed.")
@click.option("--confidence-column", metavar="NAME", help="How sure each guess is, on any scale.")
@click.option(
    "--ask", type=click.IntRange(1), metavar="N", help="Write up to N questions to --out."
)
@click.option("--out", type=shared.FILE, metavar="QUESTIONS.csv")
@click.option("--overwrite", is_flag=True, help="Replace --out even if it holds someone's work.")
@click.option("--answers", type=shared.FILE, help="Take in questions whose truth is filled in.")
@click.option(
    "--finish", is_flag=True, help="Certify, and write PROJECT/run and PROJECT/labels.csv."
)
@click.option("--check", is_flag=True, help="Go on to the checks, whatever their forecast.")
@click.option("--again", is_flag=True, help="Begin another attempt, with fresh checks.")
@click.option(
    "--rename", nargs=2, multiple=True, metavar="CLASS NEW", help="If NEW exists, they are merged."
)
@click.option("--remove", multiple=True, metavar="CLASS", help="Its questions are asked again.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="Of the page; 0 finds a free one.  [default: 8502]",
)
@click.option("--delta", type=float, help="The chance that the promise fails.  [default: 0.05]")
@click.option("--seed", type=int, help="Of the part that is set aside.  [default: 0]")
@shared.label_column_option
@shared.tags_option
@shared.accept_option
@shared.columns_option
@shared.column_kind_option
@shared.effort_option
@click.option("--body", help="A pretrained body, for its features.  [default: suits the data]")
@shared.encoding_setting
@shared.set_option
@shared.json_option
def label_command(
    folder: Path,
    ask: int | None,
    out: Path | None,
    overwrite: bool,
    answers: Path | None,
    finish: bool,
    check: bool,
    again: bool,
    rename: tuple[tuple[str, str], ...],
    remove: tuple[str, ...],
    port: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Ask for the right labels, and certify a model of them.

    With --data, --classes and --max-risk, it begins a project. With PROJECT alone, it serves the
    page for answering. --ask and --answers do the same through a spreadsheet.
    """
    if (ask is None) != (out is None):
        raise InputError("--ask N writes questions to --out QUESTIONS.csv. Give both.")
    if overwrite and not out:
        raise InputError("--overwrite replaces only the questions in --out. Leave it out.")
    shared.check_output(out, "--out", ".csv")
    unstored = f"Keep {answers}, as its answers are not taken in yet. " if answers else ""
    shared.on_interruption(f"{unstored}To go on, run the same command.")
    from keras_selcurr.labelling import sheets
    from keras_selcurr.labelling.classes import ModelLostError
    from keras_selcurr.progress import say

    others = (answers, again, check, finish, ask, as_json, rename, remove)
    changes = (options[name] for name in ("data", "classes", "budget", "max_risk"))
    if serves := port is not None or not any((*others, *changes)):
        require("serve", "starlette", "uvicorn")
    if (project := _opened(folder, **options)) is None:
        return
    if answers:
        changed = sheets.take_answers(answers, project, options["encoding"])
        shared.on_interruption(
            f"The answers in {answers} are stored. To go on, run the same command."
        )
        say(f"Stored {changed:,} new or changed answers from {answers}.")

    def check_out() -> None:
        if out and not overwrite:
            sheets.check_replaceable(out, project, options["encoding"])

    check_out()
    for name, new in (*rename, *((name, None) for name in remove)):
        try:
            project.change_class(name, new, again)
        except ModelLostError as error:
            raise InputError(f"{error} To go ahead, add --again.") from None
    is_wanted = again and not (rename or remove)  # with those, it only agrees to their cost
    project.go_on(options["max_risk"], options["budget"], is_wanted, check)
    if finish:
        project.finish()
    if ask and out:
        questions = project.ask(ask)
        check_out()  # someone may have saved the file while the model was fitted
        _write_questions(project, questions, out)
    if serves:
        from keras_selcurr.labelling.server import serve_page

        serve_page(project, port, click.echo)
    elif not (ask or finish):
        project.advance(1)
    project.write_labels()
    _echo_status(project, as_json)


def _opened(
    folder: Path,
    classes: Path | None,
    budget: int | None,
    guess_column: str | None,
    confidence_column: str | None,
    assignments: tuple[str, ...],
    **flags: Any,
) -> "Project | None":
    """Begin a project, or open one and give it any new classes, or place of its pool.

    A cluster's other workers only help to encode the pool, and get no project.
    """
    from keras_selcurr.labelling.classes import add_class
    from keras_selcurr.labelling.project import Project, project_config
    from keras_selcurr.labelling.sheets import read_classes
    from keras_selcurr.labelling.store import is_project
    from keras_selcurr.runs.config.cluster import cluster
    from keras_selcurr.runs.config.load import parse_assignments, source_name
    from keras_selcurr.workflows.together import encoding_together

    data, settings = flags.pop("data"), parse_assignments(assignments)
    encoding = flags["encoding"] or "utf-8"
    if data and classes and flags["max_risk"] is not None:
        with encoding_together(not is_project(folder)) as is_new:
            if is_new:
                config = project_config(flags, settings)
                described = read_classes(classes, config.data.encoding)
                terms = data, described, config, budget, guess_column, confidence_column
                if cluster().is_chief:
                    return Project.create(folder, *terms)
                with tempfile.TemporaryDirectory() as scratch:
                    Project.create(Path(scratch, "project"), *terms).store.close()
        if not cluster().is_chief:
            return None
    project = Project(folder, data and source_name(data))
    changing = {"encoding": None, "max_risk": None}
    project.check_same(flags | changing, settings, guess_column, confidence_column)
    changed = {old for old, _ in project.standing.terms.changes}
    for name, description in read_classes(classes, encoding).items() if classes else ():
        if name not in changed:  # the file may be the one with which the project began
            add_class(project.standing, name, description or None)
    return project


def _write_questions(project: "Project", questions: "list[Question]", out: Path) -> None:
    from keras_selcurr import files
    from keras_selcurr.data.tables import to_csv
    from keras_selcurr.labelling import sheets
    from keras_selcurr.progress import say

    columns = sheets.question_columns(project.pool, questions)
    table = to_csv(list(columns), zip(*columns.values(), strict=True))
    files.write_text(files.followed(out), table)
    if questions:
        answer = project.pool.target.how_to_answer
        say(f"Wrote {len(questions):,} questions to {out}. Fill in truth: {answer}, none, or skip.")
    else:
        say(f"No more answers are asked for now, so {out} has no rows.")


def _echo_status(project: "Project", as_json: bool) -> None:
    from keras_selcurr.report.decision import labelled
    from keras_selcurr.report.labelling import next_steps, summary

    status, label = project.standing.status(), project.command
    if as_json:
        shared.echo_json(status.model_dump(mode="json"))
        return
    lines, run = summary(status), project.results.run
    if status.best:
        lines += labelled("Files", [str(run.path), str(project.results.labels_file)])
    if status.phase == "certified":
        steps = [f"selcurr-keras predict {run.quoted} {project.pool.reader.hint}"]
        steps += [f"{label}  (to answer the open inputs)"] if status.labels.open else []
    elif status.phase == "ready":
        steps = [f"{label} --finish"]
    else:
        steps = next_steps(status, project.choices() if status.is_stuck else [], label)
    click.echo("\n".join([*lines, *labelled("Next", steps)]))
