import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from rollscope.errors import FormatError
from rollscope.formats.reward_files.preferences import read_preferences
from rollscope.formats.reward_files.rex_text import (
    Chain,
    FeatureCounts,
    counts_text,
    read_chain,
    read_counts,
    read_noise_table,
    read_predictions,
    write_chain,
)

QUICK = settings(max_examples=25, deadline=None, derandomize=True, database=None)
TABLES = arrays(np.float64, st.tuples(st.integers(1, 5), st.integers(1, 5)), elements=st.floats(-1e9, 1e9))


def write(folder, text, name="file.txt"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


@pytest.mark.parametrize("zipped", [False, True])
def test_a_chain_drops_impossible_rows_then_the_burn_in_then_thins(tmp_path, zipped):
    rows = ["9,9,-inf"] * 7 + [f"{step},1,{-1 if step == 3 else -5}" for step in range(5050)]
    path = write(tmp_path, "\n".join(rows) + "\n")
    if zipped:
        with zipfile.ZipFile(path := tmp_path / "chain.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(tmp_path / "file.txt", "chain.txt")
    chain = read_chain(path)
    assert chain.samples.tolist() == [[5000, 1], [5020, 1], [5040, 1]]
    assert chain.best.tolist() == [3, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,-3\n" * 20, "20 usable rows.*burn-in of 5000.*--burn-in 2"),
        ("1,2,-3\n1,2,3,-4\n", "ragged: line 2 has 4"),
        ("1,2,-3\n1,2,-3\n1,2", "cut off: its last line, 3"),
        ("1,2,-3\nnan,2,-3\n", "Line 2 .* NaN"),
        ("1,2,-inf\n", "no row with a finite"),
        ("#DIV/0!,2,-3\n", "Line 1 .*#DIV"),
        ("", "no row with a finite"),
        ("w0,w1,logl\n1,2,-3\n", "Line 1 .*'w0'"),
        (b"\x80\x02\x8a\n", "UTF-8"),
    ],
)
def test_a_bad_chain_is_named(tmp_path, text, message):
    with pytest.raises(FormatError, match=message):
        read_chain(write(tmp_path, text))


@pytest.mark.parametrize("text", ["0,5;-2;-1,5\r\n", "0.5\t-2\t-1.5\n", "\ufeff# seed 1\n\n0.5, -2, -1.5,\n"])
def test_rows_open_as_spreadsheets_save_them(tmp_path, text):
    assert read_chain(write(tmp_path, text), burn_in=0).samples.tolist() == [[0.5, -2]]


def test_a_likelihood_that_is_cut_short_cannot_become_the_map(tmp_path):
    chain = read_chain(write(tmp_path, "1,0,-12.5\n0,1,-1"), burn_in=0, thin=1)
    assert chain.best.tolist() == [1, 0]
    assert "cut off" in chain.notes[0]


@QUICK
@given(TABLES)
def test_exported_chains_and_counts_read_back_exactly(tmp_path_factory, table):
    path = tmp_path_factory.mktemp("export") / "file.txt"
    write_chain(path, Chain(samples=table, log_likelihoods=-np.arange(len(table)), best=table[0]))
    assert np.array_equal(read_chain(path).samples, table)
    assert np.array_equal(np.loadtxt(path, delimiter=",", ndmin=2)[:, :-1], table)

    column = table[:, 0]
    written = FeatureCounts(name="", mean=table[0], episodes=table, true_returns=column, lengths=column)
    path.write_text(counts_text(written))
    (counts,) = read_counts(path)
    assert np.array_equal(counts.episodes, table)
    assert np.array_equal(counts.true_returns, column)
    assert not path.read_text().endswith("\n")


@QUICK
@given(st.text("0123456789.,-e \ninfa", max_size=40))
def test_any_text_is_read_or_refused_with_a_message(tmp_path_factory, text):
    path = write(tmp_path_factory.mktemp("any"), text)
    for read in (lambda: read_chain(path, burn_in=0).samples, lambda: read_counts(path)[0].mean):
        try:
            assert np.isfinite(read()).all()
        except FormatError as error:
            assert str(path) in str(error)


def test_counts_in_the_short_and_the_demonstration_forms(tmp_path):
    (short,) = read_counts(write(tmp_path, "1,2,3\r\n10,20,,", "pong_fcounts.txt"))
    assert (short.name, short.mean.tolist(), short.true_returns.tolist()) == (
        "pong_fcounts",
        [1, 2, 3],
        [10, 20],
    )
    demos = read_counts(write(tmp_path, "1,2\n3,4\n5,6\n", "pong_fcount_demos.txt"))
    assert [one.mean.tolist() for one in demos] == [[1, 2], [3, 4], [5, 6]]
    with pytest.raises(FormatError, match="cut off"):
        read_counts(write(tmp_path, "1,2\n1,2\n1,2\n1,2"))


def test_predictions_are_rollout_major_and_minus_one_means_unknown(tmp_path):
    write(tmp_path, "1\n2\n3\n4\n5\n6\n", "a_pred.txt")
    with pytest.raises(FormatError, match=r"needs a_true\.txt"):
        read_predictions(tmp_path / "a_pred.txt")
    found = read_predictions(write(tmp_path, "10\n20\n", "a_true.txt"))
    assert (found.predicted.tolist(), found.true_returns.tolist()) == ([[1, 2, 3], [4, 5, 6]], [10, 20])
    assert read_predictions(write(tmp_path, "-1\n-1\n", "a_true.txt")).true_returns is None
    with pytest.raises(FormatError, match="not a multiple"):
        read_predictions(write(tmp_path, "1\n2\n3\n4\n", "a_true.txt"))


@pytest.mark.parametrize(
    "text",
    [
        b"A,B,label\n00200,00300,1\n00500,00400,0\n00100,00200,0.5\n",
        "Label;a;b\r\n1,0;00200;00300\r\n0,0;00500;00400\r\n;00100;00200\r\n".encode("utf-8-sig"),
        b"A\tB\tlabel\n00200\t00300\tTRUE\n00500\t00400\tFALSE\n",
    ],
)
def test_preferences_open_as_spreadsheets_save_them(tmp_path, text):
    assert read_preferences(write(tmp_path, text, "labels.csv")) == [("00200", "00300"), ("00400", "00500")]


@pytest.mark.parametrize(("label", "message"), [("2", "line 2: the label is '2'"), ("0.5", "no preference")])
def test_unusable_preferences_are_named(tmp_path, label, message):
    with pytest.raises(FormatError, match=message):
        read_preferences(write(tmp_path, f"A,B,label\n1,2,{label}\n", "labels.csv"))


def test_the_published_labels_and_noise_table(corpus):
    assert read_preferences(corpus / "trex/breakout_human_rankings.csv")[:2] == [
        ("00200", "00300"),
        ("00400", "00500"),
    ]
    table = read_noise_table(corpus / "drex/breakout_batch_rewards.csv")
    means = [np.mean(table[level]) for level in ("demos", "0.01", "0.25", "0.5", "0.75", "1")]
    assert means == pytest.approx([34.5, 29.8, 13.8, 8.8, 3.2, 1.5], abs=0.06)
