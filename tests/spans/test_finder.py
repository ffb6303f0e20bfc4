"""Spans are found from token ids alone, at a grain that the texts decide."""

import random

import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.data.activations import Clauses
from hf_concepts.explainer import grain
from hf_concepts.methods.spans.families import families
from hf_concepts.methods.spans.subjects import trial_reader
from hf_concepts.modeling import reading
from hf_concepts.spans import calibration, passes
from hf_concepts.spans.finder import FinderSettings, SpanFinder
from hf_concepts.spans.spelling import Spelling

pytestmark = pytest.mark.filterwarnings("ignore")
TEXTS = tiny.mixed_reviews(250)[0]
PIECES = ["\n", " can", " '", " t", " un", "like", "ly", ",", " but", " fine", ".", " 很", " 好吃", "我们", "喜欢"]
SPELLING = Spelling(PIECES, [[0], [0], [0]])


def spelt(ids, part):
    return [["".join(side.spelt(own)).strip() for own in getattr(side, part)] for side in SPELLING.sides(ids)]


def test_ids_give_the_words_and_clauses_of_each_side():
    ids = [0, 1, 2, 3, 4, 5, 6, 9, 7, 8, 9, 9, 9, 10, 0, 11, 12, 0]
    assert spelt(ids, "words")[0][:3] == ["can't", "unlikely", "fine"]
    assert spelt(ids, "clauses") == [["can't unlikely fine,", "but fine fine fine."], ["很好吃"]]


def test_a_comma_that_a_tokenizer_has_narrowed_still_ends_a_chinese_clause():
    assert len(spelt([0, *[13, 14] * 3, 7, *[13, 14] * 3, 0], "clauses")[0]) == 2


@pytest.fixture(scope="module")
def weighing():
    return hc.Classifier(tiny.trained_model(mixed=True), tiny.tokenizer())


def spans_that_tell(share, grain_name):
    """Texts of one span each, with one word for each class. Only in a `share` of them is that the text's own class."""
    rng, classes = random.Random(0), torch.arange(200) % 2
    told = torch.tensor([own if rng.random() < share else rng.randrange(2) for own in classes.tolist()])
    said = [("awful", "great")[own] for own in told]
    texts = [f"{word} {chr(97 + row % 26)}{chr(97 + row // 26)}" for row, word in enumerate(said)]
    data = hc.Activations(torch.eye(8)[classes], torch.eye(2)[classes], texts)
    finder = SpanFinder(FinderSettings(8, 2, 0, [[], []], grain_name, False), 2)
    places, ones = torch.tensor([[0, 5]] * 200), torch.ones(200)
    states, logits = torch.eye(8)[told], torch.eye(2)[told]
    data.clauses = Clauses(torch.arange(200), places, said, ones, states, states, logits, ones, finder)
    return data


@pytest.mark.parametrize(("clauses", "words"), [(0.9, 0.5), (0.5, 0.9)])
def test_the_grain_is_the_one_whose_concepts_predict_the_classifier_better(clauses, words):
    better = grain.words_are_better(spans_that_tell(clauses, "clause"), spans_that_tell(words, "word"))
    assert better == (words > clauses)


@pytest.mark.parametrize("chosen", ["clause", "word"])
def test_both_grains_are_tried_in_one_pass_and_the_chosen_is_as_if_it_were_asked_for(weighing, monkeypatch, chosen):
    monkeypatch.setattr(grain, "words_are_better", lambda *_: chosen == "word")
    n_read, read_batch = [], passes.read_batch
    monkeypatch.setattr(passes, "read_batch", lambda *given: n_read.append(len(given[2])) or read_batch(*given))
    options = {"n_concepts": 4, "steps": 2}
    found = hc.discover(weighing, TEXTS, encoder=False, **options)
    assert sum(n_read) == len(TEXTS) and found.model.reads_words == (chosen == "word")
    for asked in (None, chosen):
        model = hc.fit(weighing.read(found.train.texts), tail=weighing, preset="reasons", grain=asked, **options)
        torch.testing.assert_close(model.reader.centres, found.model.reader.centres, atol=1e-3, rtol=0)


