import copy
import dataclasses
import html
import json
import re

import numpy as np
import pytest
import tiny
import torch
from report_cases import WORDS, Case, hostile_case
from typer.testing import CliRunner

import hf_concepts as hc
from hf_concepts.cli import app
from hf_concepts.explainer import reporting
from hf_concepts.report import contents, page, sample
from hf_concepts.report.examples import Examples, Highlighter
from hf_concepts.report.maps import lay_out, project
from hf_concepts.report.style import class_colours, percent


@pytest.fixture(scope="module")
def _case():
    return Case()


@pytest.fixture
def case(_case):
    return copy.deepcopy(_case)


def read(markup, name=None):
    """The words of the page, or of the element with this id."""
    if name:
        end = {"finding": "</div>", "concept": "</article>", "reliance": "</figure>"}.get(name.split("-")[0])
        markup = markup.split(f' id="{name}"')[1].split(">", 1)[1].split(end or "</section>")[0]
    inline = re.sub(r"</?(a|b|bdi|mark|code)\b[^>]*>", "", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", inline)).split())


def test_the_opening_gives_the_real_figures(case):
    markup = case.html()
    # Without its concept a text falls to class 1, so only the concepts of class 0 change decisions.
    assert "“pizza”. Removing that concept changes 120 of the 420 scored decisions" in read(markup, "finding-reliance")
    assert "1 battery LABEL_1 14.3% 0%" in read(markup, "reliance")
    assert "more coherent than chance" in read(markup, "finding-trust")
    assert "which mean nothing, reproduce 100%" in read(markup, "finding-trust")
    assert "7.1% of 420 labelled texts. That rises to 50.0% on texts with the concept “battery”" in read(
        markup, "finding-errors"
    )
    assert "predicts LABEL_1 for a text labelled LABEL_0 (30)" in read(markup, "errors")
    assert "Predicted LABEL_1, but labelled LABEL_0" in read(markup, "concept-1")
    assert "but labelled" not in read(markup, "concept-0")
    assert "0 pizza LABEL_0 pizza 100% 100% 100%" in read(markup, "shortcuts")
    assert 'class="notice"' not in markup


def test_the_renderer_gets_only_plain_data(case):
    found = contents.report_contents(case.model, sample.Sample.given(case.data), case.evaluation)
    assert json.loads(json.dumps(found, allow_nan=False))["errors"]["n_wrong"] == 30


def test_concepts_no_better_than_chance_are_not_praised(case):
    case.embeddings = torch.randn(420, 8, generator=torch.Generator().manual_seed(0))
    case.rescore()
    markup = case.html()
    assert re.search("With caution.*not clearly more alike", read(markup, "finding-trust"))
    assert case.evaluation.problems[0] in read(markup, "summary")


def test_without_an_encoder_coherence_is_not_claimed(case):
    case.embeddings = False
    case.rescore()
    assert "names are unchecked" in read(case.html(), "finding-trust")


def test_a_handful_of_changed_decisions_makes_no_headline(case):
    case.evaluation.per_concept["global_live_flip_rate"] = [0, 2 / 420, 0, 0, 0, 0]
    assert "None of these concepts decides alone. Removing any single one changes at most 2" in read(
        case.html(), "finding-reliance"
    )


def test_notices():
    case = Case(dead=1)
    case.data.n_truncated, case.model.config.edit = 7, {"0": 0.0, "2": 1.5}
    case.model.config.concepts[1] |= {"name": "Power", "named_by": "model"}
    markup = case.html()
    for notice in ("7 of 420 texts were truncated", "1 of 6 concepts is dead", "1 name is model-written"):
        assert notice in read(markup, "summary")
    assert "It removes “pizza”, scales “café” by 1.5." in read(markup, "summary")
    assert "1 Power LABEL_1 model-written name" in read(markup, "concept-1")
    assert 'id="concept-5"' not in markup


def test_missing_parts_say_so(case):
    case.data.labels = case.data.texts = case.evaluation = None
    markup = case.html()
    assert "Not measured" in read(markup, "finding-reliance")
    assert "no saved scores" in read(markup, "trust")
    assert "without true labels" in read(markup, "errors")
    assert "not looked for" in read(markup, "shortcuts")
    assert "No examples" in read(markup, "concept-0")


def test_unlabelled_texts_are_not_mistakes(case):
    case.data.labels[case.wrong] = -1
    assert "0 of 390 labelled texts" in read(markup := case.html(), "errors")
    assert "but labelled" not in markup


def test_one_text_or_an_unfitted_model_still_gets_a_page(case):
    case.data = case.data.select([0])
    assert "at least three texts" in read(markup := case.html(), "map")
    assert "active on none of these texts" in read(markup, "concept-1")
    case.model.config.concepts = case.evaluation = None
    assert "No concept is ever active" in read(case.html())


@pytest.mark.parametrize(
    ("options", "mistake"),
    [
        ({"n_outputs": 1}, "Predicted LABEL_0, but labelled LABEL_1"),
        ({"n_outputs": 3, "task": "multi_label"}, "Predicted LABEL_1, but labelled LABEL_0 + LABEL_2"),
    ],
)
def test_other_heads(options, mistake):
    markup = Case(**options).html()
    assert mistake in read(markup, "concept-1")
    assert "30 of 420 labelled texts" in read(markup, "errors")


def test_both_texts_of_a_pair_are_shown():
    markup = Case(text=lambda row, concept: (f"{row} " * 300, WORDS[concept])).html()
    assert '…</p>\n<p dir="auto"><mark>pizza</mark></p>' in markup


def test_the_largest_page_is_under_five_megabytes(monkeypatch):
    monkeypatch.setattr(contents, "MAX_SEARCHED", 100)
    # A quotation mark is the character that grows most when escaped.
    classes = [f"{index}" + '"' * 100 for index in range(100)]
    case = Case(n=2200, n_concepts=210, n_outputs=100, classes=classes, text=lambda row, concept: str(row))
    case.data.texts = ['x"' * 10 + '"' * 200 + str(row) for row in range(2200)]
    case.data.labels = (case.data.predictions + 1) % 100
    for record in case.model.config.concepts:
        record.update(name='"' * 500, keywords=["x", *['"' * 40 + "y"] * 30], keyword_weights=[0.5] * 31)
    markup = case.html()
    assert len(markup.encode()) < 5_000_000
    assert markup.count("<article") == contents.MAX_CARDS
    assert "a random sample of 100 texts" in markup
    assert "Only 200 of the 210 live concepts" in markup
    assert set(re.findall(r'href="#([^"]+)"', markup)) <= set(re.findall(r' id="([^"]+)"', markup))


def test_markup_is_escaped():
    markup = hostile_case().html()
    assert (markup.count("<script"), markup.count("<img")) == (1, 0)
    assert not re.search("[\x00\x1b\u202e]", markup)


@pytest.mark.parametrize(
    ("keywords", "text", "marked"),
    [
        (["art"], "Art is a party, art.", ["Art", "art"]),
        (["floods", "storm"], "Storms, a flood, stormy", ["Storms", "flood"]),
        (["red sox", "red"], "the Red-Sox in red", ["Red-Sox", "red"]),
        (["東京", "京都"], "私は東京都に", ["東京都"]),
        (["مطعم"], "هذا مطعم ومطعمنا", ["مطعم"]),
        (["😀", "don't"], "wow😀 don’t", ["😀", "don’t"]),
        (["c++", "("], "c++ and cc", ["c++"]),
        ([], "anything", []),
    ],
)
def test_keywords_are_marked_in_any_script(keywords, text, marked):
    pieces = Highlighter(keywords).excerpt(text, 100)
    assert [piece for piece, is_keyword in pieces if is_keyword] == marked
    assert "".join(piece for piece, _ in pieces) == text


def test_a_long_text_is_cut_around_its_keyword():
    pieces = Highlighter(["needle"]).excerpt("hay " * 200 + "needle " + "hay " * 200_000, 100)
    assert ("needle", True) in pieces
    assert re.fullmatch(r"… (hay )+needle( hay)+ …", shown := "".join(piece for piece, _ in pieces))
    assert len(shown) <= 104


def test_bands_are_thirds_of_the_active_texts():
    texts = ["off", *(f"word {rank}" if rank > 18 else f"other {rank}" for rank in range(1, 28))]
    texts[26] = texts[27]
    data = hc.Activations(torch.ones(28, 2), torch.ones(28, 2), texts)
    examples = Examples(data, np.arange(28.0), ["word"], 100)
    ranks = {band: [round(27 * item.strength) for item in items] for band, items in examples.bands().items()}
    assert ranks == {"Strong": [27, 25, 24], "Medium": [15, 14, 13], "Weak": [6, 5, 4]}
    assert examples.reach() == {"Strong": 1, "Medium": 0, "Weak": 0}
    assert list(Examples(data, np.arange(28.0).clip(0, 1), [], 100).bands()) == ["Active"]


def test_circles_on_the_map_do_not_overlap(case):
    projection = project(case.model, case.data, case.model.encode(case.data.hidden), "texts")
    projection = dataclasses.replace(projection, places=np.zeros((6, 2)))
    discs = lay_out(projection, list(range(6)), class_colours(case.model.concepts), 360, 440, False).discs
    assert len(discs) == 6
    for at, first in enumerate(discs):
        for second in discs[:at]:
            assert np.hypot(*np.subtract(first.centre, second.centre)) >= first.radius + second.radius


def test_shares_never_round_to_all_or_nothing():
    assert [percent(x) for x in (0, 1e-5, 0.1234, 0.99999, 1, None)] == [
        "0%",
        "<0.1%",
        "12.3%",
        ">99.9%",
        "100%",
        "n/a",
    ]


def test_an_explainer_reports_on_the_texts_of_its_fit(explainer, classifier_folder, tmp_path):
    state = torch.get_rng_state(), np.random.get_state()[1].copy()
    markup = explainer.report(tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    assert f"all 400 texts ({len(explainer.train)} fitted on, {len(explainer.held_out)} held out)" in markup
    assert classifier_folder.name in markup and str(classifier_folder.parent) not in markup
    assert torch.get_rng_state().equal(state[0]) and (np.random.get_state()[1] == state[1]).all()


def test_pooling_keeps_every_held_out_text_with_its_label(case, monkeypatch):
    monkeypatch.setattr(sample, "MAX_POOLED", 150)
    pooled = sample.Sample.of_fit(case.data.select(range(100, 420)), case.data.select(range(100)))
    rows = [int(text.split()[-1]) for text in pooled.data.texts]
    assert (len(rows), pooled.n_texts, rows[:100]) == (150, 420, list(range(100)))
    assert pooled.data.labels.equal(case.data.labels[rows]) and pooled.data.hidden.equal(case.data.hidden[rows])
    assert "150 of the 420 texts" in page.report_html(contents.report_contents(case.model, pooled, case.evaluation))


def test_a_failed_report_leaves_the_old_one(explainer, tmp_path, monkeypatch):
    (path := tmp_path / "report.html").write_text("old")
    with pytest.raises(ValueError, match="labels but no texts"):
        explainer.report(path, labels=[0, 1])
    monkeypatch.setattr(reporting, "report_html", lambda *_: "new \ud800")
    with pytest.raises(UnicodeEncodeError):
        explainer.report(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_the_command(explainer, tmp_path):
    explainer.save_pretrained(tmp_path / "concepts")
    rows = "".join(f"{text},{label}\n" for text, label in zip(*tiny.reviews(60, seed=5), strict=True))
    (tmp_path / "new.csv").write_text("text,label\n" + rows)
    out = tmp_path / "report.html"

    def run(*more):
        return CliRunner().invoke(app, ["report", str(tmp_path / "concepts"), "--out", str(out), *more])

    assert run().exit_code == 0
    assert "hf-concepts report CHECKPOINT DATA" in out.read_text(encoding="utf-8")
    assert isinstance(run().exception, FileExistsError)
    assert run(str(tmp_path / "new.csv"), "--overwrite").exit_code == 0
    assert re.search("of 60 labelled texts.*the 60 texts passed", read(out.read_text(encoding="utf-8"), "errors"))
