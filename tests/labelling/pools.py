"""Small pools whose truth is known, and a person who answers from it."""

import shutil

import numpy as np
import pandas as pd

from keras_selcurr import LabellingProject

CLASSES = ["ant", "Bee fly", "=cat"]
# One kernel on the rows as they are, which takes no time.
QUICK = {"method": "solved", "body": "identity"}


def blobs(count, seed=0, apart=2.4):
    random = np.random.default_rng(seed)
    places = random.integers(0, 3, count)
    x = apart * np.eye(3, 4)[places] + random.normal(size=(count, 4))
    return pd.DataFrame(x.round(3), columns=list("wxyz")), np.array(CLASSES, object)[places]


def begin(folder, data, **terms):
    terms = {"classes": CLASSES, "max_risk": 0.1, "budget": 240, "settings": QUICK} | terms
    return LabellingProject.create(folder, data=data, **terms)


def work(project, truth, until=None, count=50):
    """Answer until nothing is asked, or until questions of a kind come. Return what was asked."""
    asked = []
    while len(questions := project.ask(count)):
        asked.append(questions)
        if questions.kind[0] == until:
            break
        project.answer({example: truth[int(example)] for example in questions.example})
    return pd.concat(asked, ignore_index=True)


def copy_of(folder, tmp_path):
    return LabellingProject(shutil.copytree(folder, tmp_path / "project"))


def aside_in(project):
    return np.load(project.path / "pool.npz")["aside"]
