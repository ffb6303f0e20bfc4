"""Every call gives one answer to which concepts a text has, and means the same by removing one."""

import numpy as np
import pytest
import tiny
import torch

from hf_concepts.modeling import reading as module
from hf_concepts.modeling.reading import Reading, Spans

pytestmark = pytest.mark.filterwarnings("ignore")
TEXTS = tiny.long_reviews(120, seed=5)[0]


def test_a_namer_that_is_given_texts_reads_the_spans_that_have_the_concept(explainer):
    concept, shown = explainer.concepts.ranked()[0].index, []
    explainer.name_concepts(lambda examples: shown.extend(examples) or "name", TEXTS, concepts=[concept])
    assert shown and set(shown) <= set(explainer.examples(concept, 1000, TEXTS)["span"])


def test_removing_a_concept_is_the_deletion_that_an_explanation_measures(explainer):
    texts, n_checked = [text.replace(", ", " but ", 1) for text in TEXTS[:20]], 0
    for text, why in zip(texts, explainer.explain(texts, label="positive"), strict=True):
        for reason in why.reasons:
            if reason.concept is not None and [r.concept for r in why.reasons].count(reason.concept) == 1:
                after = explainer.what_if(text, remove=reason.concept).after[0]
                assert reason.effect == pytest.approx(why.margin - np.log(after[1] / after[0]), abs=1e-3)
                n_checked += 1
    assert n_checked > 10


def test_what_if_reads_a_tuple_as_the_pair_that_explain_reads(explainer):
    pair = TEXTS[0], TEXTS[1]
    assert explainer.what_if(pair, remove=0).originals == [explainer.explain(pair).text] == [pair]


def test_a_reading_is_the_same_whole_in_chunks_and_selected(explainer, monkeypatch):
    def read():
        return Reading(explainer.model, explainer.classifier.read(TEXTS), explainer.classifier)

    whole = read()
    assert whole.member.any()
    monkeypatch.setattr(module, "MAX_TEXTS", 50)
    chunked, rows = read(), [70, 3, 3, 119]
    np.testing.assert_allclose(chunked.codes, whole.codes, atol=1e-4)
    assert chunked.spans.texts == whole.spans.texts and chunked.data.clauses is None
    np.testing.assert_array_equal(chunked.select(rows).member, whole.member[rows])


def test_a_span_is_labelled_with_a_concept_that_it_holds():
    values, holds = torch.tensor([[0.6, 0.55], [0.6, 0.1]]), torch.tensor([[False, True], [False, False]])
    assert Spans(torch.arange(2), torch.zeros(2, 2), ["a", "b"], values, values, holds).concepts.tolist() == [1, -1]


def test_merged_concepts_keep_conceptsim(explainer):
    again = explainer.merge([0, 1]).merge([0, 1])
    direct = again.score(explainer.held_out.texts, encoder=tiny.bag_of_words)
    assert again.scores.summary["conceptsim"] == pytest.approx(direct.summary["conceptsim"], abs=1e-4)


def test_a_count_may_be_numpys(explainer):
    assert len(explainer.examples(0, np.int64(2))) == 2
    assert len(explainer.explain(TEXTS[0], max_reasons=np.int32(1)).reasons) == 1
    with pytest.raises(ValueError, match="whole number"):
        explainer.examples(0, True)
