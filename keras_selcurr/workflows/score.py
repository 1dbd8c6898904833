"""The training split's difficulty, as a file that later runs can read."""

from keras_selcurr import files
from keras_selcurr.data.outputs import Output
from keras_selcurr.data.score_files import difficulty_table
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.runs.changes import Store, exclusive
from keras_selcurr.runs.config.cluster import require_one_machine
from keras_selcurr.runs.config.load import beneath
from keras_selcurr.runs.config.presets import METHODS
from keras_selcurr.runs.config.schema import Config
from keras_selcurr.runs.config.unread import check_read
from keras_selcurr.selection.selectors import AUTO
from keras_selcurr.workflows.prepare import Sources, prepare


def score(config: Config, out: Output) -> int:
    """Return the number of examples. After an interruption, the same command goes on."""
    require_one_machine("score")
    if config.method == AUTO:  # the scores are for a curriculum, which the default has not
        given = config.given()
        config = beneath(config, METHODS["curriculum"] | {"method": "curriculum"})
        check_read(config.flat(), given)
    # Any curriculum makes the pipeline score; an easy-first one suits every trained objective.
    scored: dict[str, str | None] = {"curriculum.kind": "easy-first", "difficulty.file": None}
    scored = {} if config.is_blend else scored
    job = prepare(config.updated(scored), Sources(one_label_for="score"))
    start_tensorflow()
    from keras_selcurr.training.fitters import fitter_for

    fitter, train = fitter_for(job), job.splits.train
    stages = out.path.with_name(f".{out.path.name}.stages")
    with exclusive(stages):
        scores = fitter.difficulty(Store(stages))
        labels = train.label_names(job.facts.classes)
        out.write([difficulty_table(train.names.tolist(), labels, scores)])
    files.remove(stages)
    return len(train)
