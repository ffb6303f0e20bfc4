"""Spans are found from token ids alone, at a grain that the texts decide."""

import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.modeling import reading
from hf_concepts.spans import calibration, passes
from hf_concepts.spans.grain import grain_of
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


def texts_of(*sides, peak):
    """Each side as the lengths of its clauses. The second word is the strong one."""
    ids = [0]
    for lengths in sides:
        ids += [token for length in lengths for token in [9] * length + [10]] + [0]
    spelling = Spelling(PIECES, [[0]] * (len(sides) + 1))
    return [(spelling.sides(ids), torch.ones(len(ids)).index_fill(0, torch.tensor(2), peak))]


@pytest.mark.parametrize(
    ("sides", "peak", "grain"),
    [
        ([[12, 12]], 8.0, "word"),
        ([[12, 12]], 2.0, "clause"),  # no word stands out
        ([[4, 4, 4]], 8.0, "clause"),  # the rest of a short clause is its subject
        ([[12]], 8.0, "clause"),  # whose core is the span
        ([[4], [4]], 8.0, "word"),  # a clause would be a whole side
    ],
)
def test_the_grain_follows_the_use(sides, peak, grain):
    assert grain_of(texts_of(*sides, peak=peak)) == grain


def test_word_spans_are_the_words_that_decide():
    classifier = hc.Classifier(tiny.trained_model(mixed=True), tiny.tokenizer())
    explainer = hc.discover(classifier, TEXTS, n_concepts=4, encoder=False, steps=2, grain="word")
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
    data, spans = passes.read_with_spans(classifier, calibration.calibrated(classifier, pairs, grain="word"), pairs)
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
