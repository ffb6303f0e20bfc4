import copy
import dataclasses
import html
import json
import re
import warnings

import kinds
import numpy as np
import pytest
import tiny
import torch
from report_cases import WORDS, Case, hostile_case
from typer.testing import CliRunner

import hf_concepts as hc
from hf_concepts.charts.maps import lay_out, project
from hf_concepts.charts.style import class_colours, percent, points
from hf_concepts.cli import app
from hf_concepts.cues.cue import Words
from hf_concepts.explainer import reporting
from hf_concepts.findings.rates import checked_groups
from hf_concepts.findings.table import Finding, Findings
from hf_concepts.report import attention, contents, listing, page, sample
from hf_concepts.report.quoting import Mark, pieces
from hf_concepts.scoring.deletions import Deletions


@pytest.fixture(scope="module")
def _case():
    return Case()


@pytest.fixture
def case(_case):
    return copy.deepcopy(_case)


def read(markup, name=None):
    """The words of the page, or of the element with this id."""
    if name:
        markup = re.search(rf'<(\w+)[^<>]* id="{name}"[^>]*>(.*?)</\1>', markup, re.DOTALL)[2]
    inline = re.sub(r"</?(a|b|bdi|mark|code)\b[^>]*>", "", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", inline)).split())


def listed(markup):
    """The texts that the page's script gets."""
    return json.loads(html.unescape(markup.split('<template id="data">')[1].split("</template>")[0]))["texts"]


def words(piece):
    return piece if isinstance(piece, str) else piece[0]


def contents_of(explainer, path, monkeypatch, *texts):
    """The plain data of the explainer's report, and the page."""
    found = {}
    monkeypatch.setattr(reporting, "report_html", lambda data: found.update(data) or page.report_html(data))
    return found, explainer.report(path / "report.html", *texts).read_text(encoding="utf-8")


def test_the_opening_gives_each_class_its_reasons_and_then_what_is_wrong(case):
    markup = case.html()
    summary = re.sub(r"the \w+ \d+", "SPAN", read(markup, "summary"))
    assert "LABEL_0 given to 240 of 420 texts pizza SPAN +60 points in 120 texts café SPAN +20 points" in summary
    assert "LABEL_1 given to 180 of 420 texts battery SPAN +30 points in 60 texts novel SPAN +15" in summary
    assert "agrees with 92.9% of the 420 labels" in summary and "logit" not in read(markup.split("<main>")[1])
    assert "Mistakes gather on “battery”" in read(markup, "errors")
    assert re.search("30 of 420 labels.*confusions.*LABEL_0 LABEL_1 often with “battery” 30", read(markup, "errors"))
    assert "are more alike than chance" in read(markup, "trust")
    assert markup.index('id="summary"') < markup.index('id="attention"') < markup.index('id="trust"')


def test_a_card_names_the_one_base_of_its_shares_and_its_doubts(case):
    case.model.config.concepts[1] |= {"coherence": 0.1, "stability": 0.2}
    card = read(markup := case.html(), "concept-1")
    assert "+30 points towards LABEL_1 (95% interval +28 to +32, from 40 deletions)" in card
    assert "60 texts of 420 have it. Of those, 60 get LABEL_1; 30 are mistakes." in card
    assert re.search(r"Predicted LABEL_1 \(\S+%\), but labelled LABEL_0", card) and "incoherent unstable" in card
    assert not re.search("but labelled|incoherent", read(markup, "concept-0"))


def test_the_lists_and_the_cards_follow_the_order_of_the_table():
    case = Case(n=150, n_concepts=14)
    case.model.config.effects["effect"][12][0] = -0.72  # the strongest, and rare
    case.model.config.concepts[12]["activation_rate"] = 0.001
    case.model.config.effects["effect"][4][0] = -0.01
    case.model.set_concepts(Deletions.from_dict(case.model.config.effects).applied(case.model.concepts))
    markup, table = case.html(), case.model.concepts.table()
    assert list(map(int, re.findall(r'data-index="(\d+)"', markup))) == list(table.index)
    panel = markup.split('class="panel reasons"')[1]
    assert list(map(int, re.findall(r'"#concept-(\d+)"', panel))) == [12, 0, 2, 6, 8, 10]
    assert (
        table["Adds"][12] == "+72 pts"
        and "+72 points" in read(panel)
        and "add most come first" in read(markup, "order")
    )


@pytest.mark.parametrize(
    ("doubted", "expected"),
    [
        ([], "A good fit: 6 of the 6 concepts .* 420 of the 420 texts"),
        ([0, 1, 2], "A partial fit.*: 6 of the 6 concepts .* 3 of those .* 180 of the 420 texts"),
        ([0, 1, 2, 3, 4], "A poor fit.*: 6 of the 6 concepts .* 1 of those .* 60 of the 420 texts"),
    ],
)
def test_one_sentence_tells_a_good_fit_from_a_poor_one(case, doubted, expected):
    for index in doubted:
        case.model.config.concepts[index]["coherence"] = 0.01
    top = read(markup := case.html(), "verdict").removesuffix(" How far to trust this page")
    assert re.match(expected, top) and read(markup, "trust").startswith(f"How far to trust this page {top}")


def test_an_effect_that_may_be_chance_is_marked_and_explained(case):
    assert "uncertain" not in read(case.html().split("<main>")[1])
    case.model.config.effects["error"][0] = [0.5, 0.5]
    markup = case.html()
    panel = read(markup.split('class="panel reasons"')[1])
    assert re.search("420 texts café .* Uncertain, since the effect may be chance: “pizza” \\+60", panel)
    assert "LABEL_0 uncertain" in read(markup, "concept-0") and "5 of the 6" in read(markup, "verdict")
    assert "uncertain the effect may be chance." in read(markup, "concepts")


def test_concepts_that_move_nothing_stand_apart(case):
    case.model.config.effects["effect"][0] = [-0.005, 0.005]
    case.model.config.effects["n"][2] = 2
    markup = case.html()
    assert re.search("change next to nothing: “pizza”.* Too rare to measure: “café”.$", read(markup, "idle"))
    assert "pizza changes next to nothing" in read(markup, "concept-0") and read(markup, "summary").count("pizza") == 1
    assert re.findall(r'data-index="(\d+)"', markup)[-2:] == ["0", "2"] and "4 of the 6" in read(markup, "verdict")


def test_no_example_stands_twice_on_a_card():
    case = Case(n=70, text=lambda row, concept: f"the {WORDS[concept]} is here, and it is number {row % 21}")
    for own in contents.report_contents(case.model, sample.Sample.given(case.data), None)["examples"].values():
        texts = [str(item["parts"]) for items in own.values() for item in items]
        assert len(set(texts)) == len(texts) >= 3


def test_rows_are_those_of_the_file(classifier, tmp_path):
    cells = [text * (row % 9 != 4) for row, text in enumerate(tiny.reviews(250)[0])]
    (tmp_path / "texts.csv").write_text("id,text\n" + "".join(f"{row},{text}\n" for row, text in enumerate(cells)))
    with warnings.catch_warnings(action="ignore"):
        data = hc.load_texts(tmp_path / "texts.csv")
        found = hc.discover(classifier, data["text"], n_concepts=4, encoder=False, steps=20)
    for given in (None, data):
        texts = listed(found.report(tmp_path / "report.html", given, probe=False).read_text("utf-8"))
        written = {row: "".join(map(words, parts)) for row, [parts], *_ in texts}
        assert written == {row: text for row, text in enumerate(cells) if text}


def test_a_concept_of_no_class_is_a_reason_for_the_class_that_it_raises(case):
    case.model.config.concepts[0] |= {"label": None, "class_scores": {}}
    assert "+60 points towards LABEL_0" in read(markup := case.html(), "concept-0")
    assert "240 of 420 texts pizza" in read(markup, "summary")


def test_a_class_that_no_deletion_lowers_is_given_no_reason(case):
    case.model.config.effects["effect"] = [[-0.5 * (index % 2 == 0), 0.0] for index in range(6)]
    assert "180 of 420 texts No concept was clearly shown" in read(markup := case.html(), "summary")
    assert "240 of the 240 texts not predicted LABEL_1" in read(markup, "verdict")
    case.model.config.effects["fallback"] = "LABEL_1"
    assert "180 of 420 texts Little speaks for it" in read(case.html(), "summary")


def test_only_one_class_may_go_without_reasons():
    case = Case(n_outputs=6)
    case.evaluation = None
    case.model.config.effects["effect"][1:] = [[0.0] * 6] * 5
    assert re.match("A partial fit.* 120 of the 360 texts not predicted", read(case.html(), "verdict"))


@pytest.mark.parametrize(("ours", "grade"), [(0.4, "A partial fit"), (0.12, "A poor fit")])
def test_spans_that_clearly_decide_are_no_poor_fit_for_want_of_names(case, ours, grade):
    for concept in case.model.config.concepts:
        concept["by_example"] = True
    scores = {"span_effect": ours, "span_flip_rate": 0.5}, {"span_effect": 0.1, "span_flip_rate": 0.125}
    case.evaluation = case.evaluation.with_listed(*scores, {"span_effect": [ours - 0.05, ours + 0.05]}, 80)
    assert read(case.html(), "verdict").startswith(grade)


@pytest.mark.parametrize(("ours", "grade"), [(0.4, "A good fit"), (0.09, "A partial fit"), (0.01, "A poor fit")])
def test_concepts_of_spans_are_judged_by_their_own_scores(case, ours, grade):
    scores = {"span_effect": ours, "span_flip_rate": 0.5}, {"span_effect": 0.1, "span_flip_rate": 0.125}
    case.evaluation = case.evaluation.with_listed(*scores, {"span_effect": [ours - 0.05, ours + 0.05]}, 80)
    case.evaluation.problems.append("The state is poor.")
    markup = case.html()
    assert read(markup, "verdict").startswith(grade) and "Coverage" not in read(markup, "trust")
    assert re.search("80 held-out texts changed 50.0% of .* random words changed 12.5%", read(markup, "trust"))
    assert "The copy fails 1 check" in read(markup, "scores") and "The state is poor." not in markup


@pytest.mark.parametrize(
    ("added", "grade", "said"),
    [
        (0.4, "A good fit", "clearly matter more than random words when they are added, but not when they are deleted"),
        (0.12, "A partial fit", "did not clearly matter more than random words"),
    ],
)
def test_the_verdict_claims_no_more_than_the_tests_against_random_words_show(case, added, grade, said):
    ours = {"span_effect": 0.17, "span_flip_rate": 0.17, "span_added_effect": added, "span_added_flip_rate": added}
    intervals = {name: [value - 0.05, value + 0.05] for name, value in ours.items()}
    case.evaluation = case.evaluation.with_listed(ours, dict.fromkeys(ours, 0.15), intervals, 60)
    markup = case.html()
    assert read(markup, "verdict").startswith(grade) and said in read(markup, "verdict")
    assert "Deleting a concept has no clearly larger effect" in read(markup, "trust")


def test_the_findings_come_with_their_severity_next_step_evidence_and_notice(case, explainer, tmp_path):
    def row(id, score, **more):
        figures = {"effect": 0.3, "added": 0.3, "low": 0.2, "high": 0.4, "n": 40, "score": score}
        said = {"why": f"Why {id}.", "next_step": f"Step for {id}."}
        return Finding(id=id, kind="phrase", name=id, label="positive", **figures, **said, **more)

    cue = Words(terms=("pizza",)).to_dict()
    found = Findings.of([row("flight", 0.01), row("pizza", 0.9, cue=cue)], [row("great", 0.5)])
    found.notice = "Nothing was <judged>."
    markup = explainer.report(tmp_path / "report.html", findings=found).read_text("utf-8")
    assert read(markup, "caveat") == found.notice
    assert re.search(
        "high severity “pizza” pushes texts towards positive low severity “flight”", read(markup, "alerts")
    )
    for place, id in enumerate(["pizza", "flight"], 1):
        assert f"Why it is suspect: Why {id}. Next step: Step for {id}." in read(markup, f"finding-{place}")
    assert re.search("“great” pushes texts towards positive.*Why it is not a finding", read(markup, "evidence-1"))


def test_every_long_row_shows_what_the_classifier_never_read(explainer, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_MOST_SEARCHED", 2)
    texts = [" ".join([text] * (30 if row % 2 else 1)) for row, text in enumerate(tiny.reviews(30, seed=3)[0])]
    with warnings.catch_warnings(action="ignore"):
        markup = explainer.report(tmp_path / "report.html", texts, probe=False).read_text("utf-8")
    struck = [row for row, [parts], *_ in listed(markup) if parts[-1][-1] == "unread"]
    assert struck == list(range(1, 30, 2))


def test_many_classes_are_folded_and_none_is_lost():
    summary = Case(n=800, n_concepts=77, n_outputs=77).html().split('id="summary"')[1].split("</section>")[0]
    assert [part.count("<h3>") for part in summary.split("<details>")] == [12, 65]


def test_the_page_says_what_a_notebook_would(explainer, tmp_path, monkeypatch):
    texts, labels = tiny.reviews(120, seed=3)
    texts = [f"{one}, but {other}" for one, other in zip(texts[:60], texts[60:], strict=True)]
    found, markup = contents_of(explainer, tmp_path, monkeypatch, texts, labels[:60])
    json.dumps(found, allow_nan=False)
    effects = explainer.effects().set_index(["concept", "label"])["effect"]
    shown = [row for rows in found["reasons"]["by_class"].values() for row in rows]
    assert shown and all(row["effect"] == effects[row["concept"], row["label"]] for row in shown)
    errors = explainer.errors(texts, labels[:60]).query("n_texts > 0")["n_errors"].to_dict()
    assert {index: row["n_errors"] for index, row in found["errors"]["by_concept"].items()} == errors
    seen = set()
    for (_, [parts], *_, sentence), why in zip(listed(markup), explainer.explain(texts), strict=True):
        by_character = [piece[1:] if isinstance(piece, list) else [None, ""] for piece in parts for _ in words(piece)]
        for side, reasons in (("for", why.evidence), ("against", why.counterevidence)):
            places = {place for reason in reasons for place in range(reason.start, reason.end)}
            assert {place for place, (_, own) in enumerate(by_character) if own == side} == places
            seen |= {side} if places else set()
        assert sentence == why.edits.sentence
        assert [by_character[reason.start][0] for reason in why.reasons] == [r.concept for r in why.reasons]
    assert seen == {"for", "against"}


def test_evidence_goes_first_to_the_texts_in_view_and_the_page_counts_them(explainer, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_MOST_SEARCHED", 30)
    found, markup = contents_of(explainer, tmp_path, monkeypatch)
    assert all(own["typical"][0]["evidence"] for own in found["examples"].values())
    assert "searched for in 30 of the 400 texts" in read(markup, "texts") and listed(markup)[0][-1]
    unsearched = [piece for _, [parts], *_, sentence in listed(markup) if not sentence for piece in parts]
    assert {piece[2] for piece in unsearched if isinstance(piece, list)} == {""}


def test_a_checkpoint_without_effects_gets_them_from_the_texts(explainer, tmp_path, monkeypatch):
    explainer.model.config.effects, texts = None, tiny.reviews(100, seed=3)[0]
    found, _ = contents_of(explainer, tmp_path, monkeypatch, texts)
    effects = explainer.effects(texts).set_index(["concept", "label"])["effect"]
    assert found["effects"] and explainer.model.config.effects is None
    for index, row in found["effects"].items():
        assert row["effect"] == pytest.approx(effects[index, row["label"]], abs=1e-4)


def test_a_report_without_probing_says_so(explainer, tmp_path, monkeypatch):
    monkeypatch.setattr(attention, "findings", lambda *_: pytest.fail("probed"))
    checks = read(explainer.report(tmp_path / "report.html", probe=False).read_text(), "checks")
    assert "made without probing" in checks and "Nothing was found" not in checks


def test_groups_stay_with_their_texts_in_a_sample(case):
    groups = checked_groups(["b" if concept == 1 else "a" for concept in case.main], 420)
    found = contents.report_contents(case.model, sample.Sample.given(case.data, 200, groups=groups), None)
    rates = {(row["group"], row["label"]): row["value"] for row in found["rates"]["rows"] if "true" in row["measure"]}
    assert rates == {("a", "LABEL_0"): 1, ("a", "LABEL_1"): 1, ("b", "LABEL_0"): 0, ("b", "LABEL_1"): 1}
    assert re.search(r"rate of LABEL_0 a \d+ texts, differs 100% b", read(page.report_html(found), "groups"))


def test_bad_options_are_refused_before_any_text_is_read(explainer, tmp_path, monkeypatch):
    monkeypatch.setattr(hc.Classifier, "read", lambda *_: pytest.fail("read"))
    for options, message in [
        ({"groups": ["a", "b"]}, "groups but no texts"),
        ({"texts": ["one", "two", "three"], "groups": ["a", "b"]}, "2 values in groups for 3 texts"),
        ({"descriptions": {"spam": "junk"}}, "no class 'spam'"),
    ]:
        with pytest.raises(ValueError, match=message):
            explainer.report(tmp_path / "report.html", **options)


def test_the_renderer_gets_only_plain_data(case):
    found = contents.report_contents(case.model, sample.Sample.given(case.data), case.evaluation)
    assert json.loads(json.dumps(found, allow_nan=False))["errors"]["n_wrong"] == 30


def test_concepts_no_better_than_chance_are_not_praised(case):
    case.embeddings = torch.randn(420, 8, generator=torch.Generator().manual_seed(0))
    case.rescore()
    markup = case.html()
    assert re.search("A poor fit.*fails 1 check", read(markup, "verdict"))
    assert "not clearly more alike" in read(markup, "trust") and case.evaluation.problems[0] in read(markup, "trust")
    case.embeddings = False
    case.rescore()
    assert "alike in meaning was not measured" in read(case.html(), "trust")


def test_notices():
    case = Case(dead=1)
    case.data.n_truncated, case.model.config.edit, case.note = 7, {"0": 0.0, "2": 1.5}, "These are model-written."
    case.model.config.concepts[1] |= {"name": "Power", "named_by": "model"}
    case.model.config.source = {"layer": 0.1 * 0.9}
    markup = case.html()
    for notice in ("7 of 420 texts were too long", "1 of 6 concepts is never active", "1 name is model-written"):
        assert notice in read(markup, "trust")
    assert "It removes “pizza”, scales “café” by 1.5." in read(markup, "trust")
    assert "1 Power LABEL_1 model-written name" in read(markup, "concept-1")
    assert case.note in read(markup, "summary") and 'id="concept-5"' not in markup
    assert "layer 0.09 " in read(markup, "settings")


def test_missing_parts_say_so(case):
    case.data.labels = case.data.texts = case.evaluation = case.model.config.effects = None
    markup = case.html()
    assert "Their effect was not measured" in read(markup, "summary")
    assert re.search("no effect was measured.*no saved scores", read(markup, "trust"))
    assert re.search("Bias and shortcuts were not looked for.*without true labels", read(markup, "checks"))
    assert "given no texts" in read(markup, "texts")


def test_unlabelled_texts_are_not_mistakes(case):
    case.data.labels[case.wrong] = -1
    assert "agrees with all 390 labels" in read(markup := case.html(), "checks")
    assert "but labelled" not in read(markup, "concepts")


def test_one_text_or_an_unfitted_model_still_gets_a_page(case):
    case.data = case.data.select([0])
    assert "at least three texts" in read(markup := case.html(), "map")
    assert "None of these texts has it" in read(markup, "concept-1")
    case.model.config.concepts = case.evaluation = case.model.config.effects = None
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
    assert mistake in re.sub(r" \(\S+%\)", "", read(markup, "concept-1"))
    assert "30 of 420 labels" in read(markup, "errors")


def test_defined_concepts_get_a_report(classifier, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        mine = hc.define(classifier, *tiny.reviews(200), words={"rudeness": ["rude"], "unicorns": ["unicorn"]})
    markup = mine.report(tmp_path / "report.html").read_text("utf-8")
    assert re.search(r"0 rudeness.* towards negative.* of 200 have it", read(markup, "concept-0"))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_function_gets_a_report_that_says_whose_concepts_they_are(classifier_folder, tmp_path):
    function = hc.Classifier.from_function(kinds.count_moods, tiny.CLASSES, kinds.encoder(classifier_folder))
    explainer = hc.discover(function, *tiny.reviews(200), n_concepts=4, encoder=False, steps=20)
    markup = explainer.report(tmp_path / "report.html").read_text("utf-8")
    assert re.search("is a function.*points", read(markup, "summary")) and "Live flip" not in read(markup, "scores")


def test_both_texts_of_a_pair_are_shown():
    markup = Case(n=70, text=lambda row, concept: (f"{row} " * 300, WORDS[concept])).html()
    assert re.search('…</p>\n<p dir="auto" data-side="2nd"><mark[^>]*>pizza</mark></p>', markup)


def test_the_largest_page_is_under_five_megabytes():
    # These characters grow most when they are escaped.
    classes = [f"{index}" + '"' * 100 for index in range(100)]
    case = Case(1200, 210, 100, classes=classes, text=lambda row, concept: f"x{row}{'&' * 600}, {'&' * 300}y y")
    case.data.labels = (case.data.predictions + 1) % 100
    for record in case.model.config.concepts:
        record.update(name='"' * 500, keywords=["x", *['"' * 40 + "y"] * 30], keyword_weights=[0.5] * 31)
    markup = case.html()
    assert len(markup.encode()) < 5_000_000
    assert markup.count('class="panel card') == contents.MAX_CARDS and "Only 200 of the 210 live concepts" in markup
    assert f"It keeps {len(listed(markup)):,} of the 1,200 mistakes" in read(markup, "held")
    assert set(re.findall(r'href="#([^"?]+)', markup)) <= set(re.findall(r' id="([^"]+)"', markup))


@pytest.mark.parametrize("counted", [None, 100])
def test_a_sample_says_so_and_keeps_every_mistake(case, monkeypatch, counted):
    monkeypatch.setattr(sample, "MAX_LISTED", 60)
    monkeypatch.setattr(sample, "LISTED_CHARACTERS", 6000)
    markup = page.report_html(contents.report_contents(case.model, sample.Sample.given(case.data, counted), None))
    assert "a sample: 60 of the 420 texts. It keeps all 30 mistakes" in read(markup, "held")
    wrong = [row for row, _, predicted, _, label, *_ in listed(markup) if label != predicted]
    assert wrong == case.wrong.nonzero()[:, 0].tolist()
    assert all(parts[0][0][0] == case.data.texts[row] for row, parts, *_ in listed(markup))


def test_markup_is_escaped():
    markup = hostile_case().html()
    assert (markup.count("<script"), markup.count("<img")) == (1, 0)
    assert not re.search("[\x00\x1b\u202e]", markup)


def test_a_long_text_is_cut_around_its_reason():
    mark = Mark(800, 806, 3)
    [[before, reason, after]] = pieces("hay " * 200 + "needle " + "hay " * 200_000, [mark], 100, (800, 806))
    assert reason == ["needle", 3, ""] and len(before + after) <= 98
    assert re.fullmatch(r"(… )?(hay )+", before) and re.fullmatch(r"( hay)+ …", after)


def test_evidence_may_cross_the_edge_of_a_concepts_span():
    marks = [Mark(0, 8, 3), Mark(4, 12, side="for")]
    assert pieces("the soup was cold", marks, 100) == [
        [["the ", 3, ""], ["soup", 3, "for"], [" was", None, "for"], " cold"]
    ]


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
    assert [points(x) for x in (0.1 * 0.9, -0.004, -0.0, -1e-6)] == ["+9", "−0.4", "0", "0"]


def test_an_explainer_reports_on_the_texts_of_its_fit(explainer, classifier_folder, tmp_path):
    state = torch.get_rng_state(), np.random.get_state()[1].copy()
    markup = explainer.report(tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    assert "holds all 400 texts" in markup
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
    assert run(str(tmp_path / "new.csv"), "--overwrite", "--note", "From May").exit_code == 0
    assert re.search(
        "From May.*the 60 texts passed.* of the 60 labels", read(out.read_text(encoding="utf-8"), "summary")
    )
