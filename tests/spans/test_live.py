"""Attached, the concepts come from the pass itself, and removing one is deleting its words."""

import kinds
import numpy as np
import peft
import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.modeling.reading import Reading
from hf_concepts.text.edits import deleted

pytestmark = pytest.mark.filterwarnings("ignore")
TEXTS = tiny.mixed_reviews(200)[0]


def soft_prompted():
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    network = peft.get_peft_model(tiny.model("llama", causal=True), config).eval()
    return hc.Classifier(network, tiny.tokenizer(True), classes=tiny.CLASSES)


KINDS = {
    "encoder": lambda: hc.Classifier(tiny.model(), tiny.tokenizer()),
    "early layer": lambda: hc.Classifier(tiny.model(), tiny.tokenizer(), layer=1),
    "shared blocks": lambda: hc.Classifier(tiny.model("albert"), tiny.tokenizer()),
    "pairs": lambda: hc.Classifier(tiny.model(), tiny.tokenizer()),
    "decoder": lambda: hc.Classifier(tiny.model("gpt2"), tiny.tokenizer(decoder=True)),
    "encoder-decoder": lambda: hc.Classifier(tiny.model("bart"), tiny.tokenizer()),
    "prompted": lambda: hc.Classifier(tiny.model("llama", causal=True), tiny.tokenizer(True), classes=tiny.CLASSES),
    "soft prompt": soft_prompted,
}


@pytest.fixture(scope="module", params=KINDS)
def found(request):
    texts = list(zip(TEXTS, TEXTS[::-1], strict=True)) if request.param == "pairs" else TEXTS
    return hc.discover(KINDS[request.param](), texts, n_concepts=4, encoder=False, steps=2, grain="word"), texts[:12]


def passed(classifier, texts):
    """The logits from a user's own padded pass. A prompted model's are left whole."""
    runner = classifier.runner
    with torch.no_grad():
        return classifier.model(**runner.collate(runner.tokenize(texts)[0])).logits


def test_reasons_equal_transform_and_take_no_further_pass(found):
    (explainer, texts), calls = found, []
    with explainer.model.attach(explainer.classifier) as trace:
        assert trace.reasons is None
        with explainer.classifier.site.module.register_forward_hook(lambda *_: calls.append(1)):
            passed(explainer.classifier, texts)
            reasons = trace.reasons
    assert len(calls) == explainer.classifier.site.n_calls and reasons.max() > 0.25
    np.testing.assert_allclose(reasons, explainer.transform(texts), atol=1e-3)


def test_a_factor_of_zero_deletes_the_concepts_words(found):
    explainer, texts = found
    classifier, spans = explainer.classifier, Reading.of_texts(explainer.model, explainer.classifier, texts).spans
    places = spans.by_text(spans.holds[:, concept := int(spans.holds.sum(0).argmax())])
    # The tidying of a gap would drop commas, which an edit of the tokens leaves.
    plain = [row for row in range(len(texts)) if marks(deleted(texts[row], places.get(row, []))) == marks(texts[row])]
    real = classifier.read([deleted(text, places.get(row, [])) for row, text in enumerate(texts)]).logits
    with explainer.model.attach(classifier, {concept: 0.0}):
        live = classifier.activations(texts).logits
    assert set(plain) & set(places) and not live.allclose(classifier.read(texts).logits, atol=1e-3)
    torch.testing.assert_close(live[plain], real[plain], atol=1e-3, rtol=0)
    torch.testing.assert_close(explainer.try_edit({concept: 0.0}, texts).logits, live, atol=1e-3, rtol=0)


def marks(text):
    return sum("".join(text).count(sign) for sign in ",.")


def test_generate_reads_and_edits_the_prompt_under_left_padding():
    explainer = hc.discover(KINDS["prompted"](), TEXTS, n_concepts=4, encoder=False, steps=2)
    classifier, texts = explainer.classifier, TEXTS[:4]
    rows = [tokens["input_ids"] for tokens in classifier.runner.tokenize(texts)[0]]
    batch = classifier.tokenizer.pad({"input_ids": rows}, padding_side="left", return_tensors="pt")
    options = {"max_new_tokens": 3, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    with explainer.model.attach(classifier.model, {0: 0.0}) as trace:
        first = classifier.model.generate(**batch, **options).logits[0][:, classifier.runner.prompt.label_ids]
    np.testing.assert_allclose(trace.reasons, explainer.transform(texts), atol=1e-3)
    torch.testing.assert_close(first, explainer.try_edit({0: 0.0}, texts).logits, atol=1e-3, rtol=0)


def test_a_compiled_model_has_reasons(explainer):
    classifier = explainer.classifier
    batch = classifier.tokenizer(TEXTS[:3], padding=True, return_tensors="pt")
    try:
        with explainer.model.attach(network := torch.compile(classifier.model, backend="eager")) as trace:
            network(**batch)
    finally:
        torch.compiler.reset()
    np.testing.assert_allclose(trace.reasons, explainer.transform(TEXTS[:3]), atol=1e-3)


def test_a_sentence_encoder_with_a_head_has_reasons(classifier_folder):
    classifier, _ = kinds.KINDS["logistic"](classifier_folder)
    explainer = hc.discover(classifier, TEXTS, n_concepts=4, encoder=False, steps=2)
    with explainer.model.attach(classifier) as trace:
        classifier.model(**classifier.tokenizer(TEXTS[:5], padding=True, return_tensors="pt"))
    np.testing.assert_allclose(trace.reasons, explainer.transform(TEXTS[:5]), atol=1e-3)


def test_embeddings_in_place_of_ids_are_refused_only_when_reasons_are_asked_for(explainer):
    with explainer.model.attach(explainer.classifier) as trace:
        explainer.classifier.model(inputs_embeds=torch.zeros(1, 4, 32))
    assert trace.concepts.shape == (1, 8)
    with pytest.raises(ValueError, match="input_ids"):
        _ = trace.reasons


def test_reasons_are_those_of_the_pass_though_its_tensors_are_refilled(explainer):
    classifier, options = explainer.classifier, {"padding": "max_length", "max_length": 40, "return_tensors": "pt"}
    buffers, following = (classifier.tokenizer(texts, **options) for texts in (TEXTS[:8], TEXTS[8:16]))
    with torch.no_grad(), explainer.model.attach(classifier.model) as trace:
        classifier.model(**buffers)
        for name in buffers:
            buffers[name].copy_(following[name])
    np.testing.assert_allclose(trace.reasons, explainer.transform(TEXTS[:8]), atol=1e-4)
