import warnings

import peft
import pytest
import tiny
import torch
import transformers

import hf_concepts as hc

TEXTS = tiny.reviews(6, seed=3)[0]


def run(classifier):
    with torch.no_grad():
        return classifier.model(**classifier.tokenizer(TEXTS, padding=True, return_tensors="pt")).logits


@pytest.mark.parametrize("scale", [None, {}, {0: 1.0}])
def test_no_edit_changes_nothing(explainer, scale):
    classifier, plain = explainer.classifier, run(explainer.classifier)
    with warnings.catch_warnings(action="error"), explainer.model.attach(classifier.model, scale) as trace:
        assert run(classifier).equal(plain)
    expected = explainer.model.encode(classifier.activations(TEXTS).hidden)
    torch.testing.assert_close(trace.concepts, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("factor", [0.0, 2.5])
def test_scaling_adds_the_difference_where_the_concept_is_active(explainer, factor):
    classifier, plain = explainer.classifier, run(explainer.classifier)
    with warnings.catch_warnings(action="ignore"):
        model = hc.fit(explainer.train, n_concepts=8, steps=50)
    hidden = classifier.activations(TEXTS).hidden
    concepts = model.encode(hidden)
    index = int(concepts[0].argmax())
    with model.attach(classifier, {model.concepts[index].name: factor}):
        edited = run(classifier)
    assert (edited != plain).any(1).tolist() == (concepts[:, index] > 0).tolist()
    moved = hidden + (factor - 1) * concepts[:, index, None] * model.decoder[index]
    torch.testing.assert_close(edited, classifier.tail()(moved), atol=1e-3, rtol=1e-3)


def test_no_hook_is_left_after_exit_an_exception_or_a_second_attach(explainer):
    model, network = explainer.model, explainer.classifier.model
    with pytest.raises(KeyError), model.attach(network, {0: 0.0}):
        assert (one := tiny.hooks_on(network))
        raise KeyError
    assert tiny.hooks_on(network) == 0
    model.attach(network, {0: 0.0})  # as when a notebook cell is run again
    handle = model.attach(network, {1: 0.0})
    assert tiny.hooks_on(network) == one
    handle.remove()
    handle.remove()
    assert tiny.hooks_on(network) == 0
    with model.attach(network, {0: 0.0}):
        with model.attach(network):
            assert tiny.hooks_on(network) == 2 * one
        assert tiny.hooks_on(network) == one
    assert tiny.hooks_on(network) == 0


def test_attached_to_a_pipeline(explainer):
    classifier = explainer.classifier
    pipe = transformers.pipeline("text-classification", model=classifier.model, tokenizer=classifier.tokenizer)
    plain = pipe(TEXTS[0])
    handle = explainer.model.attach(pipe.model, dict.fromkeys(range(8), 0.0))
    assert pipe(TEXTS[0]) != plain
    assert handle.concepts.shape == (1, 8)
    handle.remove()
    assert pipe(TEXTS[0]) == plain


def test_generate_is_read_at_the_end_of_the_prompt():
    network = tiny.model("llama", causal=True)
    model = hc.ClassifSAE(hc.ClassifSAEConfig(hidden_size=32, n_concepts=4))
    batch = tiny.tokenizer(True, padding_side="left")(TEXTS, padding=True, return_tensors="pt")
    with model.attach(network) as trace:
        network(**batch)
        expected = trace.concepts
        network.generate(**batch, max_new_tokens=3, min_new_tokens=3)
    torch.testing.assert_close(trace.concepts, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("soft_prompt", [False, True])
def test_generate_edits_the_end_of_the_prompt_however_it_runs(soft_prompt):
    network = tiny.model("llama", causal=True)
    if soft_prompt:
        torch.manual_seed(0)
        network = peft.get_peft_model(network, peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3))
    model = hc.ClassifSAE(hc.ClassifSAEConfig(hidden_size=32, n_concepts=4, k=4))
    batch = tiny.tokenizer(True)(["the soup the soup the"], return_tensors="pt")

    def logits(**options):
        asked = {"max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True, "eos_token_id": None}
        with warnings.catch_warnings(action="ignore"):
            return torch.cat(network.generate(**batch, **asked, **options).logits)

    plain = logits()
    with model.attach(network, dict.fromkeys(range(4), 9.0), layer=0) as trace:
        cached, read = logits(), trace.concepts
        assert not cached[0].allclose(plain[0], atol=1e-2)
        others = [] if soft_prompt else [{"prompt_lookup_num_tokens": 2}, {"cache_implementation": "static"}]
        for options in [{"use_cache": False}, *others]:
            torch.testing.assert_close(logits(**options), cached, atol=1e-4, rtol=1e-3)
            torch.testing.assert_close(trace.concepts, read, atol=1e-4, rtol=1e-3)


def test_the_wrong_classifier_is_noticed_at_any_precision(explainer):
    model, network = explainer.model, explainer.classifier.model
    with pytest.warns(UserWarning, match="weights differ"):
        model.attach(tiny.model(seed=9)).remove()
    with pytest.warns(UserWarning, match="fitted at layer 2"):
        model.attach(network, layer=0).remove()
    narrow = tiny.model(hidden_size=16)
    with pytest.raises(ValueError, match="width 32"):
        model.attach(narrow)
    assert tiny.hooks_on(narrow) == 0
    with warnings.catch_warnings(action="error"):
        model.attach(network.to(torch.bfloat16)).remove()


@pytest.mark.parametrize(
    ("scale", "message"),
    [({8: 0}, "from 0 to 7"), ({-1: 0}, "no concept -1"), ({"x": 0}, "named 'x'"), ({0: float("inf")}, "finite")],
)
def test_bad_edits(explainer, scale, message):
    with pytest.raises(ValueError, match=message):
        explainer.model.attach(explainer.classifier.model, scale)


def test_scores_and_reports_describe_the_classifier_without_an_attached_edit(explainer, tmp_path):
    texts, labels = tiny.reviews(60)

    def described():
        page = explainer.report(tmp_path / "report.html", texts, labels).read_text(encoding="utf-8")
        return explainer.score(texts, encoder=False).summary, page

    with warnings.catch_warnings(action="ignore"):
        plain = described()
        with explainer.model.attach(explainer.classifier, dict.fromkeys(range(8), 0.0)):
            assert described() == plain
