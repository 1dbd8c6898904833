import doctest
import inspect
import re
import shutil
import sys

import pytest

import keras_selcurr
from keras_selcurr.sklearn import SelectiveClassifier

PUBLIC = [*(getattr(keras_selcurr, name) for name in keras_selcurr.__all__), SelectiveClassifier]
each_public_name = pytest.mark.parametrize("public", PUBLIC, ids=lambda each: each.__name__)


def documented(public):
    methods = (m for name, m in vars(public).items() if name[0] != "_" and inspect.isfunction(m))
    is_ours = lambda method: method.__module__ == public.__module__  # noqa: E731
    return [public, *(method for method in methods if method.__doc__ and is_ours(method))]


@each_public_name
def test_every_argument_is_listed(public):
    is_error = isinstance(public, type) and issubclass(public, Exception)
    for each in [] if is_error else documented(public):
        listed = re.findall(r"^    (\w+): ", inspect.getdoc(each), re.MULTILINE)
        assert set(inspect.signature(each).parameters) - {"self"} <= set(listed), each
    assert ">>>" in public.__doc__


@pytest.mark.slow
@each_public_name
def test_the_examples_work(public, digits_run, tmp_path, monkeypatch):
    shutil.copytree(digits_run.path, tmp_path / "runs/digits")
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    names = vars(sys.modules[public.__module__]).copy()
    for test in doctest.DocTestFinder().find(public, globs=names):
        runner.run(test)
    assert runner.tries
    assert not runner.failures
