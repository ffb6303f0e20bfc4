import csv
import errno

import pandas as pd
import pytest

from hf_concepts.files.export import write_table

RISKY = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1"]
PLAIN = ["a\r=1", 'é, "b"\n=2', "007"]


@pytest.fixture
def frame():
    texts = RISKY + PLAIN
    return pd.DataFrame({"text": texts, "=kind": pd.Categorical(texts), "score": -0.123456789012})


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".TSV", "\t")])
def test_text_cannot_run_as_a_formula(tmp_path, frame, suffix, separator):
    frame["mixed"] = pd.Series([-2] * 8 + ["=A1"], dtype=object)
    before = frame.copy()
    write_table(frame, tmp_path / f"t{suffix}")
    with (tmp_path / f"t{suffix}").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    texts, kinds, scores, mixed = map(list, zip(*rows, strict=True))
    assert header == ["text", "'=kind", "score", "mixed"]
    assert texts == kinds == [f"'{text}" for text in RISKY] + PLAIN
    assert set(scores) == {"-0.123456789012"}
    assert mixed == ["-2"] * 8 + ["'=A1"]
    pd.testing.assert_frame_equal(frame, before)


def test_other_formats_are_exact(tmp_path, frame):
    write_table(frame, tmp_path / "t.jsonl")
    write_table(frame, tmp_path / "new" / "t.parquet")
    lines = pd.read_json(tmp_path / "t.jsonl", lines=True, dtype=False, precise_float=True)
    assert lines.to_dict("list") == frame.to_dict("list")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "new" / "t.parquet"), frame)


def test_a_named_index_is_kept(tmp_path):
    write_table(pd.DataFrame({"a": [1]}, index=pd.Index(["=x"], name="method")), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "method,a\n'=x,1\n"


def test_a_failed_write_leaves_the_old_table(tmp_path):
    class Unwritable:
        def __str__(self):
            raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "t.csv"
    path.write_text("old")
    with pytest.raises(OSError, match="No space"):
        write_table(pd.DataFrame({"a": ["first", Unwritable()]}), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_unknown_suffix(tmp_path, frame):
    with pytest.raises(ValueError, match=r"t\.xlsx.*\.parquet"):
        write_table(frame, tmp_path / "t.xlsx")
