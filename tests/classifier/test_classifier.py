import pickle
import warnings

import datasets
import numpy as np
import pandas as pd
import pytest
import tiny
import torch
import transformers

import hf_concepts as hc
from hf_concepts.classifier.loading import placement

TEXTS = tiny.reviews(40)[0]


def plain_logits(network, tokenizer, texts, **options):
    with torch.no_grad():
        pairs = [[text] if isinstance(text, str) else text for text in texts]
        return torch.cat([network(**tokenizer(*pair, return_tensors="pt", **options)).logits for pair in pairs])


def test_batches_keep_to_the_budget_and_results_to_input_order():
    network, shapes = tiny.model(), []
    classifier = hc.Classifier(network, tiny.tokenizer(), batch_tokens=24)
    classifier.activations(TEXTS[:3])
    with network.register_forward_pre_hook(lambda _, a, k: shapes.append(k["input_ids"].shape), with_kwargs=True):
        found = classifier.activations(TEXTS)
    assert max(rows * length for rows, length in shapes) <= 24 and max(shapes)[0] > 1
    assert [length for _, length in shapes] == sorted((length for _, length in shapes), reverse=True)
    assert found.texts == TEXTS
    torch.testing.assert_close(found.logits, plain_logits(network, tiny.tokenizer(), TEXTS))


def test_the_model_and_tokenizer_are_left_as_they_were():
    network, tokenizer = tiny.model("gpt2", pad_token_id=None).train(), tiny.tokenizer(True, pad_token=None)
    network.score.eval()
    before = network.config.to_dict(), pickle.dumps(tokenizer), [m.training for m in network.modules()]
    random_state = torch.get_rng_state()
    classifier = hc.Classifier(network, tokenizer, max_length=6)
    with pytest.warns(UserWarning, match="truncated"):
        found = classifier.activations(TEXTS)
    classifier.tail(TEXTS)(found.hidden)
    assert before == (network.config.to_dict(), pickle.dumps(tokenizer), [m.training for m in network.modules()])
    assert torch.get_rng_state().equal(random_state)
    assert all(p.grad is None for p in network.parameters())
    torch.testing.assert_close(
        found.logits, plain_logits(network.eval(), tokenizer, TEXTS, truncation=True, max_length=6)
    )


