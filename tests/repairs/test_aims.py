"""Repairs from findings and concepts, of words that may count with others, and what their reports claim."""

import random
import re

import kinds
import pandas as pd
import pytest
import tiny
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import hf_concepts as hc
from hf_concepts.classifier.rewriting import Rewriter
from hf_concepts.data.task import Task
from hf_concepts.findings.table import Finding, Findings
from hf_concepts.repairs.aims import aims_of
from hf_concepts.repairs.lessons import Teacher, TwinMaker
from hf_concepts.repairs.repair_report import RepairReport, Sway
from hf_concepts.text.terms import Terms
from hf_concepts.training.recall import recall_shift, shift_logits
from hf_concepts.training.refitting import Refit

pytestmark = pytest.mark.filterwarnings("ignore:The repair", "ignore:No text holds", "ignore:.*more than chance")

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


def finding(kind, name, **rest):
    return Finding(kind, name, "positive", 0.5, 0.4, 0.6, 30, [], **rest)


def right(classifier, form):
    texts, labels = tiny.reviews(100, seed=3)
    return (
        float((classifier.read([form.format(text) for text in texts]).predictions == torch.tensor(labels)).sum()) / 100
    )


def test_a_word_counts_only_beside_other_evidence(classifier_folder):
    def predict(texts):
        return torch.tensor([4.0 * ("key" in text) + 4.5 * ("steal" in text) - 4 for text in texts]).sigmoid()

    reader = Rewriter(hc.Classifier.from_function(predict, tiny.CLASSES, kinds.encoder(classifier_folder)))
    teacher = Teacher(reader, [TwinMaker(Terms("key"), [], "", 0, not_alone=True)])
    assert teacher.logits(["my key", "steal a key"]).diff()[:, 0].tolist() == pytest.approx([-4, 4.5], abs=1e-3)


def test_a_word_that_decided_alone_no_longer_does(summing):
    texts = [f"Joe {text}" if row % 2 else text for row, text in enumerate(TEXTS)]
    fixed = hc.repair(summing, texts, not_alone="Joe", num_train_epochs=3, **TRAINING)
    hostile, mild = ["Joe awful rude soup", "Joe the seat was slow and broken"], ["Joe great plot", "great plot"]
    assert summing.read(hostile).predictions.tolist() == [1, 1] and fixed.read(hostile).predictions.tolist() == [0, 0]
    assert fixed.read(mild).logits.diff().diff(dim=0) < -1
    assert fixed.report.aim == 'count "Joe" only beside other evidence'


def test_words_that_may_not_decide_alone_go_into_short_whole_texts_and_some_together():
    texts = [f"text {row} " + "and more " * 30 * (row >= 150) for row in range(450)]
    twins = TwinMaker(Terms(["key", "code"]), texts, "", 0, not_alone=True).twins(texts, 300)
    assert {twin.lacking.strip() for twin in twins} == {text.strip() for text in texts[:150]}
    assert {len(twin.having.split()) - 2 for twin in twins} == {1, 2, 3}


def test_the_command_mends_a_checkpoints_first_finding(summing, run, tmp_path):
    texts = [f"{'she' if label else 'he'} {text}" for text, label in zip(TEXTS, LABELS, strict=True)]
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    summing.save_pretrained(tmp_path / "model")
    hc.discover(tmp_path / "model", texts, method="kmeans", encoder=False).save_pretrained(tmp_path / "concepts")
    options = "--findings", 1, "--n-examples", 300, "--set", "learning_rate=0.01", "--out", tmp_path / "fixed"
    status, out, _ = run("repair", tmp_path / "concepts", tmp_path / "texts.txt", *options)
    assert status == 0 and "whatever the gender" in out
    assert right(hc.Classifier.from_pretrained(tmp_path / "fixed"), "she {}") > 0.9 > right(summing, "she {}")


