import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from macstate import InputError
from macstate.core import grid
from macstate.core.numbers import Notation
from macstate.core.tables import distinct, numeric_table, read_frame


def parse(path):
    table = numeric_table(path, grid.open_grids(path)[0])
    blocks = list(table.blocks())
    values = np.vstack([block.numbers(np.flatnonzero(table.numeric))[0] for block in blocks])
    return table.names, values[~np.isnan(values).all(axis=1)].tolist()


CLEAN = "gene,a,bé\nTNF,1.5,2000\nIL6,0,3.25\nCD14,7,8\n"
VALUES = [[1.5, 2000], [0, 3.25], [7, 8]]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("2000", '"2,000"'),
        CLEAN.rstrip(),
        "Counts, by gene\n\n" + CLEAN,
        "Table 1,,\nExported,2026-01-02,\n" + CLEAN,
        "sep=,\n" + CLEAN,
        CLEAN.replace("TNF", "\x1b[31mTNF\x1b[0m"),
        CLEAN.replace("2000", "\uff12\uff10\uff10\uff10"),
        "# made by a tool, version 2\n" + CLEAN + "End of report\n",
        ",group,group\n" + CLEAN,
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "table.csv").write_bytes(text.encode())
    assert parse(path) == (["gene", "a", "bé"], VALUES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings_and_compression(tmp_path, encoding, pack):
    (path := tmp_path / "table").write_bytes(pack(CLEAN.encode(encoding)))
    assert parse(path) == (["gene", "a", "bé"], VALUES)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("a,b\n", ["", "a", "b"]),
        ("a,b,\n", ["", "a", "b"]),
        ("", ["", "", ""]),
        ("gene,1,2\n", ["gene", "1", "2"]),
        (",1,2\n", ["", "1", "2"]),
        ("1,2\n", ["", "1", "2"]),
        ("#gene,a,b\n", ["#gene", "a", "b"]),
    ],
)
def test_short_numeric_and_absent_headers(tmp_path, header, names):
    (path := tmp_path / "table.csv").write_text(header + CLEAN.partition("\n")[2])
    assert parse(path) == (names, VALUES)


def test_block_size_changes_nothing(tmp_path, monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).random((500, 3)).round(4)).add_prefix("g", axis=0).add_prefix("s")
    frame.to_csv(path := tmp_path / "table.csv")
    monkeypatch.setattr(grid, "BLOCK_BYTES", 1000)
    assert parse(path)[1] == frame.to_numpy().tolist()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "12", "999", "5"], [1234, 12, 999, 5]),
        (["1.234", "12", "999", "1.234.567"], [1234, 12, 999, 1234567]),
        (["1.234", "5.678", "0"], [1.234, 5.678, 0]),
        (["1,234", "0,500", "12"], [1.234, 0.5, 12]),
        (["1.234,5", "2"], [1234.5, 2]),
        (["1 234,5", "−2", "1,5E+03"], [1234.5, -2, 1500]),
        (["1'234.5", "+2", " 3 "], [1234.5, 2, 3]),
    ],
)
def test_number_spellings(cells, values):
    cells = pa.array(cells)
    assert Notation.of(cells).read(cells)[0].tolist() == values


def test_gaps_are_not_text_and_a_foreign_decimal_is():
    values, text = Notation().read(pa.array(["NA", "", "#N/A", "low", "1,5", "2"]))
    assert np.isnan(values[:5]).all()
    assert text.tolist() == [False, False, False, True, True, False]


