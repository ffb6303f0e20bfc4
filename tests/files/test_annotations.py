"""Files as labelling tools export them."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hf_concepts as hc
from hf_concepts.data.labels import match_labels
from hf_concepts.data.things import known_things

CLASSES = ["bad", "fair", "good"]


def saved(rows, path):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        pd.DataFrame(rows).to_csv(path, index=False)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet", "folder/a.jsonl", "folder/a.parquet"])
def test_a_rejected_label_is_no_label(tmp_path, name):
    answers = {"cold": "Reject.", "tasty": "\uff41ccept", "asdf": "ignore"}
    saved([{"text": text, "label": "good", "answer": answer} for text, answer in answers.items()], tmp_path / name)
    with pytest.warns(UserWarning, match="2 of 3 rows are rejected"):
        data = hc.load_texts(tmp_path / name.split("/")[0])
    assert (data["text"][:], data["label"][:]) == (list(answers), [None, "good", None])


def test_verdicts_are_not_taken_for_texts(tmp_path):
    with pytest.raises(ValueError, match="verdicts, and no texts"):
        hc.load_texts(saved([{"label": "bad", "answer": "accept"}], tmp_path / "a.csv"))
    assert hc.load_texts(saved([{"label": "bad", "answer": "cold"}], tmp_path / "b.csv"))["text"][:] == ["cold"]


def test_a_status_warns_and_other_answers_do_nothing(tmp_path, recwarn):
    rows = [{"text": "cold", "label": "bad", "answer": "reject"}, {"text": "ok", "label": "good", "answer": "accept"}]
    assert hc.load_texts(saved(rows, tmp_path / "a.csv"), label_column="answer")["label"][:] == ["reject", "accept"]
    assert not recwarn
    with pytest.warns(UserWarning, match="labels are kept"):
        data = hc.load_texts(saved([{"text": "cold", "label": "bad", "status": ["Discarded"]}], tmp_path / "b.csv"))
    assert data["label"][:] == ["bad"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_a_list_of_one_label_is_that_label(tmp_path, name):
    rows = [{"text": "slow", "label": label} for label in (["bad"], [], ["good"])]
    assert match_labels(hc.load_texts(saved(rows, tmp_path / name))["label"], CLASSES).tolist() == [0, -1, 2]


def test_two_labels_are_refused_and_a_name_may_have_brackets():
    with pytest.raises(ValueError, match="one label a text"):
        match_labels([["bad", "good"]], CLASSES)
    assert match_labels(["[spam]", "ham"], ["ham", "[spam]"]).tolist() == [1, 0]


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_choices_in_a_cell(tmp_path, name):
    choices = {"choices": ["bad", "fair"]}
    cells = [json.dumps(choices) if name == "a.csv" else choices, "good"]
    data = hc.load_texts(saved([{"text": "slow", "sentiment": cell} for cell in cells], tmp_path / name))
    for labels in (data["label"], cells):
        assert match_labels(labels, CLASSES, multi_label=True).tolist() == [[1, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_fields_of_a_nested_record(tmp_path, name):
    rows = [{"id": 1, "data": {"text": text, "more": {"body": text * 2, "mood": "bad"}}} for text in ("a", "b")]
    assert hc.load_texts(path := saved(rows, tmp_path / name))["text"][:] == ["a", "b"]
    assert hc.load_texts(path, "data.more.body", "data.more.mood")[1] == {"text": "bb", "label": "bad", "row": 1}


def test_a_value_is_one_thing_in_any_case():
    things = known_things({"card": ["No", "Yes", "no", "yes", "YES ", "yes", "no", None]}, 8)
    assert things.sum().to_dict() == {"card=no": 3, "card=yes": 4}


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet", "folder/a.csv"])
def test_only_a_submitted_response_is_a_label(tmp_path, name):
    responses = [
        (["good"], ["submitted"]),
        (["good"], ["draft"]),
        (["good"], ["discarded"]),
        (["good", "bad"], ["discarded", "submitted"]),
        (None, None),
    ]
    rows = [
        {"text": f"soup {row}", "mood.responses": labels, "mood.responses.status": statuses}
        | {"topic.responses.status": ["draft"]}
        for row, (labels, statuses) in enumerate(responses)
    ]
    saved(rows, tmp_path / name)
    with pytest.warns(UserWarning, match="3 of 5 rows"):
        data = hc.load_texts(tmp_path / name.split("/")[0], label_column="mood.responses")
    assert match_labels(data["label"], CLASSES).tolist() == [2, -1, -1, 0, -1]


def test_a_discarded_or_edited_annotation_is_no_label(tmp_path):
    rows = [{"text": status, "annotation": "good", "status": status} for status in ("Validated", "Discarded", "Edited")]
    with pytest.warns(UserWarning, match="2 of 3 rows"):
        data = hc.load_texts(saved(rows, tmp_path / "a.jsonl"), label_column="annotation")
    assert data["label"][:] == ["good", None, None]