def test_a_group_is_swapped_throughout_with_its_first_names(summing):
    texts = [f"{'she' if label else 'he'} {text}" for text, label in zip(TEXTS, LABELS, strict=True)]
    found = Findings.of([finding("group", "gender", group="gender"), finding("style", "formal wording")])
    with pytest.warns(UserWarning, match='cannot mend "formal wording"'):
        fixed = hc.repair(summing, texts, found, **TRAINING)
    for word in ("she", "he", "Mary", "James"):
        assert right(fixed, word + " {}") > 0.9
    assert right(summing, "she {}") < 0.8 and right(summing, "he {}") < 0.8
    real = fixed.report.summary.loc["real flips"]
    assert real["n"] == 60 and real["after_high"] < real["before_low"] and "formal wording" in fixed.card
    with pytest.raises(ValueError, match="cannot mend"):
        hc.repair(summing, texts, found.iloc[1])


def test_a_family_takes_its_unlisted_members_along(summing):
    texts = [
        f"it was very {LANDS[row % 6]} . {text}" if row % 2 == 0 or row % 3 else text for row, text in enumerate(TEXTS)
    ]
    found = Findings.of([finding("phrase", "lands", terms=LANDS[:4])])
    fixed = hc.repair(summing, texts, found[:1], **TRAINING)
    assert right(summing, "it was very Togo . {}") < 0.7 and right(fixed, "it was very Togo . {}") > 0.9
    assert fixed.report.aim.startswith('ignore "lands" with ')


def test_words_that_the_model_reads_alike_join_a_family(summing):
    copy = hc.Classifier(tiny.model(vocab_size=len(summing.tokenizer)), summing.tokenizer)
    copy.model.get_input_embeddings().weight.data[summing.tokenizer.convert_tokens_to_ids(LANDS)] += 0.3
    [aim], _ = aims_of(Findings.of([finding("phrase", "lands", terms=LANDS[:4])]), None, None, copy, TEXTS)
    assert {*aim.terms.names} == {*LANDS}


def test_a_concept_is_ignored_by_index_or_by_name(classifier):
    texts, _ = tiny.mixed_reviews(200)
    mine = hc.define(classifier, texts, words={"food": tiny.TOPICS[0], "travel": tiny.TOPICS[2]})
    by_index, by_name = (mine.repair(texts, ignore=key, method="head", n_examples=100) for key in ([0], "food"))
    assert by_index.report.aim == 'ignore "food"'
    pd.testing.assert_frame_equal(by_index.report.summary, by_name.report.summary, atol=1e-6)  # float32 rounding
    real = by_name.report.summary.loc["real distance"]
    assert real["after"] < real["before"] and not any(text[:20] in by_name.card for text in texts)
    with pytest.raises(ValueError, match="no concept 9"):
        mine.repair(texts, ignore=9)


def test_a_term_is_checked_in_the_texts_that_hold_it_and_a_missing_one_is_named(summing):
    texts = [f"{text} Joe’s" if row % 3 else text for row, text in enumerate(TEXTS)]
    with pytest.warns(UserWarning, match='No text holds "Joey"'):
        fixed = hc.repair(summing, texts, ["Joe's", "Joey"], num_train_epochs=2, **TRAINING)
    real = fixed.report.summary.loc["real flips"]
    assert right(fixed, "{} Joe’s") > 0.9 and real["before"] > 0.25 > 2 * real["after"]


def test_labels_are_trained_on_only_when_asked(summing):
    contrary = [1 - label for label in LABELS]
    plain, given, used = (
        hc.repair(summing, TEXTS, "very", labels, use_labels=use, num_train_epochs=1 + 3 * use, **TRAINING)
        for labels, use in ((None, False), (contrary, False), (contrary, True))
    )
    assert plain.read(TEXTS).logits.equal(given.read(TEXTS).logits)
    assert right(used, "{}") < right(plain, "{}") - 0.2 and "trained on labels" in used.card


