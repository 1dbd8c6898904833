"""Answers and logs that were added to, saved anew, torn, sorted or sent twice."""

import numpy as np
import pandas as pd
import pytest

from keras_selcurr import InputError
from keras_selcurr.data import tables
from keras_selcurr.data.answers_file import read_answers

CLASSES = ["cat", "dog"]
COLUMNS = ["time", "version", "request", "input", "label", "confidence", "accept", "foreign"]
TIME = "2026-03-01T10:00:00.000+00:00"


def log(count, start="2026-03-11 22:00", step="7min", **columns):
    times = pd.date_range(start, periods=count, freq=step, tz="UTC")
    usual = {
        "time": [time.isoformat(timespec="milliseconds") for time in times],
        "version": 1,
        "request": "",
        "input": [f"text {row}" for row in range(count)],
        "label": "cat",
        "confidence": np.random.default_rng(0).permutation(count) + 0.5,
        "accept": True,
        "foreign": False,
    }
    return pd.DataFrame(usual | columns)


@pytest.fixture
def read(tmp_path):
    def read(content, version=None, classes=CLASSES):
        text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_answers(tmp_path / "a.csv", classes, version)

    return read


@pytest.mark.parametrize("separator, mark", [(",", "."), (";", ","), ("\t", ",")])
@pytest.mark.parametrize("place", [0, 5, 8])
@pytest.mark.parametrize("time", ["2026-03-01T09:00:00.000+00:00", "01.03.2026 09:00"])
def test_the_server_goes_on_after_its_log_was_saved_anew(
    read, capsys, separator, mark, place, time
):
    rows = log(4, input=["a;b", 'say "hi",\nplease', "c", f"\n{TIME},1,,x,dog,1.0,True,False\n"])
    checked = rows[:2].assign(time=time, accept="WAHR")
    checked.insert(place, "truth", ["cat", "dog"])
    text = checked.to_csv(index=False, sep=separator, decimal=mark, lineterminator="\r\n")
    file = read("\ufeff" + text + rows[2:].to_csv(index=False, header=False), version=1)
    assert sorted(file.confidence) == sorted(rows.confidence)
    assert (sorted(file.lines), file.stream.accepted.all()) == ([2, 3, 5, 6], True)
    assert file.lines[file.stream.checked & file.stream.wrong].tolist() == [3]
    assert not capsys.readouterr().err


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("step", [1, -1])
def test_days_may_differ_in_their_columns_and_separator(read, separator, step):
    plain = log(3)[COLUMNS[3:7]]
    checked = plain.assign(truth=["cat", "dog", ""]).iloc[:, ::-1]
    days = [checked.to_csv(index=False, sep=separator), plain.to_csv(index=False)]
    file = read("".join(days[::step]))
    assert file.confidence.tolist() == plain.confidence.tolist() * 2
    assert file.lines[file.stream.checked].tolist() == ([2, 3] if step == 1 else [6, 7])


def test_a_row_with_another_separator_and_no_header_is_named(read):
    with pytest.raises(InputError, match="line 3: cells must be separated by ';'"):
        read("input;label;confidence;accept\nx;cat;0,5;True\ny,dog,0.5,True\n")


@pytest.mark.slow
@pytest.mark.parametrize("text", ["Grüße", 'Hello, "my"\ncard 😀', "0"])
@pytest.mark.parametrize("ending", [b"", b"\n"], ids=["joined", "new line"])
@pytest.mark.parametrize("extra", [[], ["truth"]])
def test_only_the_torn_row_is_lost_wherever_it_breaks_off(read, capsys, text, ending, extra):
    rows = [(TIME, 1, "", text, "cat", confidence, True, False) for confidence in (1.5, 2.5, 3.5)]
    first, torn, last = (tables.to_csv([], [row])[1:].encode() for row in rows)
    header = tables.to_csv(COLUMNS + extra, []).encode()
    for cut in range(1, len(torn) - len(",False\n")):
        for rest, expected in ((last, [1.5, 3.5]), (b"", [1.5])):
            file = read(header + first + torn[:cut] + ending + rest)
            assert sorted(file.confidence) == expected
            assert f"line {3 + text.count(chr(10))}: a row breaks off" in capsys.readouterr().err
    for cut in range(len(torn) - len(",False\n"), len(torn)):  # these may be whole enough
        assert {1.5, 3.5} <= set(read(header + first + torn[:cut] + ending + last).confidence)
    assert sorted(read(header + first + bytes(99) + ending + last).confidence) == [1.5, 3.5]


