import socket

import numpy as np
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download import downloader

import keras_selcurr
from keras_selcurr import InputError
from tests.helpers import TINY, digit_images, job_for
from tests.text_preset import sentences, write_preset

X, Y = digit_images()


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """TFDS looks in an empty folder, and any attempt to leave this machine is recorded."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    attempts, resolve = [], socket.getaddrinfo

    def guarded(host, *rest, **options):
        if host != "127.0.0.1":
            attempts.append(host)
            raise OSError("no network in tests")
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert attempts == []


def build(tmp_path, name, features, splits):
    tfds.dataset_builders.store_as_tfds_dataset(
        name=name,
        version="1.0.0",
        features=tfds.features.FeaturesDict(features),
        split_datasets={split: list(enumerate(rows)) for split, rows in splits.items()},
        data_dir=tmp_path / "tfds",
        download_config=tfds.download.DownloadConfig(try_download_gcs=False),
        disable_shuffling=True,
    )
    return f"tfds:{name}"


@pytest.mark.slow
def test_images_train_end_to_end(tmp_path, no_export):
    names = list("jihgfedcba")
    features = {
        "image": tfds.features.Image(shape=(8, 8, 1)),
        "label": tfds.features.ClassLabel(names=names),
    }
    rows = [{"image": x[..., None], "label": y} for x, y in zip(X[:500], Y, strict=False)]
    source = build(
        tmp_path,
        "some_digits",
        features,
        {"train": rows[:400], "test": rows[400:], "extra": rows[:5]},
    )
    run = keras_selcurr.train(data=source, out=tmp_path / "run", body=TINY, method="plain")
    assert (run.classes, run.metrics["test"]["examples"]) == (names, 100)
    assert run.metrics["test"]["accuracy"] > 0.7


@pytest.mark.slow
def test_texts_train_end_to_end(tmp_path):
    features = {
        "text": tfds.features.Text(),
        "label": tfds.features.ClassLabel(names=["neg", "pos"]),
    }
    rows = [{"text": text, "label": label} for text, label in sentences(200)]
    hidden = [{"text": "good", "label": -1}]
    source = build(
        tmp_path, "some_reviews", features, {"train": rows, "test": hidden, "unsupervised": hidden}
    )
    settings = {"model.frozen": True, "training.learning_rate": 0.05}
    body = str(write_preset(tmp_path / "preset"))
    run = keras_selcurr.train(
        data=source, out=tmp_path / "run", body=body, method="plain", settings=settings
    )
    sizes = run.metrics["data"]["examples"]  # copies stay together, so the shares are not exact
    assert sum(sizes.values()) == 200 and 20 < run.metrics["test"]["examples"] < 60
    assert run.predict(["good good", "bad bad"]).label.tolist() == ["pos", "neg"]


def test_soft_labels_laid_out_like_cifar10_h(tmp_path):
    features = {
        "image": tfds.features.Image(shape=(8, 8, 1)),
        "label": tfds.features.ClassLabel(num_classes=10),
        "soft_label": tfds.features.Tensor(shape=(10,), dtype=np.float32),
    }
    # TFDS's builder gives the split without votes one-hot rows. Many real votes are unanimous.
    soft = np.eye(10, dtype=np.float32)[Y[:130]]
    soft[1:100:2] = 0.9 * soft[1:100:2] + 0.01
    rows = [{"image": X[i, ..., None], "label": Y[i], "soft_label": soft[i]} for i in range(130)]
    job = job_for(
        build(tmp_path, "voted", features, {"train": rows[100:], "test": rows[:100]}), method="hcls"
    )
    assert job.facts.examples == {"train": 80, "validation": 20, "test": 30}
    assert np.array_equal(job.splits.train.votes, soft[job.splits.train.names.astype(int) - 30])


def test_a_pair_of_texts_is_refused():
    from keras_selcurr.data.sources.tfds import _keys

    with pytest.raises(InputError, match="reads one text, but glue/qnli has sentence, question"):
        _keys("glue/qnli", tfds.builder("glue/qnli").info)


@pytest.mark.parametrize(
    "name", ["cifar10", "cifar100", "svhn_cropped", "cats_vs_dogs", "cifar10_h", "imdb_reviews"]
)
def test_the_papers_sets_have_the_features_that_we_read(name):
    from keras_selcurr.data.sources.tfds import _keys

    assert _keys(name, tfds.builder(name).info) == ("text" if "imdb" in name else "image", "label")


def test_a_failed_download_says_so():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))

        class Unreachable(tfds.core.GeneratorBasedBuilder):
            VERSION = tfds.core.Version("1.0.0")

            def _info(self):
                return tfds.core.DatasetInfo(builder=self)

            def _split_generators(self, manager):
                manager.download(f"http://127.0.0.1:{closed.getsockname()[1]}/data.zip")

            def _generate_examples(self):
                yield from ()

        with pytest.raises(InputError, match="unreachable could not be downloaded"):
            job_for("tfds:unreachable")
    assert downloader.MAX_RETRIES == 10  # a caller's own downloads keep TFDS's patience


def test_an_unknown_name_says_so():
    with pytest.raises(InputError, match="no data set cifar11"):
        job_for("tfds:cifar11")
