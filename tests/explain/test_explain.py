"""Explanations and word attributions, held against plain passes of the real model."""

import json
import math
import warnings
from itertools import combinations

import pandas as pd
import peft
import pytest
import tiny
import torch
import transformers
from captum.attr import IntegratedGradients
from tokenizers import Tokenizer, models, pre_tokenizers
from typer.testing import CliRunner

import hf_concepts as hc
from hf_concepts.classifier.tokens import words_of
from hf_concepts.cli import app
from hf_concepts.explain.coalitions import orders
from hf_concepts.network.site import as_attached

TEXTS = ["the pizza was awful", "a great lovely phone", "rude pilot and very slow gate"]
PAIRS = [("the pizza was awful", "great soup"), ("a novel", "slow plot")]


class Rotation(hc.ConceptModel):
    """Dense, signed concepts: the leading coordinates in a random basis, decoded with a bend."""

    def __init__(self, n_concepts, bend=0.0):
        super().__init__(hc.ConceptConfig(hidden_size=32, n_concepts=n_concepts))
        basis = torch.linalg.qr(torch.randn(32, 32, generator=torch.Generator().manual_seed(0))).Q
        self.basis, self.bend = torch.nn.Parameter(3 * basis[:n_concepts], requires_grad=False), bend

    def encode(self, hidden):
        return hidden @ self.basis.T / 9

    def decode(self, concepts, norm=None):
        states = concepts @ self.basis
        return states + self.bend * norm[:, None] * states.tanh()


def prompted(**options):
    return hc.Classifier(tiny.model("llama", causal=True), tiny.tokenizer(True), classes=tiny.CLASSES, **options)


def soft_prompted():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
        model = peft.get_peft_model(tiny.model("gpt_neox", causal=True), config).eval()
    return hc.Classifier(model, tiny.tokenizer(True), classes=tiny.CLASSES)


def headed(family="bert", layer=None, **options):
    return hc.Classifier(tiny.model(family, **options), tiny.tokenizer(family in tiny.DECODERS), layer)


SETUPS = {
    "three classes": (lambda: headed(num_labels=3), TEXTS),
    "earlier layer": (lambda: headed(layer=1), TEXTS),
    "pairs": (headed, PAIRS),
    "one logit": (lambda: headed(num_labels=1), TEXTS),
    "multi-label": (lambda: headed(num_labels=3, problem_type="multi_label_classification"), TEXTS),
    "mean pooling": (lambda: headed("modernbert/mean"), TEXTS),
    "decoder": (lambda: headed("gpt2"), TEXTS),
    "soft prompt": (soft_prompted, TEXTS),
}


def plain_logits(classifier, text, state=None):
    """A whole pass over one text, with its state replaced by `state`."""
    inputs = classifier.runner.collate(classifier.runner.tokenize([text])[0])
    with torch.no_grad(), classifier.site.hook(lambda p: None if state is None else p.shifted(state - p.state)):
        return classifier.task.class_logits(classifier.runner.logits(**inputs))[0]


def flips(explainer, explanation, removed):
    classifier = explainer.classifier
    with explainer.model.attach(classifier, dict.fromkeys(removed, 0.0)), as_attached():
        logits = plain_logits(classifier, explanation.text)
    label = classifier.classes.index(explanation.label)
    given = logits[label] > 0 if classifier.task == "multi_label" else logits.argmax() == label
    return bool(given) != explanation.predicted


@pytest.mark.parametrize("setup", SETUPS)
def test_every_part_equals_a_plain_pass(setup):
    make, texts = SETUPS[setup]
    classifier, model = make(), Rotation(3, bend=0.3)
    explanations = hc.Explainer(model, classifier).explain(texts)
    for text, hidden, found in zip(texts, classifier.activations(texts).hidden[:, None], explanations, strict=True):
        real = plain_logits(classifier, text)
        (first, second), real = real.topk(2).indices.tolist(), real.tolist()

        def margin(kept, text=text, hidden=hidden, first=first, second=second):
            code = model.encode(hidden) * torch.tensor([index in kept for index in range(3)])
            logits = plain_logits(classifier, text, model.decode(code, hidden.norm(dim=1)))
            return float(logits[first] - (0 if setup == "multi-label" else logits[second]))

        assert (found.text, found.label) == (text, classifier.classes[first])
        assert found.margin == pytest.approx(real[first] - (0 if setup == "multi-label" else real[second]), abs=1e-4)
        assert found.baseline == pytest.approx(margin([]), abs=1e-4)
        assert found.remainder == pytest.approx(found.margin - margin([0, 1, 2]), abs=1e-4)
        gains = [(margin([0, *rest]) - margin(rest)) / (3 * math.comb(2, len(rest))) for rest in ([], [1], [2], [1, 2])]
        assert found.contributions[0] == pytest.approx(sum(gains), abs=1e-4)
        assert found.baseline + sum(found.contributions.values()) + found.remainder == pytest.approx(found.margin)
    assert tiny.hooks_on(classifier.model) == 0


