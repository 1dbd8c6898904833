import json

import keras_hub
import pytest

from keras_selcurr.runs.config import bodies
from tests.helpers import python, write_pictures

PROGRAM = """
import json, sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
from click.testing import CliRunner
from keras_selcurr.cli import main
results = [CliRunner().invoke(main, line.split()) for line in sys.stdin]
print(json.dumps([[result.exit_code, result.stderr] for result in results]))
"""


@pytest.mark.slow
def test_a_wrong_column_path_or_setting_needs_no_tensorflow(digits_run, tmp_path):
    write_pictures(tmp_path / "pictures", size=(70, 70))
    (tmp_path / "t.csv").write_text("review,stars\nfine,3\n")
    (tmp_path / "p.csv").write_text("image,label\npictures/cat/0.png,a\nlost.png,b\n")
    (tmp_path / "s.yaml").write_text("base: {data: nowhere}\ngrid: {seed: [0, 1]}")
    train, run = "train --out @out --data", digits_run.path
    cases = {
        f"{train} @t.csv": "data.text_column",
        f"{train} @nowhere": "nowhere does not exist",
        f"{train} @p.csv": "lost.png: No such file",
        f"{train} @pictures --test-data @nowhere": "nowhere does not exist",
        f"{train} @pictures --body resnet81": "Did you mean resnet18?",
        f"{train} @pictures --body small_cnn": "Did you mean small-cnn?",
        f"{train} @pictures --body nowhere:body": "No module named 'nowhere'",
        f"{train} @pictures --max-risk 0.01": "299 certifying examples",
        f"{train} @pictures --method hcls": "needs votes",
        f"{train} @pictures --method curriculum --set difficulty=@no.csv": "no.csv cannot be read",
        f"{train} digits --method gamblers --set objective.reward=11": "number of classes",
        "score --out @d.csv --data @t.csv": "data.text_column",
        "sweep @s.yaml --out @swept": "nowhere does not exist",
        "import-original @absent.h5 --data digits --out @out": "absent.h5 does not exist",
        f"{train} digits --class-risk 1=0.1": "needs --max-risk",
        f"{train} @pictures --max-risk 0.9 --class-risk cta=0": "Did you mean cat?",
        f"{train} digits --set gate.share=2": "gate.share must be less than or equal to 0.5",
        f"calibrate {run} --coverage 0.5 --class-risk 1=0.1": "needs --max-risk",
        f"evaluate {run} --foreign @nowhere": "nowhere does not exist",
        f"monitor {run} @t.csv": "needs a header with label and accept",
        f"calibrate {run}": "Say where to cut",
        f"calibrate {run} --selector margn": "Did you mean margin?",
        f"calibrate {run} --data @t.csv --coverage 0.5": "data.text_column",
        f"calibrate {run} --coverage 0.5 --body other:body": "got --body other:body",
        f"evaluate {run} --data @nowhere": "nowhere does not exist",
        f"predict {run} @nowhere.png": "nowhere.png does not exist",
        f"predict {run} @t.csv": "the column image",
    }
    commands = "\n".join(cases).replace("@", f"{tmp_path}/")
    results = json.loads(python("-c", PROGRAM, input=commands).stdout)
    for (command, expected), (status, log) in zip(cases.items(), results, strict=True):
        assert (status, expected in log) == (2, True), (command, log)
    assert not (tmp_path / "out").exists()


def test_no_preset_of_keras_hub_is_refused_early():
    refused = [
        name for name in keras_hub.models.Backbone.presets if not bodies.could_be_preset(name)
    ]
    assert refused == ["parseq"]  # it reads an image and a text together, so it is no body
