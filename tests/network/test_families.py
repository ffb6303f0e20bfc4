"""Every family must give the plain model's logits, and tails and edits that equal a full pass."""

import warnings

import peft
import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.network.tails import PrefixTail, ReplayTail, Tail

TEXTS = ["pizza", "the soup was awful", "the phone was great", "a very slow flight and rude pilot", "lovely plot"]
CLOSE = {"atol": 2e-4, "rtol": 1e-3}


def blocks_of(network):
    lists = {name: m for name, m in network.named_modules() if isinstance(m, torch.nn.ModuleList) and len(m) == 3}
    return lists.get("transformer.decoder.block") or list(lists.values())[-1]


def full_pass(classifier, family, text, delta=None):
    """The state and the logits of one text, by a hook that is told where this family reads."""
    network, index, kept, calls = classifier.model, classifier.layer, [], []
    if family == "albert":
        module = network.albert.encoder.albert_layer_groups[0]
    elif family == "modernbert/mean" and index == 2:
        module = network.model.final_norm
    else:
        module = blocks_of(network)[index]
    reads_last = family in (*tiny.DECODERS, "xlnet", "bart", "t5")

    def hook(_module, _args, output):
        calls.append(1)
        if family == "albert" and len(calls) != index + 1:
            return None
        hidden = (output[0] if isinstance(output, tuple) else output).clone()
        tokens = hidden[:, 0] if family == "xlnet" else hidden[0]
        read = tokens if family == "modernbert/mean" else tokens[-1:] if reads_last else tokens[:1]
        kept.append(read.mean(0))
        if delta is not None:
            read += delta
        return (hidden, *output[1:]) if isinstance(output, tuple) else hidden

    prompt = classifier.runner.prompt
    inputs = classifier.tokenizer(text if prompt is None else prompt.render(text), return_tensors="pt")
    with torch.no_grad(), module.register_forward_hook(hook):
        logits = network(**inputs).logits[0]
    return kept[0], logits if prompt is None else logits[-1, [tiny.WORDS.index(digit) for digit in "01"]]


def check(classifier, family):
    for layer in range(3):
        at = classifier.at(layer)
        found = at.activations(TEXTS)
        states, logits = map(torch.stack, zip(*(full_pass(at, family, text) for text in TEXTS), strict=True))
        torch.testing.assert_close(found.hidden, states, **CLOSE)
        torch.testing.assert_close(found.logits, logits, **CLOSE)

        rows = torch.tensor([3, 1, 1, 0, 2, 3])
        deltas = torch.randn(6, 32, generator=torch.Generator().manual_seed(layer)) * states.std()
        edited = torch.stack([full_pass(at, family, TEXTS[r], d)[1] for r, d in zip(rows, deltas, strict=True)])
        assert not torch.allclose(edited, logits[rows], **CLOSE)
        tail = at.tail(TEXTS)
        torch.testing.assert_close(tail(states[rows] + deltas, rows), edited, **CLOSE)
        assert type(tail) is (Tail if layer == 2 else PrefixTail if family in tiny.DECODERS else ReplayTail)
    assert tiny.hooks_on(classifier.model) == 0


def check_attached(classifier, family):
    """In the user's own padded batch, concepts come from the state that the head really reads."""
    concepts = hc.ClassifSAE(hc.ClassifSAEConfig(hidden_size=32, n_concepts=4, k=4))
    prompt = classifier.runner.prompt
    batch = classifier.tokenizer(TEXTS if prompt is None else list(map(prompt.render, TEXTS)), padding=True)
    batch = batch.convert_to_tensors("pt")

    def run():
        logits = classifier.model(**batch).logits
        if prompt is None:
            return logits
        last = (batch["attention_mask"] * torch.arange(batch["input_ids"].shape[1])).argmax(1)
        return logits[:, -batch["input_ids"].shape[1] :][range(len(TEXTS)), last][:, prompt.label_ids]

    with torch.no_grad():
        plain = run()
        with concepts.attach(classifier.model, layer=-1):
            assert run().equal(plain)
        # Only the right position can be set to a state that gives the head's own logits for it.
        target = torch.randn(len(TEXTS), 32, generator=torch.Generator().manual_seed(1))
        expected = classifier.at(-1).tail()(target)
        concepts.difference = lambda hidden, *_: target - hidden
        with concepts.attach(classifier.model, {0: 0.0}, layer=-1):
            torch.testing.assert_close(run(), expected, **CLOSE)
        assert run().equal(plain)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_classifier_family(family, side):
    tokenizer = tiny.tokenizer(family in tiny.DECODERS, padding_side=side)
    classifier = hc.Classifier(tiny.model(family, num_labels=3), tokenizer)
    assert classifier.layer == (1 if family in tiny.DECODERS else 2)
    check(classifier, family)
    check_attached(classifier, family)
    assert tokenizer.padding_side == side


@pytest.mark.parametrize("family", tiny.DECODERS)
def test_prompted_family(family):
    classifier = hc.Classifier(tiny.model(family, causal=True), tiny.tokenizer(True), classes=tiny.CLASSES)
    check(classifier, family)
    check_attached(classifier, family)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("family", "causal", "kind"),
    [
        ("llama", True, "prompt"),
        ("mistral", True, "prompt"),
        ("llama", True, "lora"),
        ("llama", False, "prompt"),
        ("llama", False, "lora"),
        ("bert", False, "prompt"),
        ("bert", False, "lora"),
    ],
)
def test_peft_model(family, causal, kind, side):
    task = "CAUSAL_LM" if causal else "SEQ_CLS"
    if kind == "prompt":
        config = peft.PromptTuningConfig(task_type=task, num_virtual_tokens=5)
    else:
        config = peft.LoraConfig(task_type=task, init_lora_weights=False)
    torch.manual_seed(0)
    network = peft.get_peft_model(tiny.model(family, causal), config).eval()
    tokenizer = tiny.tokenizer(family != "bert", padding_side=side)
    classifier = hc.Classifier(network, tokenizer, classes=tiny.CLASSES)
    with warnings.catch_warnings(action="ignore"):
        check(classifier, family)
        check_attached(classifier, family)
