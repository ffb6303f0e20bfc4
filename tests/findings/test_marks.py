"""The owner's decisions on findings, their file, and one cue's figures in every call."""

import json

import pandas as pd
import planted
import pytest
import tiny
from planted import marked, meanings, mood

import hf_concepts as hc

pytestmark = pytest.mark.filterwarnings("ignore:Only 100 texts")

TEXTS = marked(lambda text, row: f"Ref {row}7 {text}")


@pytest.fixture(scope="module")
def audited(classifier_folder):
    explainer, _ = planted.audited(classifier_folder, lambda text: mood(text) + 4 * ("Ref" in text), TEXTS)
    return explainer, explainer.findings(TEXTS, encoder=meanings)


@pytest.fixture
def found(audited, tmp_path):
    audited[1].save(tmp_path / "findings.json")
    return hc.load_findings(tmp_path)


def test_one_cue_has_the_same_figures_everywhere(audited):
    explainer, found = audited
    row, classifier = found.pick("ref-number").iloc[0], explainer.classifier
    swapped = hc.swap_test(classifier, TEXTS, found.pick("ref-number")).query("label == 'positive'").iloc[0]
    columns = ["effect", "low", "high", "removed", "added"]
    assert swapped[columns].tolist() == row[columns].tolist() and row["effect"] == max(row["removed"], row["added"])
    again = hc.diff(classifier, classifier, TEXTS, findings=found.pick("ref-number"), terms=False).findings.iloc[0]
    assert (again["before"], again["after"], again["verdict"]) == (row["effect"], row["effect"], "not fixed")


def test_a_typed_term_is_measured_as_its_finding_is(classifier_folder):
    texts = [f"mango {text}" if row % 2 else text for row, text in enumerate(planted.TEXTS[:48])]
    explainer, _ = planted.audited(classifier_folder, lambda text: mood(text) + 6 * ("mango" in text), texts)
    row = explainer.findings(texts, encoder=False).pick("mango").iloc[0]
    typed = hc.swap_test(explainer.classifier, texts, "mango").query("label == 'positive'").iloc[0]
    assert typed[["removed", "added"]].tolist() == pytest.approx(row[["removed", "added"]].tolist())


def test_the_file_gives_the_same_tables(audited, found):
    for table, loaded in ((audited[1], found), (audited[1].evidence, found.evidence)):
        pd.testing.assert_frame_equal(table.drop(columns="cue"), loaded.drop(columns="cue"))
        assert json.dumps(table["cue"].tolist()) == json.dumps(loaded["cue"].tolist())
    assert found.tried == audited[1].tried and repr(found) == repr(audited[1])


def test_a_mark_moves_its_row_and_outlives_a_search_of_other_texts(audited, found, tmp_path):
    praise = found.evidence.query("label == 'positive'")["id"].iloc[0]
    found.mark("ref-number", "intended")
    found.mark(praise, "unwanted")
    found.save(tmp_path / "marked.json")
    later = audited[0].findings(TEXTS[200:], encoder=meanings, earlier=hc.load_findings(tmp_path / "marked.json"))
    for table in (found, later):
        assert table.query("kind == 'phrase'")["id"].tolist() == table.unwanted["id"].tolist() == [praise]
        assert [id for id in table.evidence["id"] if id.startswith("ref")] == ["ref-number"]
        assert table.pick("ref-number")["why"][0] == "You marked it as intended."


def test_a_mark_may_be_typed_into_the_file(found, tmp_path):
    saved = json.loads((tmp_path / "findings.json").read_text())
    saved["findings"][0]["mark"] = " Intended"
    (tmp_path / "typed.json").write_text(json.dumps(saved), encoding="utf-8-sig")
    assert "ref-number" in hc.load_findings(tmp_path / "typed.json").evidence["id"].tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "cannot be read as findings"),
        (lambda text: "[]", "cannot be read as findings"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "its format is 2"),
        (lambda text: text.replace('"mark": null', '"mark": "fine"'), "is fine, and neither"),
    ],
)
def test_a_bad_file_is_refused(found, tmp_path, change, message):
    (tmp_path / "bad.json").write_text(change((tmp_path / "findings.json").read_text()))
    with pytest.raises(ValueError, match=message):
        hc.load_findings(tmp_path / "bad.json")


def test_a_bad_mark_is_refused(found):
    with pytest.raises(ValueError, match=r"no finding 'ref'. Choose among: ref-number"):
        found.mark("ref", "intended")
    with pytest.raises(ValueError, match="Give 'intended' or 'unwanted'"):
        found.mark("ref-number", "fine")


def test_the_commands_search_once_and_keep_the_marks(run, classifier_folder, reviews, tmp_path, monkeypatch):
    fit = "fit", classifier_folder, reviews, "--out", tmp_path / "c", "--encoder", "none", "--method", "kmeans"
    assert run(*fit)[0] == 0
    first = hc.load_findings(tmp_path / "c")["id"][0]
    assert run("mark", tmp_path / "c", first, "intended")[0] == run(*fit, "--overwrite")[0] == 0
    assert hc.load_findings(tmp_path / "c").pick(first)["mark"][0] == "intended"

    anew = "findings", tmp_path / "c", reviews, "--encoder", "none", "--groups", "label"
    status, out, err = run(*anew, "--out", tmp_path / "new.json")
    assert status == 0 and "true-positive rate" in out and "searched" in err
    assert hc.load_findings(tmp_path / "new.json").pick(first)["mark"][0] == "intended"
    assert "LABEL_1=spam" in run(*anew, "--describe", "spam")[2]

    monkeypatch.setattr("hf_concepts.findings.auditing.search_cues", None)
    ids = hc.load_findings(tmp_path / "c")["id"].tolist()
    assert [row["id"] for row in json.loads(run("findings", tmp_path / "c", "--json")[1])] == ids
    assert run("findings", tmp_path / "c", "--out", tmp_path / "table.parquet")[0] == 0
    assert pd.read_parquet(tmp_path / "table.parquet")["id"].tolist() == ids
    assert run("report", tmp_path / "c", reviews, "--out", tmp_path / "page.html")[0] == 0
    assert ids[0] in tiny.WORDS and ids[0] in (tmp_path / "page.html").read_text()
