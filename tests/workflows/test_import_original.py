import lzma
import re
import shutil

import h5py
import keras
import numpy as np
import pytest
from scipy.special import expit, softmax

import keras_selcurr
from keras_selcurr import ConfidenceAwareLoss, SelectiveLoss
from keras_selcurr.models.network import load_selective
from keras_selcurr.runs.folder import RunFolder
from tests.helpers import cli, cli_json, shared

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def theirs():
    return np.load(shared("original/cifar10_vgg_0.8_outputs.npz"))


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "cifar10_vgg_0.8.h5"
    path.write_bytes(lzma.decompress(shared("original/cifar10_vgg_0.8.h5.xz").read_bytes()))
    return path


def imported(checkpoint, out, theirs, *more):
    pixels = [
        "--pixel-mean",
        float(theirs["pixel_mean"]),
        "--pixel-std",
        float(theirs["pixel_std"]),
    ]
    cli("import-original", checkpoint, "--out", out, *pixels, *more)
    return keras_selcurr.load(out)


def rewritten(checkpoint, path, change):
    """A copy as the sixth model of a process would name it, with each array through `change`."""

    def renamed(name):
        return re.sub(rb"_(\d+)", lambda number: b"_%d" % (int(number[1]) + 95), name)

    with h5py.File(checkpoint) as old, h5py.File(path, "w") as new:
        new.attrs["layer_names"] = np.array([renamed(name) for name in old.attrs["layer_names"]])
        for layer in old.attrs["layer_names"]:
            names, group = old[layer].attrs["weight_names"], new.create_group(renamed(layer))
            group.attrs["weight_names"] = np.array([renamed(name) for name in names], "S")
            for name in names:
                group[renamed(name)] = change(name.decode(), old[layer][name][()])
    return path


@pytest.mark.shared
def test_outputs_and_losses_equal_the_originals(checkpoint, theirs, tmp_path, no_export):
    run = imported(checkpoint, tmp_path, theirs)
    model = keras_selcurr.load_model(run.path / "model.keras")
    outputs = {name: z.numpy() for name, z in model(theirs["images"]).items()}
    np.testing.assert_allclose(
        softmax(outputs["selective"][:, :-1], 1), theirs["prediction"], atol=1e-4
    )
    np.testing.assert_allclose(expit(outputs["selective"][:, -1]), theirs["selection"], atol=1e-4)
    np.testing.assert_allclose(softmax(outputs["auxiliary"], 1), theirs["auxiliary"], atol=1e-4)
    selective = float(SelectiveLoss(0.8, form="original")(theirs["labels"], outputs["selective"]))
    auxiliary = float(ConfidenceAwareLoss()(theirs["labels"], outputs["auxiliary"]))
    total = (selective + auxiliary) / 2 + float(sum(model.losses))
    expected = [float(theirs[f"{name}_loss"]) for name in ("selective", "auxiliary", "total")]
    assert [selective, auxiliary, total] == pytest.approx(expected, abs=1e-4)
    assert float(SelectiveLoss(0.8)(theirs["labels"], outputs["selective"])) == pytest.approx(
        7.06674, abs=1e-4
    )

    accepted = load_selective(RunFolder(run.path)).predict(theirs["images"])["accept"]
    assert accepted.tolist() == (theirs["selection"] > 0.5).tolist()
    assert "imported without data" in cli("calibrate", run.path, "--coverage", 0.5, status=2).stderr
    images, labels, predicted = (theirs[key][:16] for key in ("images", "labels", "prediction"))
    np.savez(tmp_path / "d.npz", x_train=images, y_train=labels)
    assert run.calibrate(data=tmp_path / "d.npz", coverage=0.5)["coverage"] == 0.5
    assert run.evaluate(tmp_path / "d.npz")["accuracy"] == (predicted.argmax(1) == labels).mean()
    assert run.metrics["method"] == "selectivenet-original"


@pytest.mark.shared
def test_an_svhn_baseline_with_names_that_counted_on(checkpoint, theirs, tmp_path, no_export):
    def untrained(name, values):
        return values * 0 if name in ("dense_2/bias:0", "dense_4/bias:0") else values

    run = imported(
        rewritten(checkpoint, tmp_path / "base.h5", untrained),
        tmp_path / "run",
        theirs,
        "--dataset",
        "svhn",
    )
    assert (run.metrics["method"], run.classes) == ("plain", list("0123456789"))
    logits = keras_selcurr.load_model(run.path / "model.keras")(theirs["images"][:8])
    expected = np.roll(theirs["auxiliary"][:8], 1, axis=1)
    np.testing.assert_allclose(softmax(*keras.tree.flatten(logits), 1), expected, atol=1e-4)


@pytest.mark.shared
@pytest.mark.parametrize(
    ("flags", "arm", "seed"),
    [((), "selectivenet-original", 0), (("--name", "theirs", "--seed", 3), "theirs", 3)],
)
def test_cats_and_dogs_with_data_never_calibrate_on_training_images(
    checkpoint, theirs, tmp_path, no_export, flags, arm, seed
):
    def two_classes(name, values):
        values = values[..., :2] if values.shape[-1] == 10 else values
        return np.tile(values, (4, 1)) / 4 if name == "dense_1/kernel:0" else values

    x, y = theirs["images"], np.array(["cat", "dog"] * 32)
    np.savez(tmp_path / "d.npz", x_train=x[:24], y_train=y[:24], x_test=x[24:], y_test=y[24:])
    file = rewritten(checkpoint, tmp_path / "pets_0.75.h5", two_classes)
    cli("import-original", file, "--out", tmp_path / "run", "--data", tmp_path / "d.npz", *flags)
    run = keras_selcurr.load(tmp_path / "run")
    assert run.metrics["data"]["examples"] == {"train": 24, "validation": 8, "test": 32}
    assert (run.metrics["selector"], run.metrics["validation"]["coverage"]) == ("head", 0.75)
    [row] = cli_json("compare", run.path)["rows"]
    assert (row["arm"], row["seeds"]) == (arm, [seed])
    assert run.metrics["method"] == "selectivenet-original"


@pytest.mark.shared
def test_a_truncated_or_altered_checkpoint_is_named(checkpoint, tmp_path):
    with shutil.copy(checkpoint, tmp_path / "cut.h5").open("rb+") as stream:
        stream.truncate(10**7)
    rewritten(
        checkpoint,
        tmp_path / "grey.h5",
        lambda n, v: v[:, :, :1] if n == "conv2d_1/kernel:0" else v,
    )
    assert "truncated" in refusal(tmp_path / "cut.h5")
    assert "another architecture" in refusal(tmp_path / "grey.h5")


def refusal(path):
    pixels = ["--pixel-mean", 120, "--pixel-std", 60]
    stderr = cli("import-original", path, "--out", path.parent / "run", *pixels, status=2).stderr
    assert not (path.parent / "run").exists()
    return stderr


def test_other_files_are_named(tmp_path):
    (tmp_path / "history.pkl").write_bytes(b"")
    h5py.File(tmp_path / "other.h5", "w").close()
    assert "never opened" in refusal(tmp_path / "history.pkl")
    assert "another architecture" in refusal(tmp_path / "other.h5")
    assert (
        "pixel statistics"
        in cli("import-original", tmp_path / "other.h5", "--out", tmp_path / "run", status=2).stderr
    )
