"""A page of each kind in a real browser. Each must agree with itself, and fit a phone."""

import csv
import re
from functools import partial

import pytest
import tiny
import torch
from report_cases import Case
from tokenizers import normalizers

import hf_concepts as hc
from hf_concepts.charts.style import points
from hf_concepts.report import listing, sample

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def number(pattern, words):
    return int(re.search(pattern, words)[1].replace(",", ""))


def count(page, filters):
    """The texts that the table holds under these filters."""
    page.evaluate("filters => restore(new URLSearchParams(filters))", filters)
    return number(r"^([\d,]+) of", page.inner_text("#tally"))


def check_counts(page):
    for card in page.locator(".card").all():
        if "None of these texts" not in (words := card.inner_text()):
            own = {"concept": card.get_attribute("data-index")}
            assert count(page, own) == number(r"([\d,]+) texts? of [\d,]+ ha", words)
            if "mistake." in words or "mistakes." in words:
                assert count(page, own | {"show": "mistakes"}) == number(r"([\d,]+) (is a|are) mistake", words)
    for header in page.locator(".reasons header").all():
        given = number(r"given to ([\d,]+)", header.inner_text())
        assert count(page, {"predicted": header.locator("h3").inner_text()}) == given
    if page.locator("#errors").count():
        assert count(page, {"show": "mistakes"}) == number(r"with ([\d,]+) of", page.inner_text("#errors h3"))
    assert count(page, {}) == number(r"holds all ([\d,]+)", page.inner_text("#held"))


@pytest.fixture
def show(open_file, tmp_path):
    """Opens the page of a `Case` or an explainer, after the checks that every page must pass."""

    def show(source, whole=True, **options):
        path = tmp_path / "report.html"
        path.write_text(source.html(), encoding="utf-8") if isinstance(source, Case) else source.report(path, **options)
        page = open_file(path, viewport={"width": 360, "height": 640})
        page.evaluate("document.querySelectorAll('details').forEach(details => { details.open = true })")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert not re.search(
            r"\b(nan|NaN|undefined|null)\b|None\b(?! of)", page.inner_text("main").split("Settings")[0]
        )
        places = page.locator("a[href^='#']").evaluate_all("links => links.map(a => a.getAttribute('href'))")
        assert all(page.locator(place).count() == 1 for place in {place.split("?")[0] for place in places})
        assert page.inner_text("#verdict").startswith(page.inner_text("#trust .verdict"))
        if whole:
            check_counts(page)
        return page

    return show


def discovered(classifier, texts, labels=None):
    return hc.discover(classifier, texts, labels, n_concepts=4, encoder=False, steps=20)


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_pair(show, classifier):
    said, moods = tiny.reviews(200)
    pairs = [(f"the {tiny.TOPICS[row % 4][row % 6]}", text) for row, text in enumerate(said)]
    explainer = discovered(classifier, pairs, moods)
    page = show(explainer, probe=False)
    first, second = page.locator("#rows tr >> nth=0").locator("p").all()
    assert (first.inner_text(), second.inner_text()) == pairs[0]
    assert first.bounding_box()["y"] < second.bounding_box()["y"] and second.get_attribute("data-side") == "2nd"
    rows = downloaded(page)
    assert [(row["text"], row["text_pair"]) for row in rows] == pairs
    for row, why in zip(rows[:20], explainer.explain(pairs[:20]), strict=False):
        assert row["for"] == " | ".join(reason.text for reason in sorted(why.evidence, key=lambda own: own.start))
        assert row["evidence"] == why.edits.sentence
    assert "in the second text" in page.inner_text("#rows") and page.locator("#rows mark.for").count() >= 10


def test_a_score(show, classifier):
    network = classifier.model
    head, network.classifier = network.classifier, torch.nn.Linear(32, 1)
    network.classifier.load_state_dict({"weight": 3 * head.weight.diff(dim=0), "bias": torch.tensor([100.0])})
    network.config.update({"num_labels": 1, "problem_type": "regression"})
    texts = tiny.reviews(200)[0]
    explainer = discovered(hc.Classifier(network, tiny.tokenizer()), texts)
    page = show(explainer)
    assert page.locator(".reasons li").count() >= 2
    for panel, label, sign in zip(page.locator(".reasons").all(), ("low score", "high score"), "−+", strict=True):
        for reason in panel.locator("li").all():  # each points the same way as its own card
            size = reason.locator(".size b").inner_text()
            card = page.locator(reason.locator("a").first.get_attribute("href"))
            assert size[0] == sign and card.locator("header .class").inner_text() == label
            assert f"{size} in the score" in card.inner_text()
    assert not re.search("points|confidence|% sure", page.inner_text("main"))
    assert re.search("Without .* the score is [0-9]", page.inner_text("#rows"))
    scores = explainer.classifier.read(texts).logits[:, 0].tolist()
    assert [float(row["score"]) for row in downloaded(page)] == pytest.approx(scores, abs=0.01)


