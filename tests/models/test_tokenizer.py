import pytest
import tokenizers

from keras_selcurr.config.schema import Data
from keras_selcurr.data.sources import list_source
from keras_selcurr.models.tokenizer import Tokenizer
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


def test_odd_texts_against_hugging_face(compare):
    assert compare(ODD) == []


@pytest.mark.shared
def test_every_wikiart_title_against_hugging_face(compare):
    titles = list_source(str(shared("data/wikiart-titles.csv")), Data()).content
    assert len(titles) == 4105
    assert compare(titles) == []
