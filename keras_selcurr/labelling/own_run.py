"""What the commands on a run need from the labelling project that wrote it, if there is one."""

import contextlib
from typing import TYPE_CHECKING

from keras_selcurr.data.examples import Examples
from keras_selcurr.errors import InputError
from keras_selcurr.labelling.results import Results
from keras_selcurr.labelling.store import Store, is_project
from keras_selcurr.progress import warn
from keras_selcurr.runs.folder import RunFolder

if TYPE_CHECKING:
    from keras_selcurr.labelling.project import Project


def follow_calibration(run: RunFolder) -> None:
    """Label a project's pool anew, after its run has been calibrated."""
    try:
        if project := _project_of(run):
            project.write_labels()
    except InputError as error:
        warn(f"The run is calibrated, but its project's labels could not follow yet. {error}")


def checked_inputs(run: RunFolder) -> Examples | None:
    """Return the inputs that set a run's threshold, if its project drew those for the checks."""
    project = None if run.record().calibration else _project_of(run)
    if not (project and (attempt := project.standing.published)):
        return None
    return project.pool.examples.take(project.pool.order[attempt.start : attempt.end])


def _project_of(run: RunFolder) -> "Project | None":
    path = run.path.resolve()
    if not is_project(path.parent):
        return None
    from keras_selcurr.labelling.project import Project  # slow to import, and most runs have none

    with contextlib.closing(Store(path.parent)) as store:
        is_current = Results(path.parent, store).run.path == path
    return Project(path.parent) if is_current else None
