"""Cells as loggers, spreadsheets and DataFrames hold them."""

import re
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import delaylib as dl

COLUMNS = {"inputs": ["steam", "feed"], "output": "purity", "time": "time"}
rng = np.random.default_rng(0)
U = np.column_stack([rng.normal(20, 3, 40).round(3), rng.normal(0, 3, 40).round(3)])
TIMES = np.arange(3, 40, 4)
Y = rng.normal(90, 3, len(TIMES)).round(2)
DATES = pd.date_range("2024-05-14 23:30", periods=40, freq="min")
CLEAN = pd.DataFrame(
    {"time": DATES, "steam": U[:, 0], "feed": U[:, 1], "purity": pd.Series(Y, TIMES)},
    index=range(40),
)
FAST, LAB = CLEAN.drop(columns="purity"), CLEAN[["time", "purity"]].dropna()


def text(frame=CLEAN, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def check(record, inputs=(), outputs=()):
    """It is the clean record, but for steam in the rows `inputs`, and the `outputs` so numbered."""
    u = U.copy()
    u[list(inputs), 0] = np.nan
    assert_array_equal(record.u, u)
    assert_array_equal(record.y, np.delete(Y, list(outputs)))
    assert_array_equal(record.times, np.delete(TIMES, list(outputs)))
    assert record.stamps is None or record.sample_time == 60


def spoilt(cell):
    frame = CLEAN.astype(object)
    frame.loc[[5, 6], "steam"] = frame.loc[7, "purity"] = cell
    return frame


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "plant.csv").write_bytes(content.encode())
        return dl.read_record(tmp_path / "plant.csv", **COLUMNS | options)

    return read


@pytest.fixture
def book(tmp_path):
    def book(frame=CLEAN, formats=(), cells=(), part=None, change=None):
        path, workbook = tmp_path / "plant.xlsx", openpyxl.Workbook()
        sheet = workbook.active
        for row in [frame.columns, *frame.astype(object).where(frame.notna(), None).to_numpy()]:
            sheet.append(list(row))
        for column, form in dict(formats).items():
            for cell in sheet[column]:
                cell.number_format = form
        for place, value in dict(cells).items():
            sheet[place] = value
        workbook.save(path)
        with zipfile.ZipFile(path) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in parts.items():
                archive.writestr(name, change(content) if part and part in name else content)
        return path

    return book


@pytest.mark.parametrize("code", [-999, -999.25, -9999, 9999, -99.9, 1e30, -3.4e38, 9.96921e36])
def test_37_a_code_in_a_file_is_missing_and_counted(read, code):
    record = read(text(spoilt(code)))
    check(record, [5, 6], [1])
    assert record.notes[0].startswith("2 value(s) of steam are a code")
    assert read(text(spoilt(code)), keep_codes=True).u[5, 0] == pytest.approx(code)


def test_37_a_column_of_codes_only_is_refused(read):
    with pytest.raises(ValueError, match=r"only codes .* 'steam'"):
        read(text(CLEAN.assign(steam=-9999)))


@pytest.mark.parametrize(
    "form", ["0.00 kg/h", "0.0 m", "#,##0.0 s", "General mm", "0 d;-0 d", '0.0 "m3/h"', "0.0E+00 h"]
)
def test_38_a_unit_in_the_format_leaves_the_number(book, form):
    check(dl.read_record(book(formats={"B": form, "C": form, "D": form}), **COLUMNS))
    timed = book(CLEAN.assign(time=60 * np.arange(40)), {"A": form})
    check(dl.read_record(timed, **COLUMNS))


@pytest.mark.parametrize(
    "form", ["yyyy-mm-dd hh:mm:ss.000", "[$-409]m/d/yy h:mm AM/PM;@", r"dd\.mm\.yyyy\ hh:mm"]
)
def test_38_dates_stay_dates(book, form):
    assert list(dl.read_record(book(formats={"A": form}), **COLUMNS).stamps) == list(DATES)


@pytest.mark.parametrize("form", ["yyyy-mm-dd", "[h]:mm", "kg/h"])
def test_38_dates_are_never_values(book, form):
    with pytest.raises(ValueError, match=f"'steam'.*format from '{re.escape(form)}'"):
        dl.read_record(book(formats={"B": form}), **COLUMNS)


@pytest.mark.parametrize("cell", ["#N/A", "#DIV/0!", "NA", "N/A", "NULL", "None", "=1+1", "Bad"])
def test_39_cells_with_no_number_are_counted(read, book, cell):
    frame = spoilt(cell)
    for record in (read(text(frame)), dl.read_record(book(frame, {"D": "0.0"}), **COLUMNS)):
        check(record, [5, 6], [1])
        assert re.match(r"2 cell\(s\) of steam.*row 7", record.notes[0])
        assert re.match(r"1 cell\(s\) of purity.*row 9", record.notes[-1])


