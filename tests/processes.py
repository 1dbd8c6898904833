"""Processes for tests that kill a command, or that need TensorFlow started in their own way.

Importing TensorFlow takes longer than most of them work, so they are forked from a server that has
imported it and has run nothing. Tests of what a new interpreter does use `helpers.python`.
This file must not import keras_selcurr, as one test gives its process another copy of that.
"""

import gc
import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    ["tensorflow", "keras_hub", "matplotlib.figure", "scipy.stats", "sklearn.datasets", "pydantic"]
)


def start(arguments, log, env=None, before=None):
    """Begin `python ARGUMENTS` in the repository's root, after a call of `before`."""
    given = list(map(str, arguments)), log, os.environ | (env or {}), before
    process = _SERVER.Process(target=_main, args=given)
    process.start()
    return process


def finish(process, seconds=300):
    """Return the exit status, or None if it took too long and was killed."""
    process.join(seconds)
    status = process.exitcode
    process.kill()
    return status


def forked(*arguments, status=0, before=None):
    """Run `python ARGUMENTS` to its end, and return all that it printed."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        ended, printed = finish(start(arguments, log, before=before)), log.read_text()
    assert ended == status, printed
    return printed


def _main(arguments, log, env, before):
    with log.open("w") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(ROOT)
    gc.freeze()  # or a collection would copy every page of the server
    if before:
        before()
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__")
    else:
        sys.argv = arguments
        sys.path.insert(0, str(Path(arguments[0]).resolve().parent))
        runpy.run_path(arguments[0], run_name="__main__")
