"""A downloaded body's revision, with a cache that the tests fill and no network."""

import shutil
import types

import huggingface_hub
import keras_hub
import pandas as pd
import pytest

from keras_selcurr import InputError
from keras_selcurr.data.job import NetworkJob
from keras_selcurr.models.bodies.presets import origin
from keras_selcurr.models.encodings import encoding_of
from keras_selcurr.runs.config import bodies
from keras_selcurr.runs.config.load import load_config, to_yaml
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.training.difficulty import Scorer, reference_key
from keras_selcurr.training.fitters import fitter_for
from keras_selcurr.workflows.choose import with_revisions
from keras_selcurr.workflows.prepare import prepare
from keras_selcurr.workflows.resume import resumable
from tests.helpers import ROOT, hub_file, resolved
from tests.text_preset import WORDS, sentences

BODY, OLD, NEW = "hf://Some/body", "a" * 40, "b" * 40
AT_OLD, AT_NEW = f"{BODY}@{OLD}", f"{BODY}@{NEW}"
# By these, a test tells which revision it was given.
WIDTH, ID_OF_GOOD = {OLD: 8, NEW: 16}, {OLD: 5, NEW: 12}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("hub")
    (cache / "models--Some--body/refs").mkdir(parents=True)
    for commit, words, licence in ((OLD, WORDS, "mit"), (NEW, WORDS[::-1], "cc-by-nc-4.0")):
        folder = cache / "models--Some--body/snapshots" / commit
        vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
        backbone = keras_hub.models.BertBackbone(len(vocabulary), 1, 1, WIDTH[commit], 8)
        backbone.save_to_preset(str(folder))
        keras_hub.tokenizers.BertTokenizer(vocabulary).save_to_preset(str(folder))
        (folder / "README.md").write_text(f"---\nlicense: {licence}\n---\n")
    pd.DataFrame(sentences(60), columns=["text", "label"]).to_csv(cache / "t.csv", index=False)
    return cache


@pytest.fixture
def publish(cache, monkeypatch):
    """Make a commit the newest. At first that is OLD."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (main := cache / "models--Some--body/refs/main").write_text(OLD)
    return main.write_text


def asked(cache, **settings):
    return load_config(None, {"data": cache / "t.csv", "body": BODY, "method": "plain"}, settings)


def assert_is_old(encoder):
    assert encoder.width == WIDTH[OLD]
    assert encoder.encoding.prepared(["good"])[0, 1] == ID_OF_GOOD[OLD]


def test_a_runs_config_loads_its_revision_again_and_its_export_names_it(cache, publish, tmp_path):
    (file := tmp_path / "config.yaml").write_text(to_yaml(prepare(asked(cache)).config))
    publish(NEW)
    job = prepare(load_config(file))
    network = fitter_for(job).network
    assert_is_old(network.encoder)
    own = {"source": BODY, "revision": OLD, "licence": "mit"}
    assert network.export_record(SelectiveModel(network).record()).pretrained == {"body": own}

    newest = prepare(load_config(file, None, {"revisions": []}))
    assert (
        newest.config.revisions == (AT_NEW,)
        and len({str(reference_key(NetworkJob.of(each))) for each in (newest, job)}) == 2
    )
    assert prepare(load_config(file, {"body": str(tmp_path)})).config.revisions == ()


def test_a_teacher_and_a_transfer_body_keep_their_revision(cache, publish, tmp_path):
    roles = {"objective.teacher": BODY, "difficulty.transfer_body": BODY, "body": str(tmp_path)}
    used = {"method": "distilled", "difficulty.kind": "transfer", "curriculum.kind": "coverage"}
    job = prepare(asked(cache, **roles, **used))
    assert job.config.revisions == (AT_OLD,)
    assert list(job.config.pretrained_bodies) == ["body", "teacher", "transfer"]
    publish(NEW)
    scorer = Scorer(job)
    assert_is_old(scorer._teacher)
    assert_is_old(scorer._transfer)


@pytest.mark.parametrize("recorded", [(AT_OLD,), ()], ids=["a revision", "none, as in a release"])
def test_a_resumed_run_keeps_what_it_recorded(cache, publish, recorded):
    publish(NEW)
    job = prepare(config := asked(cache))
    stored = job.config.updated({"revisions": recorded})
    run = types.SimpleNamespace(config=lambda: stored, facts=lambda: job.facts, home="run")
    assert resumable(run, job, config).config == stored
    with pytest.raises(InputError, match="revisions was"):
        resumable(run, job, asked(cache, revisions=AT_NEW))


def test_a_revision_that_cannot_be_had_is_not_replaced(cache, publish):
    job = prepare(asked(cache, revisions=f"{BODY}@{'c' * 40}"))
    with pytest.raises(InputError, match=r"Revision c+ was asked for; --set revisions=\[\]"):
        encoding_of(job.facts).fetched(job.config)
    with pytest.raises(InputError, match="revisions must list bodies as hf://NAME@COMMIT"):
        asked(cache, revisions=f"{BODY}@main")
    with pytest.raises(InputError, match=f"--set revisions={AT_OLD}"):
        prepare(asked(cache, body=AT_OLD))


def test_the_origin_of_a_folder_has_no_path(cache, tmp_path):
    folder = shutil.copytree(cache / "models--Some--body/snapshots" / NEW, tmp_path / "mine")
    assert origin(str(folder)) == {"source": "mine", "revision": None, "licence": "cc-by-nc-4.0"}
    (folder / "README.md").write_text("---\n[\n---\n")
    assert origin(str(folder))["licence"] is None


@pytest.mark.parametrize("name", bodies.PRETRAINED)
def test_the_manual_has_each_bodys_source_and_licence(name):
    own = origin(name)
    row = f"| `{name}` | `{own['source']}` | {own['licence']} |"
    assert row in (ROOT / "docs/settings.md").read_text("utf-8")


@pytest.mark.hub
def test_the_default_text_bodys_commit_and_licence_are_the_hubs():
    card = hub_file("sentence-transformers/all-MiniLM-L6-v2", "README.md")
    config = with_revisions(resolved().updated({"body": "minilm"}))
    own = origin(config.at_revision("minilm"))
    assert (
        own["revision"] in card and own["licence"] == huggingface_hub.metadata_load(card)["license"]
    )
