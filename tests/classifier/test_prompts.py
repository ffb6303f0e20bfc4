import contextlib
import re

import accelerate
import pytest
import tiny
import torch
import transformers
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

import hf_concepts as hc
from hf_concepts.text.prompts import Prompt

DIGITS_APART = r" ?[A-Za-z]+|\d|\W"  # as in Mistral and Llama 3: a space joins a word, and never a digit
CHAT = "<s> {% for m in messages %}{{ m.role }} {{ m.content }} </s> {% endfor %}assistant\n{{ '\n' }}"


def words(ids):
    return " ".join(tiny.WORDS[index] for index in ids)


def test_default_prompt_and_text_that_stays_text():
    prompt = Prompt(tiny.tokenizer(True), ["World", "{text}"])
    assert prompt.render("a {options} {0}") == "a {options} {0}\n\nOPTIONS:\n0(World)\n1({text})\n"
    assert words(prompt.label_ids) == "0 1"


def test_probabilities_are_over_the_label_tokens_alone():
    network, tokenizer = tiny.model("llama", causal=True), tiny.tokenizer(True)
    classifier = hc.Classifier(network, tokenizer, classes=["x", "y"], template="{text} : ", label_tokens=["B", "A"])
    expected = network(**tokenizer("soup :", return_tensors="pt")).logits[
        :, -1, tokenizer.convert_tokens_to_ids(["B", "A"])
    ]
    torch.testing.assert_close(classifier.activations(["soup"]).logits, expected)


def test_truncation_keeps_both_ends_of_the_template():
    prompt = Prompt(tiny.tokenizer(True), tiny.CLASSES, "text : {text} Answer : ")
    rows, n_truncated = prompt.encode(["pizza pasta waiter dinner menu", "soup"], 7)
    assert ([words(row) for row in rows], n_truncated) == (
        ["<s> text : dinner menu Answer :", "<s> text : soup Answer :"],
        1,
    )
    with pytest.raises(ValueError, match="template alone takes 5 tokens"):
        prompt.encode(["soup"], 4)


def test_a_long_pair_loses_from_its_longer_text():
    prompt = Prompt(tiny.tokenizer(True), tiny.CLASSES, "{text} : {text_pair} Answer\n")
    rows, _ = prompt.encode([("a " * 50 + "soup", "great menu"), ("it " * 30, "a " * 30)], 9)
    assert [words(row) for row in rows] == ["<s> a a a soup : great menu Answer", "<s> it it it : a a a Answer"]


def test_chat_template_is_rendered_once_and_saved(tmp_path):
    tokenizer = tiny.tokenizer(True, chat_template=CHAT)
    classifier = hc.Classifier(tiny.model("llama", True), tokenizer, classes=tiny.CLASSES, template="{text}", chat=True)
    assert words(classifier.runner.tokenize(["soup"])[0][0]["input_ids"]) == "<s> user soup </s> assistant"
    classifier.save_pretrained(tmp_path)
    again = hc.Classifier.from_pretrained(tmp_path, device="cpu")
    torch.testing.assert_close(again.activations(["soup"]).logits, classifier.activations(["soup"]).logits)


def test_an_end_token_that_the_tokenizer_appends_is_not_read():
    assert words(Prompt(tiny.tokenizer(), tiny.CLASSES, "{text} : ").encode(["soup"], 9)[0][0]) == "<s> soup :"


def test_many_classes_get_letters():
    assert words(Prompt(tiny.tokenizer(True), [f"c{i}" for i in range(12)]).label_ids) == "A B C D E F G H I J K L"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_tokens": ["A", "very slow"]}, "'very slow' of class 'positive' is not one token"),
        ({"label_tokens": ["A", "zebra"]}, "'zebra' of class 'positive' is not one token"),
        ({"label_tokens": ["A", " A"]}, "same token"),
        ({"label_tokens": ["A"]}, "1 label_tokens for 2"),
        ({"template": "no slot"}, "must hold {text}"),
        ({"chat": True}, "no chat template"),
        ({"classes": None}, "pass classes="),
    ],
)
def test_bad_prompts(options, message):
    with pytest.raises(ValueError, match=message):
        hc.Classifier(tiny.model("llama", True), tiny.tokenizer(True), **{"classes": tiny.CLASSES} | options)