@pytest.mark.parametrize("word", ["#N/A", "NA", "-"])
@pytest.mark.parametrize("end", ["", "\n\n"])
@pytest.mark.parametrize("marks", [{}, {"sep": ";", "decimal": ","}])
def test_39_a_word_between_the_results_is_counted(read, word, end, marks):
    check(record := read(text(na_rep=word, **marks) + end))
    assert re.match(rf"30 cell\(s\) of purity.*row 2: purity is '{word}'", record.notes[0])


def test_39_a_formula_gives_its_stored_value(book):
    def store(sheet):
        sheet = re.sub(rb"<f>1</f><v ?/>", b"<f>1</f><v>%.3f</v>" % U[0, 0], sheet)
        return sheet.replace(b'<c r="D2">', b'<c r="D2" t="str">')

    path = book(cells={"B2": "=1", "D2": '=""'}, part="sheet1", change=store)
    check(record := dl.read_record(path, **COLUMNS))
    assert record.notes == ()


@pytest.mark.parametrize("name", ["NA", "null", "None", "nan"])
def test_39_a_heading_is_never_missing(read, book, name):
    frame = CLEAN.rename(columns={"purity": name})
    check(read(text(frame), output=name))
    check(dl.read_record(book(frame), **COLUMNS | {"output": name}))


@pytest.mark.parametrize("end", ["\r", "\r\n", "\n"])
@pytest.mark.parametrize("sep", [",", ";", "\t"])
@pytest.mark.parametrize("title", ["", "Plant 3\n\n"])
def test_40_line_ends_with_an_empty_first_cell(read, end, sep, title):
    content = title + text(CLEAN[["purity", "steam", "feed", "time"]], sep=sep)
    check(read(content.replace("\n", end)))
    check(read(content.replace("\n", end), time=None))


@pytest.mark.parametrize("title", ['"Plant 3', 'Line,"6 inch', '6" line', '"A\nB"', '"A" line\n"B'])
@pytest.mark.parametrize("quoting", [0, 1])
def test_45_a_stray_quote_in_a_title(read, title, quoting):
    check(read(f"{title}\n{text(quoting=quoting)}"))


def test_45_a_heading_on_two_lines(read):
    frame = spoilt("Bad").rename(columns={"steam": "steam\n(t/h)"})
    record = read(text(frame), inputs=["steam (t/h)", "feed"])
    check(record, [5, 6], [1])
    assert "row 7" in record.notes[0]


@pytest.mark.parametrize("part", ["sheet1", "workbook.xml", "styles", "Content_Types"])
@pytest.mark.parametrize("change", [lambda xml: xml[:-200], lambda xml: b""])
def test_45_a_damaged_part_is_one_line(book, part, change):
    with pytest.raises(ValueError, match=r"^cannot read .*plant.xlsx: it is damaged.*CSV$"):
        dl.read_record(book(part=part, change=change), **COLUMNS)


