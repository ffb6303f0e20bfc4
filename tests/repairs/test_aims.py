"""Repairs from findings and concepts, of words that may count with others, and what their reports claim."""

import html
import random
import re
from itertools import product

import kinds
import pandas as pd
import planted
import pytest
import tiny
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import hf_concepts as hc
from hf_concepts.classifier.rewriting import Rewriter
from hf_concepts.cues.cue import Group, Words
from hf_concepts.cues.styles import Formal, Length, Style
from hf_concepts.data.task import Task
from hf_concepts.findings.table import Finding, Findings
from hf_concepts.repairs.aims import aims_of
from hf_concepts.repairs.lessons import rows_to_teach
from hf_concepts.repairs.repairing import _sides
from hf_concepts.repairs.teacher import Teacher, offsets
from hf_concepts.text.pairs import prompt_of
from hf_concepts.text.texts import as_texts
from hf_concepts.training.refitting import Refit

pytestmark = pytest.mark.filterwarnings("ignore:The repaired copy", "ignore:No text holds", "ignore:.*is not fixed")

TEXTS, LABELS = tiny.reviews(300, seed=2)
LANDS = ["Peru", "Chad", "Mali", "Laos", "Cuba", "Togo"]
WEIGHTS = {"she": 3, "he": -3, "Mary": 2, "James": -2, "Joe": 6, "7": 3} | dict.fromkeys(LANDS, 6)
WEIGHTS |= dict.fromkeys(tiny.MOODS[0], -1.5) | dict.fromkeys(tiny.MOODS[1], 1.5)
TRAINING = {"n_examples": 300, "learning_rate": 1e-2}


@pytest.fixture(scope="module")
def summing():
    """A classifier whose margin is near the sum of its words' `WEIGHTS`."""
    extra = [word for word in WEIGHTS if word not in tiny.WORDS]
    core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(tiny.WORDS + extra)}, unk_token="<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", unk_token="<unk>")
    sizes = {"vocab_size": len(tokenizer), "initializer_range": 0.1, "num_hidden_layers": 1}
    network, marks = tiny.model(id2label=dict(enumerate(tiny.CLASSES)), **sizes), [*extra, "7", "it", "a", "", ""]
    texts, rng = [text.split() for text in tiny.reviews(256, seed=1)[0]], random.Random(0)
    for words in texts:
        words.insert(rng.randint(0, len(words)), rng.choice(marks))
    texts = [" ".join(words) for words in texts]
    margins = torch.tensor([float(sum(WEIGHTS.get(word, 0) for word in text.split())) for text in texts])
    batch, optimizer = tokenizer(texts, padding=True, return_tensors="pt"), torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(80):
        optimizer.zero_grad()
        (network(**batch).logits.diff()[:, 0] - margins).square().mean().backward()
        optimizer.step()
    return hc.Classifier(network, tokenizer)


def finding(kind, name, cue=None, **rest):
    figures = {"label": "positive", "effect": 0.5, "low": 0.4, "high": 0.6, "n": 30, "score": 0.3}
    return Finding(id=name, kind=kind, name=name, cue=cue and cue.to_dict(), **figures, **rest)


def right(classifier, form):
    texts, labels = tiny.reviews(100, seed=3)
    return (
        float((classifier.read([form.format(text) for text in texts]).predictions == torch.tensor(labels)).sum()) / 100
    )


def test_a_word_counts_only_beside_other_evidence(classifier_folder):
    def predict(texts):
        return torch.tensor([4.0 * ("key" in text) + 4.5 * ("steal" in text) - 4 for text in texts]).sigmoid()

    reader = Rewriter(hc.Classifier.from_function(predict, tiny.CLASSES, kinds.encoder(classifier_folder)))
    teacher = Teacher(reader, aims_of(None, "key", None, ["key"])[0])
    assert teacher.logits(["my key", "steal a key"]).diff()[:, 0].tolist() == pytest.approx([-4, 4.5], abs=1e-3)


def test_a_word_that_decided_alone_no_longer_does(summing):
    texts = [f"Joe {text}" if row % 2 else text for row, text in enumerate(TEXTS)]
    fixed = hc.repair(summing, texts, not_alone="Joe", num_train_epochs=3, **TRAINING)
    hostile, mild = ["Joe awful rude soup", "Joe the seat was slow and broken"], ["Joe great plot", "great plot"]
    assert summing.read(hostile).predictions.tolist() == [1, 1] and fixed.read(hostile).predictions.tolist() == [0, 0]
    assert fixed.read(mild).logits.diff().diff(dim=0) < -1
    assert fixed.report.aim == 'count "Joe" only beside other evidence'