@pytest.mark.parametrize(
    ("splitter", "template", "labels", "advice"),
    [
        (DIGITS_APART, "{text} Answer:", [" 0", " 1"], "label_tokens=['0', '1'] and template='{text} Answer: '."),
        (DIGITS_APART, "{text} Answer: ", ["A", "B"], "label_tokens=[' A', ' B'] and template='{text} Answer:'."),
        (DIGITS_APART, "{text} Answer: ", ["very slow", "B"], "label_tokens=['0', '1']."),
        (r" ?\w+|\W", "{text} Answer: ", ["0", "1"], "label_tokens=[' 0', ' 1'] and template='{text} Answer:'."),
    ],
)
def test_the_advice_on_labels_is_true_of_the_tokenizer(splitter, template, labels, advice):
    pieces = ["<unk>", " ", ":", "text", " Answer", "0", "1", " 0", " 1", " A", " B"]
    core = Tokenizer(models.WordLevel({piece: index for index, piece in enumerate(pieces)}, unk_token="<unk>"))
    core.pre_tokenizer = pre_tokenizers.Split(Regex(splitter), "isolated")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, unk_token="<unk>")
    with pytest.raises(ValueError, match=re.escape(advice)):
        Prompt(tokenizer, tiny.CLASSES, template, labels)


@pytest.mark.parametrize("offloaded", [False, True])
def test_label_logits_are_not_rounded_to_the_models_precision(offloaded):
    network, hidden = tiny.model("llama", causal=True).to(torch.bfloat16), []
    weights = network.lm_head.weight[[tiny.WORDS.index(digit) for digit in "01"]].detach().float()
    if offloaded:
        accelerate.cpu_offload(network)
    network.model.norm.register_forward_hook(lambda _, __, output: hidden.append(output[:, -1].float()))
    found = hc.Classifier(network, tiny.tokenizer(True), classes=tiny.CLASSES).activations(["great soup"])
    torch.testing.assert_close(found.logits, hidden[-1] @ weights.T)


@pytest.mark.real
def test_label_tokens_of_a_real_tokenizer():
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    prompt = Prompt(tokenizer, tiny.CLASSES, chat=True)
    assert tokenizer.convert_ids_to_tokens(prompt.label_ids) == ["0", "1"]
    [ids], _ = prompt.encode(["Très long récit 😀. " * 500], 80)
    assert 76 <= len(ids) <= 80
    assert tokenizer.decode(ids).endswith("1(positive)\n<|im_end|>\n<|im_start|>assistant\n")
    with pytest.raises(ValueError, match="' 0' of class 'negative'"):
        Prompt(tokenizer, tiny.CLASSES, "{text} Answer:", [" 0", " 1"])


def test_a_tail_skips_the_vocabulary_and_keeps_the_logits_and_gradients(monkeypatch):
    classifier = hc.Classifier(tiny.model("gptj", causal=True), tiny.tokenizer(True), classes=tiny.CLASSES)
    head = classifier.model.get_output_embeddings()
    torch.nn.init.normal_(head.bias, generator=torch.Generator().manual_seed(0))
    states = classifier.activations(tiny.reviews(5)[0]).hidden.clone().requires_grad_()
    outputs = []
    head.register_forward_hook(lambda _, __, output: outputs.append(int((output != 0).sum(-1).max())))

    def run():
        logits = classifier.tail()(states)
        return logits, torch.autograd.grad(logits.square().sum(), states)

    narrow = run()
    monkeypatch.setattr(classifier.runner, "labels_only", contextlib.nullcontext)
    torch.testing.assert_close(narrow, run())
    assert outputs == [len(tiny.CLASSES), head.out_features]
