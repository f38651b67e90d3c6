import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollscope.errors import FormatError
from rollscope.formats.tables import read_table, reading, to_csv, to_latex, to_markdown

CLEAN = "name,score\nZoë,1234.5\nb,-0.25\n"


def saved(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("large", [False, True], ids=["csv", "arrow"])
@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param(CLEAN.encode("utf-8-sig"), id="byte-order mark"),
        pytest.param(CLEAN.replace("\n", "\r"), id="old Mac line ends"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param("name;score\r\nZoë;1.234,5\r\nb;-0,25", id="German spreadsheet"),
        pytest.param("sep=;\nname;score\nZoë;1\u202f234,5\nb;−0,25\n", id="French, separator declared"),
        pytest.param('name,score\nZoë,"1,234.50"\nb,(0.25)\n', id="accounting"),
        pytest.param("Results, final\n,\n NAME , Score\n\nZoë, 1234.5\n,\nb,-0.25\n,\n", id="title, gaps"),
        pytest.param("name,score\nZoë,1234.5\nname,score\nb,-0.25\n", id="two files joined"),
        pytest.param("name,score\nZoë,1234.5\nscore,name\n-0.25,b\n", id="joined, columns swapped"),
        pytest.param("# made today\nname,score\nZoë,1234.5,\n# note\nb,-0.25,\n", id="comments"),
    ],
)
def test_every_spelling_gives_the_same_table(tmp_path, monkeypatch, content, large):
    monkeypatch.setattr(reading, "_LARGE_BYTES", 0 if large else 1 << 20)
    table = read_table(saved(tmp_path, content), expect=("name", "score"))
    assert table.text("name") == ["Zoë", "b"]
    codes, names = table.labels("name")
    assert [names[code] for code in codes] == ["Zoë", "b"]
    assert table.numbers("score").tolist() == [1234.5, -0.25]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("rows_before", [0, 12_000])
def test_text_that_is_not_utf8_is_refused_wherever_it_starts(tmp_path, encoding, rows_before):
    text = "name,score\n" + f"{'a' * 100},1\n" * rows_before + "Zoë,2\nZoé,3\n"
    with pytest.raises(FormatError, match=r"table\.csv .*UTF-8"):
        read_table(saved(tmp_path, text.encode(encoding)))


def test_a_title_is_skipped_without_expected_names(tmp_path):
    table = read_table(saved(tmp_path, "My results;;\n\na;b;c\n1,5;2;3\n4;5;6\n"))
    assert table.columns == ("a", "b", "c")
    assert table.numbers("A").tolist() == [1.5, 4]
    assert table.lines.tolist() == [4, 5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name;score\na;1,234\nb;7\n", "line 2, column score: '1,234' could be 1.234 or 1234"),
        ("name,score\na,1\nb,high\n", "line 3, column score: 'high' is not a number"),
        ("name,score\na,1,5\nb,2\n", "line 2: the row has more cells"),
        ("name,points\na,1\n", "no column 'score'. Its columns are: name, points"),
        ("score,score\n1,2\n", "two columns named 'score'"),
        ("\n\n", "is empty"),
        (b"PK\x03\x04rest", "Save the sheet as CSV"),
    ],
)
def test_what_cannot_be_read_safely_names_its_cause(tmp_path, content, message):
    with pytest.raises(FormatError, match=message):
        read_table(saved(tmp_path, content)).numbers("score")


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(
        st.tuples(st.text('ab,;"=+-@é', min_size=1), st.floats(allow_nan=False, allow_infinity=False)),
        min_size=1,
        max_size=6,
    )
)
def test_written_csv_reads_back(tmp_path_factory, rows):
    path = saved(tmp_path_factory.mktemp("round"), to_csv(["name", "score"], rows))
    table = read_table(path, expect=("name", "score"))
    assert list(zip(table.text("name"), table.numbers("score"), strict=True)) == rows


def test_a_users_text_stays_text_in_every_export():
    assert to_csv(["@a"], [["-x"], [-1.5], [math.nan]]).split() == ["'@a", "'-x", "-1.5", '""']
    assert "| a\\|b \\<img\\> \\[x\\](y) |" in to_markdown(["n"], [["a|b\n<img> [x](y)"]])
    latex = to_latex(["n"], [[r"\input{x}_50%"]], notes=["one\n\\two"])
    assert r"\textbackslash{}input\{x\}\_50\% \\" in latex
    assert latex.splitlines()[0] == r"% one \textbackslash{}two"
