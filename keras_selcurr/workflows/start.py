"""From the arguments of `train` to a config, and to this machine's part in the run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_selcurr.config.cluster import cluster
from keras_selcurr.config.load import load_config
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.workflows.train import assist, train


def start_training(
    file: Path | None,
    flags: Mapping[str, Any],
    settings: Mapping[str, Any],
    out: Path,
    resume: bool,
    overwrite: bool,
) -> RunFolder:
    run = RunFolder(out)
    if resume and overwrite:
        raise InputError("--resume keeps a run and --overwrite replaces it. Give one of them.")
    if resume and file is None and (begun := run.to_resume()):
        begun.config()  # names the file if it is damaged
        file = begun.config_file
    config = load_config(file, flags, settings)
    is_chief = cluster().is_chief
    if is_chief:
        run.check_writable(replace=resume or overwrite)
    if cluster().workers == 1:
        train(config, run, resume=resume, overwrite=overwrite)
        return run
    start_tensorflow()
    from keras_selcurr.training.workers import connected

    with connected():
        if is_chief:
            train(config, run, resume=resume, overwrite=overwrite)
        else:
            assist(config)
    return run
