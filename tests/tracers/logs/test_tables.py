import pytest
from support.logs import ACCESSES, SAMPLES, read

from captures.errors import InputError
from tracers.logs import NO_FORMAT, read_table

CSV = SAMPLES["table"]


def rows_as(line_of):
    return "".join(line_of(*access) + "\n" for access in ACCESSES)


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace(",", "\t"),
        CSV.replace(",4,", ",4.00E+00,"),
        "sep=;\n" + CSV.replace(",", ";"),
        CSV.replace(",", "   "),
        CSV.replace(",", " , ").upper(),
        "Address and value dump,,,\n,,,\n\n" + CSV.replace("\n", "\n,,,\n") + "Total,7,,\n",
        CSV + "# R,4,0x1,0x2\n" + CSV.splitlines()[0] + "\n",
        "".join(f"> {line}\n" for line in CSV.splitlines()),
        "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.splitlines()),
        "| R/W | Size | Address | Data |\n|--|--:|---|---|\n" + rows_as("| {} | {} | `{:#x}` | `{:#x}` |".format),
        "Access;Bits;PhysAddr;Value\n" + rows_as(lambda k, w, a, v: f"{k};{8 * w};{a};{v:,}"),
        "op,addr (hex),value (hex)\n" + rows_as(lambda k, w, a, v: f"{k}{8 * w},{a:X},{v:08x}"),
        "is_write,width,addr,value\n" + rows_as(lambda k, w, a, v: f"{k == 'write'},{w}.0,{a:x}h,{v:#x}"),
        "[\n" + SAMPLES["jsonl"].upper().replace("}", "},") + "]\n",
    ],
)
def test_tables_as_people_write_them(text):
    log = read(text)
    assert (log.accesses, log.notices) == (ACCESSES, "")


def test_other_columns_and_a_cell_of_two_lines():
    log = read(
        'Time (µs);CPU;Device;Register;Op;Value;Comment\n1,5;cpu2;ane;TCR;R;0x1 // was 0;"two\nlines"\n'
        '2;;ane;0x10;W;2;5" disk\n3;;ane;0x10;W;3;\n'
    )
    assert log.events == [
        {"time_ns": 1500, "kind": "read", "cpu": 2, "device": "ane", "name": "TCR", "value": 1, "line": 2}
        | {"note": "was 0; two\nlines"},
        {"time_ns": 2000, "kind": "write", "device": "ane", "offset": 16, "value": 2, "line": 4, "note": '5" disk'},
        {"time_ns": 3000, "kind": "write", "device": "ane", "offset": 16, "value": 3, "line": 5},
    ]


def test_a_column_with_letters_is_hexadecimal_and_says_so():
    log = read("op,addr,value\nW,26b820060,10\nW,20,ff\n")
    assert log.accesses == [("write", None, 0x26B820060, 0x10), ("write", None, 0x20, 0xFF)]
    assert "value column is read as hexadecimal, since line 3 has ff" in log.notices


@pytest.mark.parametrize(
    ("text", "doubted"),
    [
        ("op,addr,value\nW,40001000,10\nW,40001004,1\n", ["addr", "value"]),
        ("op,addr,value\nW,0x10,10\n", ["value"]),
        ("op,addr,value\nW,4096,10\n", []),
        ("op,addr,value_dec\nW,0x10,10\n", []),
        ("op,addr,value\n" + "".join(f"W,0x10,{n}\n" for n in range(10, 40)), []),
    ],
)
def test_digits_that_may_be_hexadecimal_are_not_read_as_decimal_in_silence(text, doubted):
    log = read(text)
    assert log.events[0]["value"] == 10
    assert [notice.split()[1] for notice in log.info.notices if "read as decimal" in notice] == doubted


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("op,addr,value\nW,26b820060,10\n", "line 2: 10 may be decimal or hexadecimal"),
        ("op,addr,value\nW,0x10,00000010\n", "line 2: 00000010 may be decimal or hexadecimal"),
        ("op,addr,value\nW,0x10,0x20\nW,0x10,ff\nW,0x10,10\n", "line 4: 10 may be"),
        ("op,width,addr,value\nW,8,0x10,0x1\n", "line 2: a width of 8 may be bits or bytes"),
        ("addr,value\n0x10,0x1\n", "line 2: no column says whether this is a read or a write"),
        ("op,addr,value,Value\nW,0x10,0x1,0x2\n", "two columns are called 'value'"),
    ],
)
def test_an_ambiguity_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "row",
    [
        "W,4,1.04E+10,0x1",
        "W,4,0x10,-1",
        "W,4,0x10,16 k",
        "W,4,0x10,0x12 34",
        "W,4,0x10,",
        "W,4,0x10",
        "X,4,0x10,0x1",
        "W,3,0x10,0x1",
        "W,4,0x10,1,234",
    ],
)
def test_a_bad_row_is_reported(row):
    log = read(f"{CSV}{row}\n")
    assert (log.accesses, log.account["unreadable_lines"]) == (ACCESSES, [9])


@pytest.mark.parametrize(
    "line", ['{"kind": "read", "ad', '{"kind": "write", "addr": 1}', '{"addr": 1, "value": 2}', '{"a":' * 100_000]
)
def test_a_bad_object_is_reported(line):
    log = read(f'{SAMPLES["jsonl"]}{{"version": 2}}\n{line}\n')
    assert (log.accesses, log.account["other"], log.account["unreadable_lines"]) == (ACCESSES, 1, [9])


def test_words_behind_a_hexadecimal_value_are_a_note():
    (event,) = read("op,addr,value\nW,1.6E+01,0x1f enable it\n").events
    assert (event["addr"], event["value"], event["note"]) == (16, 0x1F, "enable it")


@pytest.mark.parametrize(
    ("separator", "times", "doubted"),
    [(";", ("512", "1.024"), True), (";", ("0.512", "1.024"), False), (",", ("512", "1.024"), False)],
)
@pytest.mark.parametrize("repeats", [1, 200])
def test_a_point_between_semicolons_may_mark_thousands(separator, times, doubted, repeats):
    rows = ["time_us op addr value", *(f"{time} W 0x10 0x1" for time in times * repeats), ""]
    log = read("\n".join(rows).replace(" ", separator))
    assert log.events[1]["time_ns"] == 1024
    assert ("as in 1.024 on line 3, may mark thousands" in log.notices) == doubted


def test_a_time_without_a_unit_is_left_out():
    log = read("time,op,addr,value\n15,W,0x10,0x1\n")
    assert "time_ns" not in log.events[0]
    assert "has no unit" in log.notices


def test_read_table(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text('My sweep;;\r\n\r\n FILE ;Width;\r\na.hwx;16;\r\n;;\r\n"b;c.hwx"\r\n', "utf-16", newline="")
    assert read_table(path, ["file"]) == (["file", "Width"], [(4, ["a.hwx", "16"]), (6, ["b;c.hwx", ""])], ";")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("name,width\na,1\n", "header with the columns file"),
        ("file,w,W\na,1,2\n", "line 1: two columns are called 'w'"),
        ("file,w\na,1,5\n", "line 2: 3 cells under a header of 2"),
    ],
)
def test_read_table_refuses(tmp_path, text, message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=rf"labels\.csv.*{message}"):
        read_table(tmp_path / "labels.csv", ["file"])


@pytest.mark.parametrize(
    "text", ["Notes\nWrite the value to its address first.\nThen wait.\n", "{'kind': 'read', 'addr': 4, 'value': 0}\n"]
)
def test_a_sentence_is_no_header(text):
    assert read(text).info.source == NO_FORMAT
