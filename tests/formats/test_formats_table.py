import itertools
from fractions import Fraction

import numpy as np
import pytest

from ringlet import RingletError
from ringlet.formats import Input, ReadOptions, TableOptions, open_recording

ROWS = "1.5,-2\n1234.5,0.125\n3,4\n"
VALUES = [[1.5, -2], [1234.5, 0.125], [3, 4]]
SEMICOLONS = ROWS.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, channels=2, encoding="utf-8", notify=lambda _: None, **options):
        path = tmp_path / "data.CSV"
        path.write_bytes(text.encode(encoding))
        target = Input("x", "float64", [None, channels], 0)
        recording = open_recording(path, target, notify, ReadOptions(table=TableOptions(**options)))
        return np.concatenate(list(recording.blocks)).tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeff" + ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        "Trial 3; left wrist\n\nx,y\n" + ROWS,
        "Title,\nRate,100\n,\nx,y\ng,-\n" + ROWS,
        "# x,y\n" + ROWS + "# end\n",
        "sep=;\nx;y\n" + SEMICOLONS,
        SEMICOLONS.replace("1234", "1.234"),
        SEMICOLONS.replace("1234", "1\u00a0234").replace("-", "\u2212"),
        SEMICOLONS.replace(";", "\t"),
        ROWS.replace(",", "   "),
        ROWS.replace("\n", ",\n\n,,\n  \n"),
        '"1,5","-2"\n"1234,5","0,125"\n"3","4"',
        '15e-1, -2\n"1,234.5", .125\n+3, 4.',
    ],
)
def test_spellings_of_one_table(read, text):
    assert read(text) == VALUES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_columns_by_name_and_number(read, encoding):
    text = "when,°C,y\n10:00:01,1.5,7\n10:00:02,2.5,8\n"
    assert read(text, encoding=encoding, columns=("3", "°c")) == [[7, 1.5], [8, 2.5]]


