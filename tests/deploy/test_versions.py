"""Of a folder of numbered versions, every command takes the highest that is whole."""

import json
import shutil

import pytest

from keras_selcurr import InputError
from keras_selcurr.deploy.location import Location
from keras_selcurr.deploy.server.versions import LatestVersion
from tests.helpers import cli, python, without_tensorflow

ONNX, SAVED_MODEL = "vectors-onnx/1", "vectors/saved_model"


def truncate(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


@pytest.fixture
def models(released, tmp_path):
    """A good version 2 and a truncated version 4."""
    for number in "24":
        shutil.copytree(released / ONNX, tmp_path / "models" / number)
    truncate(tmp_path / "models/4/model.onnx")
    return tmp_path / "models"


@pytest.mark.parametrize("is_sealed", [True, False])
@pytest.mark.parametrize(
    "export, name",
    [
        (ONNX, "model.onnx"),
        (ONNX, "selcurr.json"),
        (SAVED_MODEL, "saved_model.pb"),
        (SAVED_MODEL, "variables/variables.index"),
        (SAVED_MODEL, "assets.extra/selcurr.json"),
    ],
)
def test_a_damaged_version_is_passed_over(released, models, capsys, export, name, is_sealed):
    newest = shutil.copytree(released / export, models / "10")
    if not is_sealed:
        next(newest.rglob("checksums.json")).unlink()
    assert Location.of(models).version == 10
    truncate(newest / name)
    assert Location.of(models).version == 2
    assert f"Version 10 is passed over. {newest / name} is damaged" in capsys.readouterr().err


def test_predict_and_monitor_take_the_good_version(released, models, tmp_path):
    inputs, log = released / "numbers.csv", tmp_path / "log.csv"
    assert cli("predict", models, inputs).stdout == cli("predict", models / "2", inputs).stdout
    label = json.loads((models / "2/selcurr.json").read_text())["classes"][0]
    log.write_text(f"version,request,label,accept\n2,,{label},True\n")
    shutil.copytree(released / SAVED_MODEL, models / "5")
    truncate(models / "5/variables/variables.data-00000-of-00001")
    result = python(*without_tensorflow("monitor", models, log, "--json"))
    assert json.loads(result.stdout)["rows"] == 1


def test_the_server_loads_a_bad_version_once_and_finds_a_new_one_below_it(models, monkeypatch):
    loaded, load = [], Location.load
    monkeypatch.setattr(Location, "load", lambda place: loaded.append(place.version) or load(place))
    latest = LatestVersion(models)
    assert not latest._refresh() and (latest.version.number, loaded) == (2, [4, 2])
    shutil.copytree(models / "2", models / "3")
    assert latest._refresh() and not latest._refresh()
    assert (latest.version.number, loaded) == (3, [4, 2, 3])
    shutil.copy(models / "2/model.onnx", models / "4")
    assert latest._refresh() and latest.version.number == 4
    shutil.rmtree(models / "4")
    assert latest._refresh() and latest.version.number == 3


def test_with_no_good_version_the_damage_of_the_highest_is_named(released, models):
    truncate(models / "2/model.onnx")
    with pytest.raises(InputError, match="4.model.onnx is damaged"):
        LatestVersion(models)
    assert (
        "model.onnx is damaged" in cli("predict", models, released / "numbers.csv", status=2).stderr
    )