@pytest.mark.parametrize(("family", "options"), [("llama", {"pad_token_id": 2}), ("bart", {})])
def test_end_tokens_within_a_text(family, options):
    network, tokenizer = tiny.model(family, **options), tiny.tokenizer(family == "llama")
    texts = ["great </s> soup", "great slow soup", "rude pilot </s>", "a </s> </s>"]
    classifier = hc.Classifier(network, tokenizer, layer=1)
    found = classifier.activations(texts)
    torch.testing.assert_close(found.logits, plain_logits(network, tokenizer, texts), atol=1e-4, rtol=1e-4)
    edited = found.hidden.flip(0)
    alone = torch.cat([classifier.tail([text])(state[None]) for text, state in zip(texts, edited, strict=True)])
    torch.testing.assert_close(classifier.tail(texts)(edited), alone, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(classifier.tail(texts)(found.hidden), found.logits, atol=1e-4, rtol=1e-4)


def test_truncation_is_counted_and_respects_the_position_table():
    classifier = hc.Classifier(tiny.model("roberta", max_position_embeddings=12), tiny.tokenizer())
    with pytest.warns(UserWarning, match="1 of 2 texts were truncated to 10 tokens"):
        assert classifier.activations(["soup " * 9, "soup " * 8]).n_truncated == 1
    with pytest.raises(ValueError, match="from 3 to 10 tokens"):
        hc.Classifier(classifier.model, classifier.tokenizer, max_length=11)


def test_pairs_pipelines_and_columns():
    network, tokenizer = tiny.model(), tiny.tokenizer()
    classifier = hc.Classifier(transformers.pipeline("text-classification", model=network, tokenizer=tokenizer))
    pairs = list(zip(TEXTS[:6], TEXTS[6:12], strict=True))
    expected = plain_logits(network, tokenizer, pairs)
    for form in (pairs, np.array(pairs), datasets.Dataset.from_dict({"text": TEXTS[:6], "text_pair": TEXTS[6:12]})):
        torch.testing.assert_close(classifier.activations(form).logits, expected)
    for form in (pd.Series(TEXTS, index=range(40, 0, -1)), datasets.Dataset.from_dict({"t": TEXTS})["t"], iter(TEXTS)):
        assert classifier.activations(form).texts == TEXTS


def test_kinds_of_head():
    binary = hc.Classifier(tiny.model(id2label={0: "toxic"}), tiny.tokenizer())
    found = binary.activations(TEXTS[:2], ["Toxic", "not toxic"])
    assert (binary.classes, found.labels.tolist(), found.logits.shape) == (["not toxic", "toxic"], [1, 0], (2, 1))
    multi = hc.Classifier(tiny.model(num_labels=3, problem_type="multi_label_classification"), tiny.tokenizer())
    found = multi.activations(TEXTS[:2], [[0, 2], [1]])
    assert found.labels.tolist() == [[1, 0, 1], [0, 1, 0]]
    assert found.predictions.equal((found.logits > 0).long())
    with pytest.raises(ValueError, match="regression head has 2 outputs"):
        hc.Classifier(tiny.model(num_labels=2, problem_type="regression"), tiny.tokenizer())


@pytest.mark.parametrize("path", ["bert.pooler", "bert.encoder.layer.1.attention", "bert.encoder.layer.1"])
def test_a_module_path_as_layer(path):
    classifier = hc.Classifier(tiny.model(), tiny.tokenizer(), layer=path)
    found, delta = classifier.activations(TEXTS[:1]), torch.linspace(-1, 1, 32)

    def edit(_module, _args, output):
        hidden = output[0] if isinstance(output, tuple) else output
        state = hidden[0] if hidden.ndim == 2 else hidden[0, 0]
        torch.testing.assert_close(found.hidden[0], state)
        state += delta

    with classifier.model.get_submodule(path).register_forward_hook(edit):
        expected = plain_logits(classifier.model, classifier.tokenizer, TEXTS[:1])
    torch.testing.assert_close(classifier.tail(TEXTS[:1])(found.hidden + delta), expected)


def test_unknown_pooling_is_refused_and_a_path_gets_past_it():
    network = tiny.model()
    network.bert.pooler.forward = lambda hidden: hidden.amax(1)
    with pytest.raises(hc.UnsupportedModelError, match="path of a module"):
        hc.Classifier(network, tiny.tokenizer())
    assert hc.Classifier(network, tiny.tokenizer(), layer="bert.pooler").activations(TEXTS).hidden.shape == (40, 32)


def test_self_check_stops_a_model_that_mixes_its_rows():
    network = tiny.model()
    network.classifier.register_forward_hook(lambda _, __, logits: logits + logits.roll(1, 0) * (len(logits) > 1))
    with pytest.raises(hc.UnsupportedModelError, match="each text alone"):
        hc.Classifier(network, tiny.tokenizer()).activations(TEXTS)


def test_self_check_stops_a_state_that_the_head_ignores():
    network = tiny.model()
    network.bert.unused = torch.nn.Identity()
    network.bert.register_forward_hook(lambda bert, _, output: (bert.unused(output[0]), None)[1])
    with pytest.raises(hc.UnsupportedModelError, match=r"state at layer 'bert\.unused' does not move the logits"):
        hc.Classifier(network, tiny.tokenizer(), layer="bert.unused").activations(TEXTS)


@pytest.mark.parametrize("family", ["bert", "llama", "modernbert/mean"])
def test_half_precision_and_inference_mode(family):
    with torch.inference_mode():
        network, tokenizer = tiny.model(family).to(torch.bfloat16), tiny.tokenizer(family == "llama")
        found = hc.Classifier(network, tokenizer).activations(TEXTS)
    assert found.hidden.dtype == torch.float32
    torch.testing.assert_close(found.logits, plain_logits(network, tokenizer, TEXTS).float(), atol=0.1, rtol=0.05)


def test_several_layers_take_one_pass(classifier):
    texts, passes = ["great soup"] * 500, []
    with classifier.model.register_forward_pre_hook(
        lambda _, a, k: passes.append(len(k["input_ids"])), with_kwargs=True
    ):
        found = classifier.activations_at([0, -2, -1], texts)
    assert passes.count(500) == 1
    for layer, activations in found.items():
        assert activations.source["layer"] == layer % 3
        assert activations.hidden.equal(classifier.at(layer).activations(texts).hidden)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated")])
def test_out_of_memory_shrinks_the_batch(classifier, error):
    expected, room = classifier.activations(TEXTS), 2

    def device(_module, _args, inputs):
        if len(inputs["input_ids"]) > room:
            raise error

    classifier.model.register_forward_pre_hook(device, with_kwargs=True)
    torch.testing.assert_close(classifier.activations(TEXTS).hidden, expected.hidden, atol=1e-5, rtol=1e-4)
    room = 0
    with pytest.raises(MemoryError, match="Lower max_length"):
        classifier.activations(TEXTS)
    assert tiny.hooks_on(classifier.model) == 0


def test_a_state_that_is_not_finite_stops_with_its_cause(classifier):
    classifier.model.bert.embeddings.word_embeddings.weight.data[tiny.WORDS.index("soup")] = float("inf")
    with pytest.raises(ValueError, match="NaN or infinity"):
        classifier.activations(["great soup"])


def test_a_checkpoint_without_a_trained_head_is_refused(tmp_path):
    tiny.model().base_model.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"no trained weights for classifier\.bias"):
        hc.Classifier.from_pretrained(tmp_path)


def test_device_and_dtype(classifier_folder):
    assert placement("cpu") == {"dtype": torch.float32, "device_map": torch.device("cpu")}
    assert hc.Classifier.from_pretrained(classifier_folder, dtype="bfloat16").model.dtype == torch.bfloat16
    with pytest.raises(ValueError, match="'cuda:99' is not available"):
        placement("cuda:99")
    with pytest.raises(ValueError, match="Unknown dtype"):
        placement(dtype="fp16")


@pytest.mark.parametrize(
    ("texts", "error", "message"),
    [
        ([], ValueError, "no texts"),
        ("great soup", TypeError, r"Pass \[text\]"),
        (["soup", None], TypeError, "Text 1 is None"),
        (["soup", float("nan")], TypeError, "Text 1 is nan"),
        (["soup", ("a", "b")], ValueError, "mixed"),
        (pd.DataFrame({"review": ["soup"]}), ValueError, "Pass the column"),
        (["a" * 1_000_001], ValueError, "limit is 1,000,000"),
    ],
)
def test_bad_texts(classifier, texts, error, message):
    with pytest.raises(error, match=message):
        classifier.activations(texts)


@pytest.mark.parametrize(("layer", "message"), [(3, "from 0 to 2"), (-4, "no layer -4"), ("pool", "no module 'pool'")])
def test_a_layer_that_does_not_exist(classifier, layer, message):
    with pytest.raises(ValueError, match=message), warnings.catch_warnings(action="error"):
        classifier.at(layer)