HEADERS = {
    "cp1252": ["t,µV", "Höhe,Größe", "température,durée", "a (m/s²),b (m/s²)", "año,señal", "Øst,Høyde", "Café,€"],
    "cp932": ["温度,湿度", "加速度X,センサー"],
    "cp1251": ["температура,давление", "ток,U"],
    **{name: ["x,y", "温度,ток °C"] for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")},
}


@pytest.mark.parametrize("encoding", HEADERS)
@pytest.mark.parametrize("repeats", [1, 100])
def test_headers_in_other_alphabets(read, encoding, repeats):
    for header in HEADERS[encoding]:
        columns = tuple(header.split(","))
        assert read(f"{header}\r\n" + ROWS * repeats, encoding=encoding, columns=columns) == VALUES * repeats


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("separator", ["\u00a0", "\u2019"])
def test_thousands_separators_outside_ascii(read, encoding, separator):
    assert read(SEMICOLONS.replace("1234", f"1{separator}234"), encoding=encoding) == VALUES


@pytest.mark.parametrize(
    ("text", "channels", "message"),
    [
        ("x,y\n1.5,2\n3,\n5,6\n", 2, r"line 3, column 2 \('y'\): the cell is empty"),
        (",2\n" + ROWS, 2, "line 1, column 1: the cell is empty"),
        ("x,y\nabout 1,2\n" + ROWS, 2, "line 2.*'about 1'"),
        ("x,y\nNaN,NaN\n" + ROWS, 2, "line 2.*'NaN'"),
        ('x\n""\n1\n2\n', 1, "line 2.*empty"),
        ("x\nabout 0.5\n1\n2\n", 1, "line 2.*'about 0.5'"),
        (ROWS + "1,2,3\n" + ROWS, 2, "line 4: 3 cell"),
        (ROWS + "1e999,2\n", 2, "line 4.*not a finite number"),
        ("1,5;2\n3.5;4\n", 2, "line 2.*decimal mark"),
        ("1,5;2\n3.500;4\n", 2, "line 2.*ambiguous"),
        ("x;y\n1.234;2\n", 2, "line 2.*ambiguous"),
        ("1,234\t2\n", 2, "line 1.*ambiguous"),
        ("x\n1,5\n2,25\n", 1, "line 2.*ambiguous"),
        ("1,5\n2,05\n", 2, "ambiguous"),
        ("0,1\n1.5,2.5\n", 2, "line 1.*column numbers"),
        ("w,x,y\n1,2,3\n", 2, r"3 column.*--columns.*'w'"),
        ("x,y\n", 2, "no row of numbers"),
        ("Title\nx;y\n1;\n", 1, r"2 column.*--columns"),
        ("PK\3\4\0\0", 2, "not a line of text"),
    ],
)
def test_faults_name_line_and_cause(read, text, channels, message):
    with pytest.raises(RingletError, match=message):
        read(text, channels)


def test_options_settle_ambiguity(read):
    assert read("1.234;2\n", decimal=",") == [[1234, 2]]
    assert read("1.234;2\n", decimal=".") == [[1.234, 2]]
    assert read("x\n1,5\n2\n", 1, decimal=",") == [[1.5], [2]]
    assert read("0,1\n1.5,2.5\n", first_line=2) == [[1.5, 2.5]]
    assert read("512,498\n510,0\n") == [[512, 498], [510, 0]]


def test_total_row_is_not_a_frame(read):
    with pytest.raises(RingletError, match=r"line 4.*summary"):
        read("day,x\nMon,1\nTue,2\nTotal,3\n", 1, columns=("x",))


def test_what_is_skipped_or_assumed_is_reported(read):
    notices = []
    read("Title\nx,y\n1,2\n\n3,4\n\n", notify=notices.append)
    assert len(notices) == 3
    assert "line 3" in notices[0] and "'x'" in notices[1] and "line 4" in notices[2]


def test_a_late_cell_settles_the_decimal_mark_of_a_long_file(read):
    values = read("1.250;2\n" * 33000 + "0.5;2\n")
    assert values == [[1.25, 2]] * 33000 + [[0.5, 2]]


@pytest.fixture
def timed(tmp_path):
    def timed(header, times, separator=",", rate=None, **options):
        rows = [f"{time}{separator}{row}{separator}7" for row, time in enumerate(times)]
        (tmp_path / "a.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
        notices, reading = [], ReadOptions(rate, table=TableOptions(**options))
        recording = open_recording(tmp_path / "a.csv", Input("x", "float64", [None, 2], 0), notices.append, reading)
        assert np.concatenate(list(recording.blocks)).tolist() == [[row, 7] for row in range(len(times))]
        return recording, " ".join(notices)

    return timed


@pytest.mark.parametrize(
    ("header", "times", "rate", "remark"),
    [
        ("time,x,y", ["0", "0.01", "0.02"], 100, "taken as seconds"),
        ("t,x,y", [f"{row / 256:.3f}" for row in range(300)], 256, "256 Hz"),
        ("Time (ms),x,y", [5, 405, 805], 2.5, "2.5 Hz"),
        ("timestampUs,x,y", [0, 125, 250], 8000, "8000 Hz"),
        ("Zeit,x,y\nmin,g,g", [0, 1, 2], 1 / 60, "Hz"),
        ("timestamp,x,y", [1700000000000, 1700000000020], 50, "milliseconds since 1970"),
        ("when,x,y", ["23:59:59.5", "0:00:00", "0:00:00.5"], 2, "2 Hz"),
        ("", ["2024-03-31T01:59:59+01:00", "2024-03-31T03:00:00+02:00"], 1, "1 Hz"),
        ("time_s,x,y", [0, 1, 2, 8], 0.375, "jumps by 6 s on line 5"),
        ("timestamps,x,y", [0, 10, 20], None, "no unit"),
        ("time,x,y", [0.5, 1, 0.7], None, "back in time on line 4"),
        ("date,x,y", ["01/02/2024", "02/02/2024"], None, "'01/02/2024' on line 2"),
        ("time,x,y", ["10:00:00", "5"], None, "'5' on line 3"),
    ],
)
def test_a_time_column_that_is_no_channel_gives_the_rate(timed, header, times, rate, remark):
    recording, notices = timed(header, times)
    assert recording.rate == (rate and pytest.approx(rate, rel=1e-8)) and remark in notices
    assert recording.channel_names == (("x", "y") if header else ())
    assert list(itertools.islice(recording.timestamps, len(times))) == list(map(str, times))


def test_the_time_column_can_be_named_and_never_overrides_the_models_rate(timed):
    with pytest.raises(RingletError, match="3 column"):
        timed("tick,x,y", [0.5, 1])
    assert timed("tick,x,y", [0.5, 1], time_column="tick")[0].rate == 2
    recording, notices = timed("t;x;y", ["0,5", "1"], ";", rate=100)
    assert recording.rate == 100 and "2 Hz" in notices and "not resampled" in notices


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["-0,5", "1"], ["-0.5", "0.25", "1", "1.75"]),
        (["23:59:59", "00:00:00"], ["23:59:59", "23:59:59.500000", "00:00:00", "00:00:00.500000"]),
        (["2024-01-01", "2024-01-02"], ["2024-01-01", "2024-01-01T12:00:00", "2024-01-02", "2024-01-02T12:00:00"]),
        (["noon", "dusk"], ["noon", "", "dusk", ""]),
    ],
)
def test_times_between_and_after_the_rows(timed, times, expected):
    recording, _ = timed("time;x;y", times, ";")
    assert list(itertools.islice(recording.timestamps.every(Fraction(1, 2)), 4)) == expected


@pytest.mark.parametrize("times", [("0", "5e-324"), ("0", "1e-310"), ("-1e308", "1e308")])
def test_times_too_close_or_too_far_apart_give_no_rate(read, times):
    notices = []
    assert read("t_ms,x\n{},1\n{},2\n".format(*times), channels=1, notify=notices.append) == [[1], [2]]
    assert "gives no rate" in notices[-1]


@pytest.mark.parametrize(
    ("header", "rate"), [("time", None), ("time (days)", 4 / 86400), ("time (s)", 4), ("time\uff08ms\uff09", 4000)]
)
def test_times_that_a_spreadsheet_may_have_counted_in_days_need_a_unit(tmp_path, header, rate):
    (tmp_path / "a.csv").write_text(f"{header},x\n45352.25,1\n45352.5,2\n", encoding="utf-8-sig")
    recording = open_recording(tmp_path / "a.csv", Input("x", "float32", [None], 0), lambda _: None)
    assert recording.rate == pytest.approx(rate)