def test_the_remainder_measures_what_is_missed(classifier):
    few, whole = (hc.Explainer(Rotation(count), classifier).explain(TEXTS[0]) for count in (1, 32))
    assert abs(few.remainder) > 0.5 * few.margin and "remainder is large" in few.by_state()
    assert abs(whole.remainder) < 1e-3
    assert whole.baseline + sum(whole.contributions.values()) == pytest.approx(whole.margin, abs=1e-3)


def test_sampled_orders_are_exact_where_only_pairs_interact():
    pairs = torch.randn(9, 9, generator=torch.Generator().manual_seed(0))
    sets = orders(9).sets.float()
    assert torch.allclose(orders(9).shapley(((sets @ pairs) * sets).sum(1)), (pairs + pairs.T).sum(1) / 2, atol=1e-5)


def test_the_flip_set_is_the_smallest_that_flips_the_real_model():
    explainer = hc.Explainer(Rotation(3, bend=0.3), headed(num_labels=3, seed=3))
    subsets = [subset for size in (1, 2, 3) for subset in combinations(range(3), size)]
    explanations = explainer.explain(tiny.reviews(8)[0])
    for found in explanations:
        flipping = [list(subset) for subset in subsets if flips(explainer, found, subset)]
        assert found.exhaustive
        assert found.flip_set in [s for s in flipping if len(s) == len(flipping[0])] or found.flip_set is None
        assert (found.flip_set is None) == (not flipping)
    assert any(found.flip_set for found in explanations)


def test_many_concepts_are_searched_greedily(classifier):
    explainer = hc.Explainer(Rotation(32), classifier)
    # With no concept the state is zero, and one of the two classes keeps that.
    kept, found = sorted(explainer.explain(TEXTS[:2]), key=lambda each: each.flip_set is not None)
    assert "not every set was tried" in kept.by_state()
    assert 2 < len(found.flip_set) < 32 and not found.exhaustive
    assert flips(explainer, found, found.flip_set) and found.flips_to != found.label
    found = hc.Explainer(Rotation(1), classifier).explain(TEXTS[0])
    assert found.flip_set is None and "No set of these concepts" in found.by_state()


def test_a_text_is_explained_alike_alone_and_in_a_list(explainer):
    texts = tiny.reviews(20, seed=5)[0]
    for text, found in zip(texts[:4], explainer.explain(pd.Series(texts)), strict=False):
        assert explainer.explain(text).contributions == pytest.approx(found.contributions, abs=1e-4)
    assert explainer.explain(PAIRS[0]).text == PAIRS[0]


def test_another_label_can_be_explained(explainer):
    found, other = explainer.explain(TEXTS[0]), explainer.explain(TEXTS[0], label="positive")
    assert (found.label, other.predicted, other.margin) == ("negative", False, -found.margin)
    with pytest.raises(ValueError, match="no class 'happy'"):
        explainer.explain(TEXTS[0], label="happy")


def test_a_text_without_concepts_says_so(explainer):
    explainer.model.encode = lambda hidden: torch.zeros(len(hidden), 8)
    found = explainer.explain(TEXTS[0], words=True)
    assert (found.contributions, found.flip_set) == ({}, None) and "No concept is active" in found.by_state()
    assert found.baseline + found.remainder == pytest.approx(found.margin)


def test_users_text_stays_text(classifier):
    explainer = hc.Explainer(Rotation(2), classifier)
    explainer.rename({index: f"<img src={index}>\x1b[2J" for index in range(2)})
    with warnings.catch_warnings(action="ignore"):
        found = explainer.explain("<script>x</script> awful \x1b[31m pizza", words=True)
    assert found.words and "\x1b" not in repr(found)
    assert "<script" not in found._repr_html_() and "<img" not in found._repr_html_()


@pytest.mark.parametrize(
    "make",
    [
        *(lambda f=f: headed(f) for f in ("roberta", "xlnet", "longformer", "bart", "t5", "gpt2", "gemma2")),
        prompted,
        soft_prompted,
    ],
)
def test_word_scores_add_up_to_the_concept(make):
    classifier, model = make(), Rotation(3)
    with torch.inference_mode():
        found = hc.Explainer(model, classifier).attribute(TEXTS[0], 1)
    assert found.words == TEXTS[0].split() and all(found.scores)
    assert found.value == pytest.approx(float(model.encode(classifier.activations(TEXTS[:1]).hidden)[0, 1]), abs=1e-4)
    assert sum(found.scores) == pytest.approx(found.value - found.baseline + found.error, abs=1e-5)
    assert found.relative_error <= 0.05
    assert tiny.hooks_on(classifier.model) == 0 and all(p.grad is None for p in classifier.model.parameters())


