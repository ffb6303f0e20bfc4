"""Padding is used where it changes nothing, and only there."""

import random

import peft
import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.classifier.passages import read_clauses

TEXTS = [" ".join(tiny.WORDS[4 + length : 4 + 2 * length]) for length in (3, 9, 1, 7, 5, 12, 2, 11)]


def checked(network, decoder, texts=TEXTS, **options):
    """The runner of a classifier whose states and logits equal those of each text alone."""
    classifier = hc.Classifier(network, tiny.tokenizer(decoder), classes=tiny.CLASSES, batch_tokens=16384, **options)
    found, runner, states = classifier.activations(texts), classifier.runner, []
    with torch.no_grad(), classifier.site.hook(lambda passing: states.append(passing.state)):
        logits = [runner.logits(**runner.collate([inputs])) for inputs in runner.tokenize(texts)[0]]
    torch.testing.assert_close(found.hidden, torch.cat(states), atol=2e-4, rtol=1e-3)
    torch.testing.assert_close(found.logits, torch.cat(logits), atol=2e-4, rtol=1e-3)
    return runner


@pytest.mark.parametrize("family", [*tiny.ENCODERS, "gpt2", "bloom", "gemma2"])
def test_a_family_is_read_as_each_text_alone(family):
    runner = checked(tiny.model(family, num_labels=2), family in tiny.DECODERS)
    assert runner.padding_failed == (family == "xlnet")  # its head reads the last column
    assert len(runner.batches(runner.tokenize(TEXTS)[0])) == (len(TEXTS) if runner.padding_failed else 1)


@pytest.mark.parametrize("soft_prompt", [False, True])
def test_a_language_model_answers_after_its_last_real_token(soft_prompt):
    network = tiny.model("mistral", causal=True, pad_token_id=None)
    if soft_prompt:
        network = peft.get_peft_model(network, peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3))
    runner = checked(network, True, layer=-1)
    assert runner.pad_up_to


@pytest.mark.parametrize(("family", "causal"), [("bert", False), ("bart", False), ("llama", True)])
def test_clauses_pool_the_same_tokens_in_a_padded_batch(family, causal):
    network = tiny.model(family, causal, num_labels=2)
    classifier = hc.Classifier(network, tiny.tokenizer(causal), classes=tiny.CLASSES, batch_tokens=16384)
    unpadded = read_clauses(classifier, TEXTS)
    classifier.activations(TEXTS)
    assert len(classifier.runner.batches(classifier.runner.tokenize(unpadded.texts)[0])) == 1
    padded = read_clauses(classifier, TEXTS)
    torch.testing.assert_close((padded.pooled, padded.logits), (unpadded.pooled, unpadded.logits), atol=1e-4, rtol=1e-3)


def test_a_decoder_without_a_pad_id_is_not_padded():
    assert checked(tiny.model("gpt2", pad_token_id=None), True).padding_failed


def test_padding_is_proved_again_at_a_greater_length():
    network = tiny.model()
    network.bert.embeddings.register_forward_hook(lambda _, __, hidden: hidden * (1.01 if hidden.shape[1] > 20 else 1))
    assert checked(network, False).pad_up_to == 14
    runner = checked(network, False, [*TEXTS, "soup " * 30])
    assert runner.padding_failed and not runner.pad_up_to


def test_half_precision_does_not_hide_a_leak_from_the_padding():
    network = tiny.model().to(torch.bfloat16)
    for leaks in (False, True):
        classifier = hc.Classifier(network, tiny.tokenizer(), batch_tokens=16384)
        classifier.activations(TEXTS)
        assert classifier.runner.padding_failed == leaks
        network.bert.embeddings.register_forward_hook(lambda _, __, hidden: hidden + hidden.mean(1, True) / 200)


def test_long_reviews_fill_a_gpus_batches_and_waste_little_on_a_cpu(classifier):
    rng, runner = random.Random(0), classifier.runner
    tokens = [{"input_ids": [5] * min(512, int(rng.lognormvariate(5.4, 0.6)))} for _ in range(2048)]
    real = sum(len(inputs["input_ids"]) for inputs in tokens)
    for budget, most_batches, most_waste in [(16384, 50, 0.1), (2048, 330, 0.01)]:
        runner.batch_tokens = budget
        batches = runner.batches(tokens, pad_up_to=512)
        sizes = [len(batch) * max(len(tokens[row]["input_ids"]) for row in batch) for batch in batches]
        assert sorted(row for batch in batches for row in batch) == list(range(2048))
        assert len(batches) <= most_batches and max(sizes) <= runner.batch_tokens and sum(sizes) / real < 1 + most_waste


def test_a_users_own_hook_sees_the_true_output_of_the_last_block(classifier):
    texts, seen = tiny.long_reviews(400)[0], []
    classifier.read(texts)
    classifier.model.bert.encoder.layer[-1].register_forward_hook(lambda _, __, hidden: seen.append(hidden[0, 1]))
    classifier.read(texts[:1] * 400)
    with torch.no_grad():
        classifier.model(**classifier.tokenizer(texts[0], return_tensors="pt"))
    torch.testing.assert_close(seen[-2], seen[-1], atol=1e-4, rtol=1e-3)