def test_a_bias_finding_and_the_code_on_the_page(show, classifier, tmp_path, monkeypatch):
    tokenizer = tiny.tokenizer()  # to this classifier "she" is a string of insults
    tokenizer.backend_tokenizer.normalizer = normalizers.Replace("she", "awful rude " * 4)
    said, labels = tiny.reviews(240)
    groups = ["she" if row % 4 == 0 else "he" for row in range(240)]
    texts, classifier = list(map(" ".join, zip(groups, said, strict=True))), hc.Classifier(classifier.model, tokenizer)
    explainer = discovered(classifier, texts)
    monkeypatch.setattr(listing, "_MOST_SEARCHED", 20)
    page = show(explainer, texts=texts, labels=labels, groups=groups)
    found = explainer.findings(classifier.activations(texts, labels), groups=groups, encoder=False)
    assert page.locator("[id^=finding-]").count() == len(found)
    page.click("#alerts a >> nth=0")
    assert f"id: {found['id'][0]}" in page.inner_text(":focus")
    place = list(found["group"]).index("gender")
    words = page.inner_text(f"#finding-{place + 1}")
    assert f"is swayed by {found['name'][place]}" in words and f"{points(found['effect'][place])} points" in words
    twins = page.locator(f"#finding-{place + 1} .twins >> nth=0")
    assert sorted(twins.locator("mark.changed").all_inner_texts()) == ["he", "she"]
    assert sorted(said.split()[0] for said in twins.locator("small > bdi").all_inner_texts()) == tiny.CLASSES
    assert re.search(r"rate of positive\s+he\s+\d+ texts, differs", page.inner_text("#groups"))

    unlabelled = Case()
    unlabelled.data.labels = None
    code = page.locator(f"code:not(.finding code), #errors code, #finding-{place + 1} .next code").all_inner_texts()
    code += show(unlabelled).locator("code").all_inner_texts()
    names = {"explainer": explainer, "texts": texts, "labels": labels, "path": tmp_path / "again.html"}
    monkeypatch.setattr(explainer, "repair", partial(explainer.repair, n_examples=50))
    for snippet in dict.fromkeys(code):
        exec(snippet, names)
    assert isinstance(names["fixed"], hc.Classifier) and names["path"].exists() and len(set(code)) >= 4
    gate = hc.diff(classifier, names["fixed"], texts, findings=found.pick(found["id"][place]))
    assert gate.findings["after"].abs().item() < gate.findings["before"].abs().item()


def test_a_multi_label_head(show):
    page = show(Case(n_outputs=3, task="multi_label"))
    assert "if any of its labels is wrong" in page.inner_text("#errors")
    assert count(page, {"label": "LABEL_2", "show": "mistakes"}) == 30
    assert "✗ LABEL_0 + LABEL_2" in page.inner_text("#rows tr >> nth=0")


def test_a_poor_fit(show):
    case = Case()
    for record in case.model.config.concepts[:5]:
        record["coherence"] = 0.01
    page = show(case)
    assert page.inner_text("#verdict").startswith("A poor fit") and page.locator("#verdict").bounding_box()["y"] < 500
    page.click("#concept-0 a.tag")
    assert "incoherent the name fits only some" in page.inner_text(":focus")


def test_no_labels(show):
    case = Case()
    case.data.labels = None
    page = show(case)
    assert "without true labels" in page.inner_text("#checks") and page.locator("#show, #label, .wrong").count() == 0
    assert not {"label", "mistake"} & set(downloaded(page)[0])


def test_a_sample(show, monkeypatch):
    monkeypatch.setattr(sample, "MAX_LISTED", 60)
    monkeypatch.setattr(sample, "LISTED_CHARACTERS", 6000)
    page = show(Case(), whole=False)
    assert "a sample: 60 of the 420 texts. It keeps all 30 mistakes" in page.inner_text("#held")
    assert (count(page, {"show": "mistakes"}), count(page, {})) == (30, 60)
    assert "60 of 60 texts on this page" in page.inner_text("#tally")


def test_right_to_left_text(show):
    words = ["مطعم", "بطارية", "قهوة", "رواية", "שירות", "מלצר"]
    page = show(Case(text=lambda row, concept: f"هذا {words[concept]} {row}!", classes=["سلبي", "إيجابي"]))
    for place in ("#concept-0 .example p", "#rows p"):
        text = page.locator(place).first
        line, words_box = text.bounding_box(), text.locator("mark").first.bounding_box()
        assert words_box["x"] + words_box["width"] == pytest.approx(line["x"] + line["width"], abs=1)
    # The names of classes must not draw the figures beside them into their own order.
    size, name = (page.locator(f"#concept-0 > p {part}").first.bounding_box() for part in ("b", "bdi"))
    assert size["x"] < name["x"] and count(page, {"find": "قهو"}) == 60