def test_frequent_words_that_are_read_alike_are_one_concept():
    """Five days make up half of the spans, and k-means alone would give each a concept."""
    generator, days = torch.Generator().manual_seed(0), ["mon", "tue", "wed", "thu", "fri"]
    table = torch.randn(45, 64, generator=generator)
    table[:5] += 2 * torch.randn(64, generator=generator)
    ids = torch.cat([torch.arange(200) % 5, 5 + torch.arange(200) % 40])
    said = [days[word] if word < 5 else f"other{chr(92 + word)}" for word in ids.tolist()]
    states = torch.nn.functional.normalize(table[ids] + 0.2 * torch.randn(400, 64, generator=generator))
    assert len(families(said, states)[:200].unique()) == 1 and len(families(said, states).unique()) == 41
    logits, ones = torch.randn(400, 2, generator=generator) / 5 + torch.tensor([0, 3]), torch.ones(400)
    data, finder = hc.Activations(states, logits), SpanFinder(FinderSettings(64, 2, 0, [[], []], "word", False), 2)
    data.clauses = Clauses(torch.arange(400), torch.zeros(400, 2), said, ones, states, states, logits, ones, finder)
    assert len(trial_reader(data)(data.clauses).argmax(1)[:200].unique()) == 1


def test_word_spans_are_the_words_that_decide(weighing):
    explainer = hc.discover(weighing, TEXTS, n_concepts=4, encoder=False, steps=2, grain="word")
    said, moods = explainer.held_out.clauses.texts, tiny.MOODS[0] + tiny.MOODS[1]
    assert sum(word in moods for word in said) > 0.8 * len(said)
    for concept in explainer.concepts.ranked()[:2]:
        assert set(concept.name.split(", ")) <= set(tiny.MOODS[tiny.CLASSES.index(concept.label)])


def test_the_words_of_a_pair_point_where_the_pair_does_and_none_is_read_alone(monkeypatch):
    classifier, pairs = (
        hc.Classifier(tiny.trained_model(), tiny.tokenizer()),
        [("the", t) for t in tiny.reviews(250)[0]],
    )
    monkeypatch.setattr(calibration.Rewriter, "_read", None)
    data, [spans] = passes.read_with_spans(classifier, calibration.calibrated(classifier, pairs, grain="word"), pairs)
    assert 0.2 < data.predictions.float().mean() < 0.8
    assert (spans.logits.argmax(1) == data.predictions[spans.rows]).float().mean() > 0.95


def test_a_cache_spares_the_calibration_and_the_pass(classifier, tmp_path, monkeypatch):
    options = {"n_concepts": 4, "encoder": False, "steps": 2, "cache_dir": tmp_path}
    first = hc.discover(classifier, TEXTS, **options)
    monkeypatch.setattr(calibration, "probes", lambda *_: pytest.fail("calibrated again"))
    monkeypatch.setattr(passes, "read_batch", lambda *_: pytest.fail("read again"))
    assert hc.discover(classifier, TEXTS, **options).concepts == first.concepts
    assert hc.fit(first.train, preset="reasons", n_concepts=4, steps=2).span_finder.key == first.model.span_finder.key


def test_many_texts_keep_no_span_states_and_give_the_same(explainer, monkeypatch):
    whole = explainer.transform(TEXTS[:30])
    monkeypatch.setattr(reading, "MAX_TEXTS", 10)
    large = reading.Reading.of_texts(explainer.model, explainer.classifier, TEXTS[:30])
    assert large.data.clauses is None and large.codes == pytest.approx(whole.to_numpy(), abs=1e-5)


def test_a_grain_that_cannot_be_had_is_refused(classifier):
    with pytest.raises(ValueError, match="'word' or 'clause'"):
        hc.discover(classifier, TEXTS, grain="phrase")
    with pytest.raises(ValueError, match="no fit wrote"):
        hc.ClassifSAE(hc.ClassifSAEConfig(preset="reasons", finder={"width": -1}))


def test_a_callers_autocast_changes_no_fit(classifier):
    options = {"n_concepts": 4, "encoder": False, "steps": 2}
    plain = hc.discover(classifier, TEXTS, **options)
    with torch.autocast("cpu", torch.bfloat16):
        found = hc.discover(classifier, TEXTS, **options)
        refitted = hc.fit(plain.train, preset="reasons", n_concepts=4, steps=2)
        codes = found.transform(TEXTS[:20])  # the classifier's own pass is rounded here, as the caller asks
    assert found.concepts.names == plain.concepts.names
    for model in (found.model, refitted):
        torch.testing.assert_close(model.reader.centres, plain.model.reader.centres, atol=1e-4, rtol=0)
    assert (codes - plain.transform(TEXTS[:20])).abs().to_numpy().mean() < 0.02


def test_a_checkpoint_from_before_the_axes_were_stored_keeps_its_64():
    stored = {"preset": "reasons", "hidden_size": 256, "format_version": 2}
    assert hc.ClassifSAE(hc.ClassifSAEConfig.from_dict(stored)).reader.centres.shape == (20, 64)
    assert hc.ClassifSAE(hc.ClassifSAEConfig(preset="reasons", hidden_size=256)).reader.centres.shape == (20, 128)
