import json
import os

import pytest
import tokenizers

from keras_selcurr.data.readers.tokens import ExportedTokenizer
from keras_selcurr.data.sources import list_source
from keras_selcurr.models.bodies.tokenizer import Tokenizer
from keras_selcurr.models.bodies.tokenizer_file import as_hugging_face
from keras_selcurr.runs.config.bodies import preset_of
from keras_selcurr.runs.config.schema import DataSettings
from tests.helpers import hub_file, shared

pytestmark = pytest.mark.hub
ODD = [
    "",
    " ",
    "Straße İstanbul ΟΔΟΣ",
    "ﬁn… ½",
    "a\u00a0b\u200bc\x00d\te",
    "雨の日 한국어 мир 😀",
    "word " * 5000,
]


@pytest.fixture(
    scope="module", params=["google-bert/bert-base-cased", "distilbert/distilbert-base-uncased"]
)
def compare(request, tmp_path_factory):
    theirs = tokenizers.Tokenizer.from_file(hub_file(request.param, "tokenizer.json")).compile()
    folder = tmp_path_factory.mktemp("tokenizer")
    Tokenizer.of_body(f"hf://{request.param}", 128).save(folder)
    ours = Tokenizer.load(folder, 128)

    def differing(texts):
        expected = [list(theirs.encode(text).ids) for text in texts]
        expected = [ids[:-1][:127] + ids[-1:] for ids in expected]
        got = [row[row >= 0].tolist() for row in ours.encode(texts)]
        return [text for text, a, b in zip(texts, got, expected, strict=True) if a != b]

    return differing


@pytest.mark.slow
def test_odd_texts_against_hugging_face(compare):
    assert compare(ODD) == []


@pytest.mark.shared
def test_every_wikiart_title_against_hugging_face(compare):
    titles = list_source(str(shared("data/wikiart-titles.csv")), DataSettings()).content
    assert len(titles) == 4105
    assert compare(titles) == []


@pytest.mark.shared
@pytest.mark.parametrize("body", ["minilm", "hf://FacebookAI/roberta-base", "minilm-multilingual"])
def test_the_exported_file_gives_the_same_ids(body, tmp_path):
    if body != "minilm" and not os.environ.get("SELCURR_THOROUGH"):
        pytest.skip("SELCURR_THOROUGH is not set")
    hub_file(preset_of(body).removeprefix("hf://"), "config.json")
    texts = [
        *list_source(str(shared("data/wikiart-titles.csv")), DataSettings()).content,
        *(text.replace("\0", "") for text in ODD),  # KerasHub's byte pairs end at a NUL
        "a.\n\nB \n\n  c\r\n\r\nd",
        "a [SEP] </s>",
        *(f"a {'п' * count} b" for count in (50, 51)),  # WordPiece gives up above 100 bytes
        "안녕하세요" * 3 + " word" * 40,
    ]
    ours = Tokenizer.of_body(body, 30)
    (tmp_path / "tokenizer.json").write_text(json.dumps(as_hugging_face(ours)))
    exported = ExportedTokenizer(tmp_path)
    pairs = zip(texts, ours.encode(texts), strict=True)
    assert [t for t, row in pairs if exported(t).tolist() != row[row >= 0].tolist()] == []