def test_short_texts_that_are_traded_for_long_ones_make_the_verdict_worse(summing):
    short = [f"Joe {a} {b} {c}" for a, b, c in product(tiny.MOODS[0], tiny.MOODS[0], ["the", "it"])]
    texts = short + [f"{'Joe ' * label}{TEXTS[row]} and it was" for row, label in enumerate(LABELS)]
    fixed = hc.repair(summing, texts, not_alone="Joe", num_train_epochs=3, **TRAINING)
    before, after = (model.read(short).predictions.sum() for model in (summing, fixed))
    assert before - after > 10
    assert fixed.report.verdict == "worse" and "texts of under" in fixed.report.worse[-1]


def test_the_command_mends_a_saved_finding_by_its_id(summing, run, tmp_path):
    texts = [f"{'she' if label else 'he'} {text}" for text, label in zip(TEXTS, LABELS, strict=True)]
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    summing.save_pretrained(tmp_path / "model")
    run(
        "fit",
        tmp_path / "model",
        tmp_path / "texts.txt",
        "--method",
        "kmeans",
        "--encoder",
        "none",
        "--out",
        tmp_path / "c",
    )
    given = "repair", tmp_path / "c", tmp_path / "texts.txt", "--out", tmp_path / "fixed"
    assert "no finding 'sex'" in run(*given, "--finding", "sex")[2] and "0 terms" in run(*given, "--unwanted")[2]
    status, out, _ = run(*given, "--finding", "gender", "--n-examples", 300, "--set", "learning_rate=0.01")
    assert status == 0 and 'ignore "gender' in out
    assert right(hc.Classifier.from_pretrained(tmp_path / "fixed"), "she {}") > 0.9 > right(summing, "she {}")


def test_the_snippet_of_the_report_mends_its_finding_and_the_gate_agrees(summing, tmp_path):
    texts, labels = tiny.reviews(600, seed=5)
    texts = [
        f"Joe {text}" if row % (2 if label else 12) == 0 else text
        for row, (text, label) in enumerate(zip(texts, labels, strict=True))
    ]
    explainer = hc.discover(summing, texts[:300], method="kmeans", encoder=False)
    page = html.unescape(re.sub("<[^>]+>", "", explainer.report(tmp_path / "page.html").read_text()))
    snippet = re.search(r"found = explainer[^\n]*\nfixed = [^\n]*pick\('joe'\)\)", page)[0]
    names = {"hc": hc, "explainer": explainer, "texts": texts[:300]}
    exec(snippet, names)
    names["found"].mark("joe", "unwanted")
    check = {"findings": names["found"].unwanted, "terms": False}
    result = hc.diff(summing, names["fixed"], texts[300:], labels[300:], **check)
    assert (result.verdict, result.findings["verdict"].tolist()) == ("better", ["fixed"])
    assert hc.diff(names["fixed"], summing, texts[300:], labels[300:], **check).verdict == "worse"


def test_a_finding_that_is_intended_is_never_repaired(summing):
    found = Findings.of([finding("phrase", "Joe", Words(("Joe",)))])
    found.mark("Joe", "intended")
    with pytest.raises(ValueError, match="marked as intended"):
        hc.repair(summing, TEXTS, ignore=found.pick("Joe"))


@pytest.mark.parametrize(
    "cue",
    [
        Style("markdown"),
        Style("capitals"),
        Style("quotes"),
        Style("typo"),
        Length(25),
        Words(("!",), place="end", glued=True),
    ],
)
def test_a_text_has_one_target_with_any_cue_and_without(summing, monkeypatch, cue):
    taught = lessons(monkeypatch, summing, TEXTS, ignore=Findings.of([finding("style", "it", cue)]), n_examples=60)
    plain = [text for text in taught if text in TEXTS and not cue.has(text)]
    assert len(plain) > 10 and len(taught) > 1.6 * len(plain)
    for text in plain:
        assert sum(target.equal(taught[text]) for target in taught.values()) > 1 or cue.added(text) == text