def test_45_damaged_bytes_give_an_error_or_the_record(book):
    whole = (path := book()).read_bytes()
    for start in range(0, len(whole), len(whole) // 20):
        for content in (whole[:start], whole[:start] + bytes(20) + whole[start + 20 :]):
            path.write_bytes(content)
            try:
                check(dl.read_record(path, **COLUMNS))
            except ValueError as error:
                assert re.fullmatch("cannot read .*", str(error))


@pytest.mark.parametrize("place", ["XFD20000", "XFD1", "B20000"])
def test_45_a_far_off_cell_costs_no_memory(book, place):
    dl.read_record(book(), **COLUMNS)  # so that imports are not measured
    path = book(cells={place: "x"})
    tracemalloc.start()
    record = dl.read_record(path, **COLUMNS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    check(record)
    assert peak < 10e6


@pytest.mark.parametrize("unit", [" t/h", "%", " °C", "m3/h", " eV"])
def test_a_unit_in_every_cell(read, unit):
    frame = CLEAN.assign(steam=[f"{value}{unit}" for value in U[:, 0]])
    check(record := read(text(frame)))
    assert record.units == {"steam": unit.strip()}
    check(read(text(frame, sep=";").replace(".", ",")))


def test_a_currency_before_every_number(read):
    prices = [f"${value}".replace("$-", "-$") for value in U[:, 1]]
    check(read(text(CLEAN.assign(feed=prices))))


def test_flags_and_mixed_units_are_not_numbers(read):
    check(read(text(spoilt("12.5 Bad"))), [5, 6], [1])
    with pytest.raises(ValueError, match=r"steam has mixed units \('t/h', 'kg/h'"):
        read(text(CLEAN.assign(steam=["1 t/h", "900 kg/h"] * 20)))


def test_full_width_digits(read):
    wide = {ord(plain): ord(plain) + 0xFEE0 for plain in "0123456789.-"}
    check(read(text(CLEAN.assign(feed=[str(value).translate(wide) for value in U[:, 1]]))))


FRAMES = {
    "a time column": ([CLEAN], "time"),
    "times as text": ([CLEAN.astype({"time": str})], "time"),
    "a named index": ([CLEAN.set_index("time")], "time"),
    "an index alone": ([CLEAN.drop(columns="time").set_axis(DATES)], None),
    "periods": ([CLEAN.drop(columns="time").set_axis(DATES.to_period("min"))], None),
    "a zone": ([CLEAN.set_index("time").tz_localize("Europe/Paris")], None),
    "nullable types": ([CLEAN.convert_dtypes()], "time"),
    "categories": ([CLEAN.astype("category")], "time"),
    "shuffled, with one label": ([CLEAN.sample(frac=1, random_state=0).set_axis([0] * 40)], "time"),
    "two": ([LAB, FAST], "time"),
    "two indexes": ([FAST.set_index("time"), LAB.set_index("time").rename_axis("taken")], None),
    "an index and a column": ([FAST.drop(columns="time").set_axis(DATES), LAB], "time"),
    "a series": ([FAST, LAB.set_index("time").purity], "time"),
    "no time": ([CLEAN], None),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_43_a_frame_stands_for_a_file(kind):
    frames, time = FRAMES[kind]
    record = dl.read_record(*frames, **COLUMNS | {"time": time})
    check(record)
    assert (record.stamps is None) == (kind == "no time")


def test_43_a_frame_beside_a_file(tmp_path):
    for saved, frame in ((FAST, LAB), (LAB, FAST.set_index("time"))):
        (path := tmp_path / "plant.csv").write_text(text(saved))
        check(dl.read_record(path, frame, **COLUMNS))
        check(dl.read_record(frame, path, **COLUMNS))


@pytest.mark.parametrize("cell", [-9999.0, np.inf, "Bad"])
def test_43_a_frame_is_cleaned_but_not_changed(cell):
    frame = spoilt(cell).infer_objects()
    check(dl.read_record(frame, **COLUMNS), [5, 6], [1])
    pd.testing.assert_frame_equal(frame, spoilt(cell).infer_objects())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (U, r"ndarray.*Record\(u, y, times\)"),
        (FAST, "the frame has no column 'purity'"),
        (CLEAN.assign(steam=DATES), "no number under 'steam'"),
        (CLEAN[:0], "no number under 'steam'"),
    ],
)
def test_43_other_data_get_the_remedy(data, message):
    with pytest.raises(ValueError, match=message):
        dl.read_record(data, **COLUMNS)


def read_as(form, frame, folder, **options):
    if form == "xlsx":
        frame.to_excel(source := folder / "a.xlsx", index=False)
    elif form != "frame":
        (source := folder / "a.csv").write_text(text(frame, sep=form), encoding="utf-8")
    return dl.read_record(frame if form == "frame" else source, **COLUMNS, **options)


@pytest.mark.parametrize("form", [",", ";", "xlsx", "frame"])
def test_a_result_beyond_a_limit_is_that_limit(form, tmp_path):
    cells = ["<2.5", "< 2,5", "≤2.5", "<=2.5", ">100", "≥ 100", "<-1", 3.5, "<LOD", 2.5]
    record = read_as(form, CLEAN.assign(purity=pd.Series(cells, TIMES)), tmp_path)
    assert record.y.tolist() == [2.5, 2.5, 2.5, 2.5, 100, 100, -1, 3.5, 2.5]
    assert record.censored.tolist() == [-1, -1, -1, -1, 1, 1, -1, 0, 0]
    assert "7 result(s) of purity are beyond a limit" in "".join(record.notes)


@pytest.mark.parametrize("cell", ["<2.5", 0])
def test_a_run_of_limits_or_a_shutdown_is_not_taken_for_held_values(cell):
    frame = CLEAN.assign(purity=[*(90 + U[:15, 1]), *[cell] * 25])
    assert len(dl.read_record(frame, **COLUMNS).y) == 40


@pytest.mark.parametrize("form", [",", "xlsx", "frame"])
@pytest.mark.parametrize(("on", "off"), [(1, 0.5), ("ON", "off"), (True, False)])
def test_a_named_shutdown_is_left_out(form, on, off, tmp_path):
    states = pd.Series([on] * 10 + [off] * 10 + [on] * 20)
    for column in (states, states[[10, 20]]):  # the second is logged only when it changes
        record = read_as(form, CLEAN.assign(state=column), tmp_path, running="State")
        assert_array_equal(record.u, np.where((states == off).to_numpy()[:, None], np.nan, U))
        assert_array_equal(record.times, np.delete(TIMES, [2, 3, 4]))
        assert "3 output(s) during a shutdown are left out." in record.notes


def test_running_may_be_an_input_and_must_be_a_column():
    record = dl.read_record(FAST, LAB, **COLUMNS, running="Feed")
    assert_array_equal(record.times, TIMES[U[TIMES, 1] >= 1])
    with pytest.raises(ValueError, match="no column 'state'"):
        dl.read_record(CLEAN, **COLUMNS, running="state")
    with pytest.raises(ValueError, match="while state is 1 or more"):
        dl.read_record(CLEAN.assign(state=0), **COLUMNS, running="state")
