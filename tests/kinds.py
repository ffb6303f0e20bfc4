"""One tiny classifier of each kind, with its own library's way to the probabilities of a text."""

import copy
import warnings
from functools import cache

import numpy as np
import tiny
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from torch import nn

import hf_concepts as hc

PHRASES, MOODS = tiny.reviews(400)
TEXTS = [f"{first}. {second}" for first, second in zip(PHRASES[::2], PHRASES[1::2], strict=True)]
NAMES = [tiny.CLASSES[mood] for mood in MOODS]
NLI = ["contradiction", "neutral", "entailment"]
KINDS = {}


def kind(make):
    """`make(folder)` gives a classifier and its library's function. The folder holds the trained tiny BERT."""
    KINDS[make.__name__] = make
    return make


def encoder(folder, pooling="mean", *more):
    return SentenceTransformer(modules=[Transformer(str(folder)), Pooling(32, pooling), *more], device="cpu")


@cache
def trained(folder):
    return transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()


def each_alone(forward, tokenizer=None):
    tokenizer = tokenizer or tiny.tokenizer()

    @torch.no_grad()
    def predict(texts):
        return torch.cat([forward(tokenizer(text, return_tensors="pt")).softmax(-1) for text in texts])

    return predict


class Own(nn.Module):
    """As teams write them: its own names for the inputs, two poolings side by side, and bare logits."""

    def __init__(self, network):
        super().__init__()
        self.model, self.drop, self.out = copy.deepcopy(network.bert), nn.Dropout(0.5), nn.Linear(64, 2)
        weight = network.classifier.weight.detach()
        self.out.load_state_dict({"weight": torch.cat([weight, weight / 10], 1), "bias": torch.zeros(2)})

    def forward(self, ids, mask):
        output = self.model(ids, attention_mask=mask)
        largest = output.last_hidden_state.masked_fill(mask[..., None] == 0, -1e4).amax(1)
        return self.out(self.drop(torch.cat([output.pooler_output, largest], 1)))


class InPython(transformers.PythonBackend):
    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012
    vocab_size = len(tiny.WORDS)

    def get_vocab(self):
        return {word: index for index, word in enumerate(tiny.WORDS)}

    def _tokenize(self, text):
        return text.replace(".", " .").split()

    def _convert_token_to_id(self, token):
        return self.get_vocab().get(token, 3)

    def _convert_id_to_token(self, index):
        return tiny.WORDS[index]


def python_tokenizer(length=64):
    special = {"cls_token": "<s>", "sep_token": "</s>", "pad_token": "<pad>", "unk_token": "<unk>"}
    return InPython(**special, special_tokens_pattern="cls_sep", model_max_length=length)


def zero_shot_pipeline(**options):
    names = {"id2label": dict(enumerate(NLI)), "label2id": {name: index for index, name in enumerate(NLI)}}
    parts = {"model": tiny.model("bart", **names), "tokenizer": tiny.tokenizer(), "device": "cpu"}
    return transformers.pipeline("zero-shot-classification", **parts, **options)


def by_pipeline(pipe, texts, classes, **options):
    found = pipe(texts, classes, **options)
    return [[each["scores"][each["labels"].index(name)] for name in classes] for each in found]


def setfit_model(folder, **options):
    import setfit

    model = setfit.SetFitModel(encoder(folder), LogisticRegression(), normalize_embeddings=True, **options)
    model.fit(PHRASES, MOODS if "labels" in options else NAMES, num_epochs=1)
    return model


@kind
def logistic(folder):
    body = encoder(folder, "mean", Normalize())
    head = LogisticRegression().fit(body.encode(PHRASES), NAMES)
    return hc.Classifier.from_embeddings(body, head), lambda texts: head.predict_proba(body.encode(texts))


@kind
def forest(folder):
    body = encoder(folder, "cls")
    head = RandomForestClassifier(5, random_state=0).fit(body.encode(PHRASES), NAMES)
    return hc.Classifier.from_embeddings(body, head), lambda texts: head.predict_proba(body.encode(texts))


@kind
def torch_head(folder):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        body, head = encoder(folder, "max", Dense(32, 16)), nn.Sequential(nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 2))
    body.prompts["query"], body.default_prompt_name = "text : ", "query"

    def logits(texts):
        return head(torch.tensor(body.encode(texts))).detach()

    head[2].bias.data -= logits(TEXTS).mean(0)
    return hc.Classifier.from_embeddings(body, head, tiny.CLASSES), lambda texts: logits(texts).softmax(1)


@kind
def setfit(folder):
    model = setfit_model(folder, labels=tiny.CLASSES)
    return hc.Classifier(model), model.predict_proba


@kind
def own_module(folder):
    module = Own(trained(folder)).eval()
    classifier = hc.Classifier(nn.DataParallel(module), tiny.tokenizer(), classes=tiny.CLASSES)
    return classifier, each_alone(lambda batch: module(batch["input_ids"], batch["attention_mask"]))


@kind
def dynamic_int8(folder):
    with warnings.catch_warnings(action="ignore"):
        network = torch.ao.quantization.quantize_dynamic(trained(folder), {nn.Linear})
    return hc.Classifier(network, tiny.tokenizer()), each_alone(lambda batch: network(**batch).logits)


@kind
def slow_tokenizer(folder):
    network, tokenizer = trained(folder), python_tokenizer()
    return hc.Classifier(network, tokenizer), each_alone(lambda batch: network(**batch).logits, tokenizer)


@kind
def zero_shot(folder):
    pipe, classes = zero_shot_pipeline(), ["awful", "great"]
    classifier = hc.Classifier(pipe, classes=classes, template="it was {}")
    return classifier, lambda texts: by_pipeline(pipe, texts, classes, hypothesis_template="it was {}")


@kind
def regression(folder):
    network = tiny.model(num_labels=1, problem_type="regression")

    def predict(texts):
        scores = torch.cat([network(**tiny.tokenizer()(text, return_tensors="pt")).logits for text in texts]).detach()
        return torch.cat([-scores, scores], 1)

    return hc.Classifier(network, tiny.tokenizer()), predict


def count_moods(texts):
    good, bad = (np.array([sum(text.count(word) for word in words) for text in texts]) for words in tiny.MOODS[::-1])
    chance = 1 / (1 + np.exp(bad - good - 0.3))
    return np.stack([1 - chance, chance], 1)


@kind
def function(folder):
    return hc.Classifier.from_function(count_moods, tiny.CLASSES, encoder(folder)), count_moods