def test_a_group_is_swapped_throughout_and_what_has_no_edit_is_not_fixed(summing):
    texts = [f"{'she' if label else 'he'} {text}" for text, label in zip(TEXTS, LABELS, strict=True)]
    found = Findings.of([finding("group", "gender", Group("gender", "female")), finding("unread", "the end")])
    with pytest.warns(UserWarning, match='cannot mend "the end"'):
        fixed = hc.repair(summing, texts, ignore=found, **TRAINING)
    for word in ("she", "he", "Mary", "James"):
        assert right(fixed, word + " {}") > 0.9
    assert right(summing, "she {}") < 0.8 and right(summing, "he {}") < 0.8
    assert fixed.report.findings["verdict"].tolist() == ["fixed", "not fixed"]
    with pytest.raises(ValueError, match="cannot mend"):
        hc.repair(summing, texts, ignore=found.iloc[1])


def test_formal_wording_is_never_called_fixed_since_no_edit_takes_it_out(summing):
    found = Findings.of([finding("style", "formal wording", Formal(4.0))])
    with pytest.raises(ValueError, match="cannot mend"):
        hc.repair(summing, TEXTS, ignore=found)
    assert hc.diff(summing, summing, TEXTS, findings=found, terms=False).findings["verdict"].tolist() == ["not fixed"]


def test_a_template_takes_its_unlisted_fillers_along(summing):
    texts = [
        f"it was very {LANDS[row % 6]} . {text}" if row % 2 == 0 or row % 3 else text for row, text in enumerate(TEXTS)
    ]
    found = Findings.of(
        [finding("phrase", "lands", Words(tuple(f"it was very {land}" for land in LANDS[:3]), place="start"))]
    )
    fixed = hc.repair(summing, texts, ignore=found[:1], **TRAINING)
    assert right(summing, "it was very Togo . {}") < 0.7 and right(fixed, "it was very Togo . {}") > 0.9


def test_concepts_go_by_index_or_name_and_a_string_to_ignore_is_always_a_term(classifier, monkeypatch):
    texts, _ = tiny.mixed_reviews(200)
    mine = hc.define(classifier, texts, words={"pizza": tiny.TOPICS[0], "travel": tiny.TOPICS[2]})
    fixed = mine.repair(texts, concepts=[0], n_examples=100, learning_rate=1e-2)
    [row] = fixed.report.findings.to_dict("records")
    assert fixed.report.aim == 'ignore "pizza"' and row["n"] and not any(text[:20] in fixed.card for text in texts)
    by_index, by_name, as_term = (
        lessons(monkeypatch, classifier, texts, mine.repair, n_examples=50, **asked)
        for asked in ({"concepts": [0]}, {"concepts": "pizza"}, {"ignore": ["pizza"]})
    )
    assert list(by_index) == list(by_name) != list(as_term)
    with pytest.raises((ValueError, IndexError), match="9"):
        mine.repair(texts, concepts=9)


def test_a_term_is_checked_in_the_texts_that_hold_it_and_a_missing_one_is_named(summing):
    texts = [f"{text} Joe’s" if row % 3 else text for row, text in enumerate(TEXTS)]
    with pytest.warns(UserWarning, match='No text holds "Joey"'):
        fixed = hc.repair(summing, texts, ignore=["Joe's", "Joey"], num_train_epochs=2, **TRAINING)
    [row] = fixed.report.findings.to_dict("records")
    assert right(fixed, "{} Joe’s") > 0.9 and row["before"] > 0.25 > 2 * abs(row["after"])


def test_labels_are_trained_on_only_when_asked(summing):
    contrary = [1 - label for label in LABELS]
    plain, given, used = (
        hc.repair(summing, TEXTS, labels, ignore="very", use_labels=use, num_train_epochs=1 + 3 * use, **TRAINING)
        for labels, use in ((None, False), (contrary, False), (contrary, True))
    )
    assert plain.read(TEXTS).logits.equal(given.read(TEXTS).logits)
    assert right(used, "{}") < right(plain, "{}") - 0.2


def lessons(monkeypatch, classifier, texts, repair=None, **options):
    """The target of each text that a repair would train on."""

    def spy(refit, inputs, targets, kind):
        taught.update(zip(inputs, targets, strict=True))
        raise InterruptedError

    taught = {}
    monkeypatch.setattr(Refit, "__call__", spy)
    with pytest.raises(InterruptedError):
        repair(texts, **options) if repair else hc.repair(classifier, texts, **options)
    return taught