@given(
    st.lists(st.floats(-1e6, 1e6).map(lambda value: round(value, 2)), min_size=1),
    st.booleans(),
    st.booleans(),
)
def test_formatted_numbers_come_back(values, comma, grouped):
    cells = [format(value, ",.2f" if grouped else ".2f") for value in values]
    cells = pa.array([cell.translate(str.maketrans(".,", ",.")) if comma else cell for cell in cells])
    assert Notation.of(cells).read(cells)[0].tolist() == values


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1" * 20, "not a text table"),
        (gzip.compress(CLEAN.encode() * 50)[:-30], "truncated"),
        (CLEAN.encode() * 9 + b"IL1B,4", "truncated"),
        (CLEAN.encode() * 9 + b"IL1B,4,5,6\n", "IL1B.* has 4 fields"),
    ],
)
def test_damage_is_named(tmp_path, content, cause):
    (path := tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        parse(path)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_sheet_keeps_its_text(tmp_path, suffix):
    rows = [["My experiment"], [], ["sample", "dose", "note"], [" 007", 1.234, "NA"], [], ["'=x", 2]]
    rows = [[*row, None, None, None][:3] for row in rows]
    frame, path = pd.DataFrame(rows), tmp_path / f"sheet{suffix}"
    (frame.to_csv if suffix == ".csv" else frame.to_excel)(path, header=False, index=False)
    assert read_frame(path).to_dict("list") == {
        "sample": ["007", "=x"],
        "dose": ["1.234", "2"],
        "note": ["NA", ""],
    }


def test_semicolons_in_every_row_s_text_are_not_the_separator(tmp_path):
    (path := tmp_path / "sheet.csv").write_text("sample,detail\na,MDM; 4 h\nb,MDM; 8 h\n")
    assert read_frame(path)["detail"].tolist() == ["MDM; 4 h", "MDM; 8 h"]


def test_repeated_names_never_take_an_existing_one():
    assert distinct(["a", "a", "a.1", "a"]) == ["a", "a.2", "a.1", "a.3"]


@pytest.mark.parametrize("rows", [["Mouse 1,5", "Mouse 2,7"], ["Cell 1,0.5,-2", "Cell 2,3,4.25"]])
def test_names_that_end_in_a_number_do_not_make_commas_decimal(tmp_path, rows):
    (path := tmp_path / "sheet.csv").write_text("\n".join([",".join("abc"[: rows[0].count(",") + 1]), *rows, ""]))
    assert read_frame(path).to_numpy().tolist() == [row.split(",") for row in rows]


def test_a_merged_label_belongs_to_each_of_its_rows(tmp_path):
    sheet = pd.DataFrame({"group": list("aaabb"), "sample": list("vwxyz"), "age": range(5)})
    sheet.set_index(["group", "sample"]).to_excel(tmp_path / "sheet.xlsx", startrow=1, startcol=2)
    assert read_frame(tmp_path / "sheet.xlsx")["group"].tolist() == list("aaabb")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gene,a,b,\nTNF,1,2,x\nIL6,3,4,y\n", ["gene", "a", "b", ""]),
        ("a,b,note\nTNF,1,2,\nIL6,3,4,\nCD14,1,2,\nIL1B,1,2,\nMRC1,1,2,x\n", ["", "a", "b", "note"]),
        ("gene a b\nTNF\t1\t2\nIL6\t3\t4\n", ["gene", "a", "b"]),
        ("ENSEMBL,101,102\nTNF,1,2\nIL6,3,4\n", ["ENSEMBL", "101", "102"]),
    ],
)
def test_each_heading_stands_over_its_own_column(tmp_path, text, names):
    (path := tmp_path / "table.txt").write_text(text)
    assert parse(path)[0] == names


@pytest.mark.parametrize("rows", [[300], [300, 400]])
def test_a_quote_that_is_never_closed_swallows_no_rows(tmp_path, rows):
    lines = [f"g{at}\t" + '"' * (at in rows) + f"5 prime\t{at}\n" for at in range(500)]
    (path := tmp_path / "table.txt").write_text("gene\tabout\ta\n" + "".join(lines))
    assert parse(path)[1] == [[at] for at in range(500)]


@pytest.mark.parametrize(("name", "pack"), [("book.xlsx.gz", gzip.compress), ("book.csv", bytes)])
def test_a_workbook_is_known_by_its_content(tmp_path, name, pack):
    pd.DataFrame(VALUES, ["TNF", "IL6", "CD14"], ["a", "b"]).to_excel(book := tmp_path / "book.xlsx")
    (path := tmp_path / name).write_bytes(pack(book.read_bytes()))
    assert parse(path) == (["", "a", "b"], VALUES)