def test_word_scores_equal_integrated_gradients_on_the_embeddings(classifier):
    model, network = Rotation(3), classifier.model
    found = hc.Explainer(model, classifier).attribute("awful pizza's soup", 0, max_steps=24)
    table = network.get_input_embeddings()
    real = table(classifier.tokenizer(found.text, return_tensors="pt")["input_ids"]).detach()
    blank = real.clone()
    blank[:, 1:-1] = table.weight.detach().mean(0)
    plain = IntegratedGradients(lambda e: model.encode(network.bert(inputs_embeds=e).last_hidden_state[:, 0])[:, 0])
    tokens = plain.attribute(real, blank, n_steps=24).sum(-1)[0].tolist()
    assert found.words == ["awful", "pizza's", "soup"]
    assert found.scores == pytest.approx([tokens[1], sum(tokens[2:5]), tokens[5]], abs=1e-4)


def test_sharp_jumps_get_more_steps_and_too_few_warn():
    explainer = hc.Explainer(Rotation(3), headed(initializer_range=1.0))
    found = explainer.attribute(TEXTS[2], 0)
    assert found.steps > 24 and found.relative_error <= 0.05
    with pytest.warns(UserWarning, match="do not rely"):
        assert "unreliable" in repr(explainer.attribute(TEXTS[2], 0, max_steps=2))


def test_words_are_those_that_the_model_read():
    def read(classifier, text):
        words, whole = words_of(classifier.runner, text), text if isinstance(text, str) else "\n".join(text)
        pieces = classifier.tokenizer.convert_ids_to_tokens(words.tokens["input_ids"])
        found = [whole[slice(*words.spans[word])] for word in words.of_token if word >= 0]
        assert [piece for piece, word in zip(pieces, words.of_token, strict=True) if word >= 0] == found
        return " ".join(found)

    short = hc.Classifier(tiny.model(), tiny.tokenizer(), max_length=7)
    assert read(short, PAIRS[0]) == "the pizza great soup"
    assert read(prompted(template="text {text} Answer :", max_length=7), TEXTS[2]) == "very slow gate"
    assert read(prompted(template="{text_pair} Answer {text} :"), PAIRS[0]) == "great soup the pizza was awful"
    assert (
        read(prompted(template="{text} Answer {text_pair} :", max_length=7), (TEXTS[2], TEXTS[1]))
        == "slow gate lovely phone"
    )
    assert hc.Explainer(Rotation(3), short).attribute("", 0).scores == []


def test_bytes_are_merged_into_words():
    alphabet = ["<s>", "<pad>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({piece: index for index, piece in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core)
    classifier = hc.Classifier(tiny.model("gpt2", vocab_size=len(alphabet)), tokenizer)
    found = hc.Explainer(Rotation(3), classifier).attribute("größe, 快递 👍🏽", 0)
    assert found.words == ["größe", ",", "快递", "👍🏽"]


@pytest.mark.filterwarnings("ignore:Skipped 1 of 3")
def test_the_command_explains_a_text_and_a_file(explainer, tmp_path):
    explainer.save_pretrained(tmp_path / "concepts")

    def run(*arguments):
        return CliRunner().invoke(app, ["explain", str(tmp_path / "concepts"), *map(str, arguments)])

    assert 'Without "awful" it is positive' in (shown := run(TEXTS[0]).stdout) and "logits" not in shown
    assert (
        "sentence state" in run(TEXTS[0], "--state").stdout and "words that raise #" in run(TEXTS[0], "--words").stdout
    )
    assert json.loads(run(TEXTS[0], "--json", "--no-words").stdout)["label"] == "negative"
    source, out = tmp_path / "texts.csv", tmp_path / "table.csv"
    source.write_text("id,text\n1,=awful soup\n2,\n3,great phone\n")
    assert run("--data", source, "--out", out).exit_code == 0
    table = pd.read_csv(out)
    assert table[["row", "text", "label"]].to_numpy().tolist() == [
        [0, "'=awful soup", "negative"],
        [2, "great phone", "positive"],
    ]
    parts = table.filter(regex="contribution_|other_concepts|baseline|remainder")
    assert parts.sum(axis=1).tolist() == pytest.approx(table["margin"].tolist())
    assert "already exists" in str(run("--data", source, "--out", out).exception)
    assert "is a file" in str(run(source).exception)
    assert "either a text or" in str(run().exception)