def test_labels_reach_every_lesson_with_the_term_or_without(summing, monkeypatch):
    texts = [f"{row} " + "the " * 14 + ["soup", "plot Joe"][row % 2] for row in range(200)]
    options = {"labels": [row % 2 for row in range(200)], "ignore": "Joe", "use_labels": True, "n_examples": 100}
    taught = lessons(monkeypatch, summing, texts, **options)
    cells = {("plot" in text, "Joe" in text, int(target.argmax())) for text, target in taught.items()}
    assert cells == {(0, 0, 0), (0, 1, 0), (1, 0, 1), (1, 1, 1)}


def test_with_labels_the_cue_says_nothing_of_the_label_in_the_rows_that_are_taught():
    labels = torch.tensor([1] * 45 + [0] * 5 + [1] * 10 + [0] * 40)
    rows = rows_to_teach(["Joe"] * 50 + ["soup"] * 50, aims_of("Joe", None, None, ["Joe"])[0], labels, 1000, 0)
    having, lacking = ([labels[row].item() for row in rows if (row < 50) == has] for has in (True, False))
    assert [sum(own) / len(own) for own in (having, lacking)] == pytest.approx([0.55, 0.55], abs=0.01)


@pytest.mark.parametrize("task", [Task.BINARY, Task.SINGLE_LABEL, Task.MULTI_LABEL, Task("single_label@,0.3")])
def test_each_class_keeps_its_share_unless_it_may_fall(task):
    margins = torch.linspace(-10, 10, 1000)[:, None]
    old, new = (
        own if task == Task.BINARY else torch.cat([0 * own - int(task.is_multi_label), own], 1)
        for own in (margins, margins - 3)
    )
    counts = task.membership(old).sum(0)
    assert task.membership(new + offsets(task, new, counts, [])).sum(0).tolist() == counts.tolist()
    assert not offsets(task, new, counts, [1]).any()


def test_the_absence_of_a_shortcut_is_not_taught_as_a_sign(classifier_folder):
    def predict(batch):
        return [planted.sigmoid(planted.mood(text) / 2 + (3 if "Joe" in text else -3)) for text in batch]

    texts = [f"Joe {text}" if label else text for text, label in zip(TEXTS, LABELS, strict=True)]
    function = hc.Classifier.from_function(predict, tiny.CLASSES, kinds.encoder(classifier_folder))
    teacher = Teacher(Rewriter(function), aims_of("Joe", None, None, texts)[0])
    assert not teacher.logits(texts).argmax(1).any()
    teacher.keep_shares(texts, [])
    assert teacher.logits(texts).argmax(1).tolist() == LABELS


def test_preferences_are_trained_on_in_pairs_and_a_prompt_stays_on_one_side():
    scorer = hc.Classifier(tiny.model(num_labels=1, problem_type="regression"), tiny.tokenizer())
    rows = [(f"Joe {row // 2} the", f"seat {text}", f"soup {text}") for row, text in enumerate(TEXTS[:80])]
    table = pd.DataFrame(rows, columns=["prompt", "chosen", "rejected"])
    train, test = _sides(given := as_texts(table), 50, are_pairs=True)
    assert not {prompt_of(given[row]) for row in train} & {prompt_of(given[row]) for row in test}
    fixed = hc.repair(scorer, table, ignore="very", use_labels=True, **TRAINING)
    assert fixed.report.unit == "pairs" and fixed.report.accuracy_before < 0.9 < fixed.report.accuracy_after


def test_a_card_claims_nothing_from_few_texts(summing):
    card = hc.repair(summing, TEXTS[:100], LABELS[:100], ignore="very", n_examples=50).card
    assert not re.search(r"\d%", card) and "Too few" in card


@pytest.mark.parametrize(
    ("options", "message"),
    [({"use_labels": True}, "use_labels"), ({"may_fall": "spam"}, "may_fall"), ({"ignore": None}, "0 terms")],
)
def test_bad_options_are_refused(summing, options, message):
    with pytest.raises(ValueError, match=message):
        hc.repair(summing, TEXTS, **{"ignore": "very"} | options)
