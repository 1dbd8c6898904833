"""Cells whose meaning depends on other cells, or on the way in which a format stores them."""

import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from keras_selcurr import InputError
from keras_selcurr.data import tables
from keras_selcurr.data.columns.reading import read_in_parts
from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import ReadOptions
from keras_selcurr.data.sources import list_source
from keras_selcurr.data.sources.reviewed import Purpose
from keras_selcurr.data.tables.writing import values
from keras_selcurr.runs.config.schema import DataSettings
from keras_selcurr.runs.facts import Column, Facts, Features
from tests.data.reading import LAYOUT, numbers, texts

WRITERS = {
    ".csv": lambda frame, path: frame.to_csv(path, index=False, sep=";"),
    ".csv.gz": lambda frame, path: frame.to_csv(path, index=False, sep=";"),
    ".xlsx": lambda frame, path: frame.to_excel(path, index=False),
    ".jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    ".parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.fixture(autouse=True)
def short_parts(monkeypatch):
    monkeypatch.setattr("keras_selcurr.data.tables.typed.PART_CHARACTERS", 500)
    monkeypatch.setattr("keras_selcurr.data.tables.separated.PART_CHARACTERS", 10)
    monkeypatch.setattr("keras_selcurr.data.tables.typed._PART_ROWS", 10)


def saved(frame, folder, suffix):
    WRITERS[suffix](frame, folder / f"t{suffix}")
    return folder / f"t{suffix}"


def whole(path):
    return numbers(tables.read_table(path, LAYOUT))


def streamed(path):
    parts = read_in_parts(
        tables.read_parts(path, LAYOUT), lambda _: [Column(name="n", kind="number")]
    )
    values = [values(table.refuse)[0] for table, values in parts]
    assert len(values) > 2
    return np.concatenate(values)


@pytest.mark.parametrize("read", [whole, streamed])
@pytest.mark.parametrize("suffix", WRITERS)
def test_one_cell_settles_the_reading_of_its_whole_column(tmp_path, suffix, read):
    def values(usual, *telling, step):
        frame = pd.DataFrame({"a": "x", "n": [*[usual] * 40, *telling][::step]})
        return read(saved(frame, tmp_path, suffix)).tolist()[::step]

    for step in (1, -1):
        assert values("1.234", "2.500.000", step=step) == [1234] * 40 + [2_500_000]
        assert values("1,234", "2,500,000", step=step) == [1234] * 40 + [2_500_000]
        assert values("1,234", "0,5", step=step) == [1.234] * 40 + [0.5]
        assert values("1.234", "0.5", step=step) == [1.234] * 40 + [0.5]
        assert values("1.234", "0,5", step=step) == [1234] * 40 + [0.5]
        with pytest.raises(InputError, match="n is 1.234, where the point may mark"):
            values("1.234", "0.5", "2.500.000", step=step)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_column_that_shows_nothing_follows_the_others(tmp_path, suffix):
    def first(last):
        frame = pd.DataFrame({"a": "x", "n": ["1.234", last], "m": ["7", "2.500.000"]})
        return numbers(tables.read_table(saved(frame, tmp_path, suffix), LAYOUT))[0]

    assert (first("8"), first("0.5")) == (1234, 1.234)


def test_a_stored_number_has_no_thousands_mark(tmp_path):
    frame = pd.DataFrame({"a": "x", "n": [1.234, "2.500.000"]})
    read = [tables.read_table(saved(frame, tmp_path, s), LAYOUT) for s in (".xlsx", ".jsonl")]
    for table in (*read, tables.frame_table("frame", frame, LAYOUT)):
        assert numbers(table).tolist() == [1.234, 2_500_000]


def test_true_and_false_are_numbers_in_any_language(tmp_path):
    words = ["WAHR", "FALSCH", "Vrai", "faux", "VERDADERO", "FALSO", "ИСТИНА", "ЛОЖЬ", "doğru"]
    path = saved(pd.DataFrame({"a": "x", "n": [*words, "yanlış"]}), tmp_path, ".csv")
    assert numbers(tables.read_table(path, LAYOUT)).tolist() == [1, 0] * 5


def workbook(path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


def test_a_cell_that_pandas_wrote_stays_as_typed(tmp_path):
    typed = ["tile_x1024_y2048.png", "tile_x0000_y0010.png", "tile_x0016_x0032_.png"]
    path = saved(pd.DataFrame({"a": typed}), tmp_path, ".xlsx")
    assert tables.read_table(path, LAYOUT).texts("a") == typed


def test_a_cell_that_excel_escaped_is_unescaped_once(tmp_path):
    stored = {
        "tile_x005F_x1024_y2048.png": "tile_x1024_y2048.png",
        "tile_x005F_x0010_y0.png": "tile_x0010_y0.png",
        "two_x000D_\nlines": "two\r\nlines",
        "_xD83D__xDE00_ _xD83D_": "😀 \ufffd",
    }
    main, kind = "http://schemas.openxmlformats.org/spreadsheetml/2006/main", "sharedStrings"
    with zipfile.ZipFile(workbook(tmp_path / "own.xlsx", [["a"]])) as own:
        parts = {name: own.read(name).decode() for name in own.namelist()}
    strings = "".join(f"<si><t>{text}</t></si>" for text in ["a", *stored])
    rows = "".join(f'<row><c t="s"><v>{i}</v></c></row>' for i in range(len(stored) + 1))
    parts[f"xl/{kind}.xml"] = f'<sst xmlns="{main}">{strings}</sst>'
    parts["xl/worksheets/sheet1.xml"] = (
        f'<worksheet xmlns="{main}"><sheetData>{rows}</sheetData></worksheet>'
    )
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace(
        "</Types>",
        f'<Override PartName="/xl/{kind}.xml" ContentType="application/'
        f'vnd.openxmlformats-officedocument.spreadsheetml.{kind}+xml"/></Types>',
    )
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as book:
        for name, text in parts.items():
            book.writestr(name, text)
    assert tables.read_table(tmp_path / "t.xlsx", LAYOUT).texts("a") == list(stored.values())


def test_a_merged_cell_counts_for_all_that_it_covers(tmp_path):
    rows = [
        ["Week 12"],
        ["a", "measures", None, "truth"],
        [None, "n", "m"],
        ["p0", 1, 2, "cat"],
        [None, 3, None],
        [None, 4, 5],
        ["p1", 6, 7],
        ["A heading"],
        ["p2", 8, 9, "dog"],
    ]
    merged = ["A1:D1", "A2:A3", "B2:C2", "D2:D3", "A4:A6", "B5:C5", "D4:D5", "A8:D8", "D9:D12"]
    layout = tables.Layout("a", lambda names: len({"a", "n"} & names))
    table = tables.read_table(workbook(tmp_path / "t.xlsx", rows, merged), layout)
    assert {name: table.texts(name) for name in ("a", "truth")} == {
        "a": ["p0", "p0", "p0", "p1", "A heading", "p2"],
        "truth": ["cat", "cat", "", "", "", "dog"],
    }
    np.testing.assert_array_equal(numbers(table, "m"), [2, 3, 5, 7, np.nan, 9])


TEXTS = reader_of(Facts(kind="text", classes=["a", "b"]))


@pytest.mark.parametrize("half", ["\ud83d", "\udc80", "\ude00"])
def test_half_a_character_in_a_text_is_replaced(tmp_path, half):
    row, path = {"text": f"thanks {half}", "label": "a", f"note{half}": half}, tmp_path / "t.jsonl"
    path.write_text(json.dumps(row))
    frame = pd.DataFrame([list(row.values())], columns=pd.Index(row, object), dtype=object)
    for source in (str(path), frame, ([row["text"]], ["a"])):
        assert TEXTS.read(list_source(source, DataSettings())).inputs[0] == "thanks \ufffd"
    [(names, items, kept)] = TEXTS.entries(path, ReadOptions(DataSettings(), keep=("note\ufffd",)))
    assert names == items == ["thanks \ufffd"] and values(kept["note\ufffd"]) == ["\ufffd"]
    assert list(TEXTS.for_signature([row["text"], "\ud83d\ude00"])) == ["thanks \ufffd", "😀"]


def test_half_a_character_in_any_column_and_format(tmp_path):
    (tmp_path / "t.jsonl").write_text(json.dumps({"a": "x\ud83d"}))
    (tmp_path / "t.csv").write_text("a\nx\ud83d\n", errors="surrogatepass")
    for path in tmp_path.iterdir():
        assert texts(tables.read_table(path, LAYOUT)) == {"a": ["x\ufffd"]}
    (tmp_path / "t.txt").write_text("x\ud83d\ny", "utf-16", errors="surrogatepass")
    assert list(tables.read_lines(tmp_path / "t.txt", "utf-16")) == ["x\ufffd\n", "y"]
    assert list_source((["x"], ["a\ud83d"]), DataSettings()).classes == ["a\ufffd"]


def test_a_path_that_is_not_utf8_keeps_its_bytes(tmp_path):
    (tmp_path / "t.jsonl").write_text(json.dumps({"a": "caf\udce9.png"}))
    assert tables.read_table(tmp_path / "t.jsonl", LAYOUT).texts("a") == ["caf\udce9.png"]


VALUES = np.arange(120).reshape(30, 4) / 8
NAMES = ["age", "embedding[0]", "embedding[1]", "embedding[2]"]
VECTORS = reader_of(Facts(kind="vector", classes=["a"], features=Features(count=4, names=NAMES)))


def embedded(lists):
    return pd.DataFrame({"age": VALUES[:, 0], "embedding": lists, "label": "a"})


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("lists", [VALUES[:, 1:].tolist(), list(VALUES[:, 1:])])
def test_a_column_of_lists_is_vectors(tmp_path, suffix, lists):
    frame = embedded(lists)
    path = saved(frame, tmp_path, suffix)
    for source in (str(path), frame, (frame.drop(columns="label"), frame.label)):
        for features in (None, NAMES):
            vectors = list_source(
                source,
                DataSettings(),
                Purpose(columns=[Column(name=name, kind="number") for name in features or ()]),
            ).content
            assert vectors.names == NAMES and np.array_equal(vectors.values, VALUES)
    path = saved(frame.iloc[:, ::-1].assign(note="text"), tmp_path, suffix)
    assert np.array_equal(
        [x for part in VECTORS.entries(path, ReadOptions(DataSettings())) for x in part.items],
        VALUES,
    )
    assert np.array_equal(VECTORS.from_python(frame, DataSettings), VALUES)
    assert np.array_equal(VECTORS.from_python(pd.Series(list(VALUES)), DataSettings), VALUES)


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
@pytest.mark.parametrize(
    "cell, message",
    [
        ([1.0, 2.0], r"1: embedding must be a flat list of 3 numbers, got '\[1.0, 2.0\]'"),
        ([1.0, None, 2.0], r"1: embedding\[1\] is missing"),
        (None, r"1: embedding\[0\] is missing"),
    ],
)
def test_a_list_that_does_not_fit_is_named_or_skipped(tmp_path, suffix, cell, message):
    path = saved(embedded([cell, *VALUES[1:, 1:].tolist()]), tmp_path, suffix)
    with pytest.raises(InputError, match=message):
        VECTORS.read(list_source(str(path), DataSettings()))  # a model that met no gap
    first, *others = (
        x
        for part in VECTORS.entries(path, ReadOptions(DataSettings(), skip_broken=True))
        for x in part.items
    )
    assert "1: embedding" in first.reason and np.array_equal(others, VALUES[1:])


@pytest.mark.parametrize("length", [1, 4])
def test_lists_of_another_length_than_the_models_are_refused(length):
    with pytest.raises(InputError, match="row 0: embedding must be a flat list of 3"):
        VECTORS.from_python(embedded(VALUES[:, :length].tolist()), DataSettings)
