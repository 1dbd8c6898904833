"""The training split's difficulty, as a file that later runs can read."""

from pathlib import Path

from keras_selcurr import files
from keras_selcurr.config.cluster import require_one_machine
from keras_selcurr.config.schema import Config
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.pipeline.prepare import prepare
from keras_selcurr.runs.changes import exclusive
from keras_selcurr.runs.difficulty_file import write_difficulty
from keras_selcurr.runs.store import Store


def score(config: Config, out: Path) -> int:
    """Return the number of examples. After an interruption, the same command goes on."""
    require_one_machine("score")
    # Any curriculum makes the pipeline score; an easy-first one suits every trained objective.
    is_solved = config.objective.traits.is_solved
    scored = {} if is_solved else {"curriculum.kind": "easy-first", "difficulty.file": None}
    job = prepare(config.updated(scored))
    start_tensorflow()
    from keras_selcurr.pipeline.train import Learner, learn
    from keras_selcurr.training.inputs import training_inputs

    learner, train = Learner.of(job), job.splits.train
    stages = out.with_name(f".{out.name}.stages")
    with exclusive(stages):
        network, store = learner.network, Store(stages)
        if is_solved:
            scores = learn(learner, store).scores
        else:
            scores = learner.scorer.score(network, training_inputs(job, network.encoder), store)
        write_difficulty(out, train.names.tolist(), train.label_names(job.facts.classes), scores)
    files.remove(stages)
    return len(train)
