"""The loss that keeps a repaired copy's states near the original's."""

import copy

import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.training import anchoring
from hf_concepts.training.trainer import _Collator

TEXTS = ["the soup was 7 great", "7 awful seat", "a slow 7 phone"]
REFERENCES = ["the soup was very great", "7 awful seat", "a slow phone"]


def drift(model, original, texts, references):
    anchor, student = anchoring.Anchor(model, original, references), hc.Classifier(model, original.tokenizer)
    tokens = student.runner.tokenize(texts)[0]
    rows = zip(tokens, anchor.reference_ids(tokens), strict=True)
    inputs = _Collator(student)([own | {"reference_ids": ids, "targets": torch.zeros(())} for own, ids in rows])
    del inputs["targets"]
    reference_ids = inputs.pop("reference_ids")
    return anchor.measured(inputs, reference_ids, lambda: model(**inputs).logits)[1]


@pytest.mark.parametrize("family", ["bert", "albert", "modernbert/mean", "xlnet", "bart", "t5", "gpt2", "llama"])
def test_a_copy_drifts_only_where_it_reads_something_else(family):
    original = hc.Classifier(tiny.model(family), tiny.tokenizer(family in tiny.DECODERS))
    model = copy.deepcopy(original.model)
    assert drift(model, original, TEXTS, TEXTS) < 1e-8
    loss = drift(model, original, TEXTS, REFERENCES)
    assert loss > 1e-5 and loss.requires_grad
    assert not tiny.hooks_on(model) and not tiny.hooks_on(original.model)


def test_it_equals_the_error_on_the_shared_tokens_of_each_text_alone():
    original = hc.Classifier(tiny.model(), tiny.tokenizer())
    model = copy.deepcopy(original.model)

    def states(texts):
        read = (model(**tiny.tokenizer()(text, return_tensors="pt"), output_hidden_states=True) for text in texts[:2])
        first, second = (torch.cat(output.hidden_states[1:]) for output in read)
        return torch.cat([first[:, [0, 1, 2, 3, 5, 6]], second], 1)

    ours, theirs = states(TEXTS), states(REFERENCES)
    expected = anchoring._WEIGHT * ((ours - theirs).square().mean((1, 2)) / theirs.var(1).mean(1)).mean()
    assert drift(model, original, TEXTS, REFERENCES).item() == pytest.approx(expected.item(), rel=1e-3)
    assert drift(model, original, TEXTS[2:], REFERENCES[2:]) == 0


@pytest.mark.filterwarnings("ignore:The repair did little")
@pytest.mark.parametrize("options", [{}, {"method": "blocks"}, {"activation_checkpointing": True}])
def test_a_repair_moves_the_states_of_other_texts_less_with_it(options, monkeypatch):
    network = tiny.model(num_hidden_layers=1, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    original, others = hc.Classifier(network, tiny.tokenizer()), tiny.reviews(50, seed=3)[0]

    def moved():
        fixed = hc.repair(original, tiny.reviews(100)[0], "7", n_examples=200, learning_rate=3e-3, **options)
        return drift(fixed.model, original, others, others) / anchoring._WEIGHT

    anchored = moved()
    monkeypatch.setattr(anchoring, "_WEIGHT", 1e-9)
    assert anchored < moved() / 2
