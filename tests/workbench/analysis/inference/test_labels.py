"""Reading tables of labels as people write them."""

from fractions import Fraction

import pytest

from captures.errors import InputError
from workbench.analysis.inference.labels import read_labels
from workbench.api.inference import infer


def column(tmp_path, cells, separator=";"):
    lines = [f"File{separator}size", *(f'{at}.bin{separator}"{cell}"' for at, cell in enumerate(cells))]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    return read_labels(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["0x1F", "", "12", "N/A", "0b11", "-0x2"], [31, None, 12, None, 3, -2]),
        (["0.5", "2.0", "1e3", "\u22121.25"], [Fraction(1, 2), 2, 1000, Fraction(-5, 4)]),
        (["0,5", "1.024,25"], [Fraction(1, 2), Fraction(4097, 4)]),
        (["1,048,576", "1,024", "7"], [1048576, 1024, 7]),
        (["1 024", "2'048", "4_096"], [1024, 2048, 4096]),
        (["(2.5)", "3-", "\uff11\uff12", "1\u00a0024"], [Fraction(-5, 2), -3, 12, 1024]),
        (["1", "#DIV/0!", "inf", "2"], [1, None, None, 2]),
        (["64 bytes", "128 bytes"], [64, 128]),
        (["Yes", "no", "TRUE"], [1, 0, 1]),
        (["ReLU", "none", " relu. "], ["relu", "none", "relu"]),
        (["0xffffffffffffffff", "1"], [2**64 - 1, 1]),
    ],
)
def test_cells(tmp_path, cells, values):
    assert column(tmp_path, cells).labels[0].values == values


def test_an_ambiguous_number_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 3: size is '1,024', which may be a fraction or over a thousand"):
        column(tmp_path, ["8", "1,024"])
    assert column(tmp_path, ["8", "1,024"], ",").labels[0].values == [8, 1024]


def test_a_typo_among_numbers_is_pointed_out(tmp_path):
    assert "line 4: '12o' is not a number" in column(tmp_path, ["8", "9", "12O"]).notices[0]
    table = column(tmp_path, ["8", "9", "12O", "1", "2"])
    assert table.labels[0].values == [8, 9, None, 1, 2] and "line 4: size is '12o'" in table.notices[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,width\na.bin,1\n", "header with the columns file"),
        ("file,width\n", "no rows"),
        ("file,chip\na.bin,h13\n", "no labels"),
        ("file,width\na.bin,1\n./a.bin,2\n", "line 3: ./a.bin is also on line 2"),
        ("file,width\nmissing.bin,1\n", "line 2: .*missing.bin: no such file"),
        ("file,chip,width\nt.csv,h99,1\n", "line 2: unknown chip 'h99'"),
    ],
)
def test_bad_tables_name_the_place(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=f"t.csv: .*{message}"):
        infer(tmp_path / "t.csv")


def test_repeats_totals_and_rows_without_a_file_add_no_support(tmp_path):
    (tmp_path / "t.csv").write_text("file,width\nruns\\a.bin,1\nruns/a.bin,1\n,5\nTotal,7\n")
    table = read_labels(tmp_path / "t.csv")
    assert [row.path for row in table.rows] == [tmp_path / "runs" / "a.bin"] and len(table.notices) == 3