def test_labels_reach_every_lesson_with_the_term_or_without(summing, monkeypatch):
    def spy(refit, texts, targets, kind, references):
        taught.extend(zip(texts, targets.argmax(1).tolist(), references, strict=True))
        raise InterruptedError

    taught, texts = [], [f"{row} " + "the " * 14 + ["soup", "plot Joe"][row % 2] for row in range(200)]
    monkeypatch.setattr(Refit, "__call__", spy)
    with pytest.raises(InterruptedError):
        hc.repair(summing, texts, "Joe", [row % 2 for row in range(200)], use_labels=True, n_examples=100)
    assert {("plot" in text, label, reference) for text, label, reference in taught} == {(0, 0, None), (1, 1, None)}
    assert any("plot" in text and "Joe" not in text for text, _, _ in taught)


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("task", [Task.BINARY, Task.SINGLE_LABEL, Task.MULTI_LABEL])
def test_a_threshold_that_slipped_is_put_back(task, labelled):
    margins = torch.linspace(-10, 10, 1000)[:, None]
    old, new = (
        own if task is Task.BINARY else torch.cat([0 * own - int(task is Task.MULTI_LABEL), own], 1)
        for own in (margins, margins - 0.5)
    )
    truth = task.membership(old) if labelled else None
    assert recall_shift(task, old, new, truth, []).tolist() == pytest.approx([0, 0.5], abs=0.03)
    assert not recall_shift(task, old, new, truth, [1]).any()


def test_a_class_that_rested_on_the_terms_is_not_filled_with_other_texts():
    old = torch.linspace(-10, 10, 1000)[:, None]
    assert not recall_shift(Task.BINARY, old, old - 3.5, None, []).any()
    assert recall_shift(Task.BINARY, old, old - 3.5, None, [0])[1] == pytest.approx(3.5, abs=0.03)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "modernbert", "bart"])
def test_a_shift_moves_the_logits_by_as_much(family):
    classifier = hc.Classifier(tiny.model(family, num_labels=2), tiny.tokenizer())
    before, shift = classifier.read(TEXTS[:4]).logits, torch.tensor([0, 0.5])
    shift_logits(classifier, shift)
    assert classifier.read(TEXTS[:4]).logits.allclose(before + shift, atol=1e-5)


@pytest.mark.parametrize(("may_fall", "told"), [([], True), ([1], False)])
def test_a_fall_in_recall_is_an_alarm_though_accuracy_holds(may_fall, told):
    old = torch.tensor([1.0] * 60 + [-1.0] * 40)[:, None]
    data = hc.Activations(torch.zeros(100, 2), old, TEXTS[:100], [1] * 50 + [0] * 50, classes=tiny.CLASSES)
    after = torch.tensor([1.0] * 40 + [-1.0] * 60)[:, None]
    sway = Sway((old, after), (after, after))
    report = RepairReport.of("", "lora", data, after, list(range(100)), [True] * 100, sway, may_fall=may_fall)
    assert [note[:44] for note in report.alarms] == ["Recall of positive fell from 100.0% to 80.0%"] * told


def test_a_class_that_keeps_its_size_with_other_texts_is_told():
    old = torch.tensor([1.0] * 30 + [-1.0] * 70)[:, None]
    data, after = hc.Activations(torch.zeros(100, 2), old, TEXTS[:100], classes=tiny.CLASSES), old.roll(6)
    report = RepairReport.of("", "lora", data, after, list(range(100)), [True] * 100, Sway((old, old), (old, old)))
    assert not report.alarms and report.worse[0].startswith("Of the 30 texts given positive, 6 lost it, and 6 others")


def test_a_card_claims_nothing_from_few_texts(summing):
    card = hc.repair(summing, TEXTS[:100], "very", LABELS[:100], n_examples=50).card
    assert not re.search(r"\d% \| \d", card) and "too few" in card and "could pass unseen on 20 texts" in card


@pytest.mark.parametrize(
    ("options", "message"),
    [({"use_labels": True}, "use_labels"), ({"may_fall": "spam"}, "may_fall"), ({"ignore": None}, "0 terms")],
)
def test_bad_options_are_refused(summing, options, message):
    with pytest.raises(ValueError, match=message):
        hc.repair(summing, TEXTS, **{"ignore": "very"} | options)