def test_a_log_in_another_encoding_is_not_taken_for_torn(read):
    with pytest.raises(InputError, match="not UTF-8"):
        read(log(2, input="café").to_csv(index=False).encode("cp1252"))


def test_true_and_false_in_other_languages(read):
    text = "label;accept;foreign;truth\nWAHR;WAHR;FALSCH;FALSCH\nFAUX;FAUX;VRAI;FAUX\n"
    stream = read(text, classes=["False", "True"]).stream
    assert stream.answers.tolist() == ["True", "False"]
    assert stream.accepted.tolist() == stream.wrong.tolist() == (~stream.foreign).tolist() == [1, 0]


def test_one_version_counts_and_by_default_the_last_in_use(read, capsys):
    rows = log(6, version=[1, 1, 3, 3, 2, 2], label=["bird"] * 2 + ["cat"] * 4)
    for saved, lines in ((rows, [6, 7]), (rows[::-1], [3, 2])):
        file = read(saved)
        assert (file.version, file.lines.tolist()) == (2, lines)
        assert "Only version 2 counts: 4 other answers" in capsys.readouterr().err
    assert read(rows, version=3).lines.tolist() == [4, 5]
    with pytest.raises(InputError, match="line 3: version must be a whole number, got ''"):
        read(log(2, version=["1", ""]), version=1)


@pytest.mark.parametrize("later", ["2026-03-01T10:00:02.000+00:00", TIME])
def test_a_retried_request_counts_once(read, later):
    asked = log(
        3, time=TIME, request="r1", input=["hi", "hi", "bye"], confidence=[1, 1, 2], truth=""
    )
    again = asked.assign(time=later, confidence=asked.confidence + 1e-5, truth=["", "", "dog"])
    unnamed = log(2, input="hi", confidence=3)
    reused = log(2, "2026-04-01", request="r2", input=0, confidence=[5, 4])
    file = read(pd.concat([asked, again, unnamed, reused]))
    assert file.confidence.round().tolist() == [1, 1, 2, 3, 3, 5, 4]
    assert file.stream.checked.tolist() == [0, 0, 1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    "spell",
    [
        lambda t: t.isoformat(),
        lambda t: t.tz_convert("Asia/Tokyo" if t.minute % 2 else "UTC").isoformat(),
        lambda t: f"{t:%Y/%m/%d %H:%M}",
        lambda t: f"{t:%d.%m.%y %H:%M}",
        lambda t: f"{t:%d/%m/%Y %H:%M:%S}",
        lambda t: f"{t.month}/{t.day}/{t.year} {t:%I:%M:%S %p}",
        lambda t: f"{t:%d-%b-%Y %H:%M}",
        lambda t: f"{t.timestamp() / 86400 + 25569:.6f}".replace(".", ","),
    ],
)
def test_sorted_rows_are_put_in_time_order(read, spell):
    rows = log(40, "2026-02-25", "611min")
    rows["time"] = [spell(pd.Timestamp(time)) for time in rows.time]
    file = read(rows.sort_values("confidence"))
    assert file.confidence.tolist() == rows.confidence.tolist()
    assert file.times == rows.time.tolist()


@pytest.mark.parametrize("times", [[TIME], [TIME, "2026-03-02"]])
def test_rows_of_one_time_do_not_stay_sorted(read, times):
    file = read(log(400, time=times * (400 // len(times))).sort_values("confidence"))
    assert abs(np.corrcoef(file.confidence[:200], np.arange(200))[0, 1]) < 0.3


def test_times_that_give_no_order(read, capsys):
    days = ["01/02/2026 10:00", "03/02/2026 10:00", "02/03/2026 10:00"]
    assert read(log(3, time=days, confidence=[1, 3, 2])).lines.tolist() == [2, 3, 4]
    with pytest.raises(InputError, match="the day or the month may come first"):
        read(log(3, time=days[::-1]))
    assert read(log(3, time=[30, 10, 20])[["time", "label", "accept"]]).lines.tolist() == [2, 3, 4]
    assert not capsys.readouterr().err
    assert read(log(3, time=["59:01.2", "13:39.8", "14:00.0"])).lines.tolist() == [2, 3, 4]
    assert "line 2: time has no date" in capsys.readouterr().err
