"""What a library does to a text before its network, and to the logits after, holds here and after a reload."""

import json

import kinds
import loopback_hub
import numpy as np
import pytest
import tiny
import torch
import transformers
from kinds import MOODS, PHRASES, TEXTS
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
from sklearn.linear_model import LogisticRegression
from torch import nn

import hf_concepts as hc

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LONG = [" ".join(PHRASES[row : row + 14]) for row in range(8)]
PROBES = [*TEXTS[:50], *LONG, *(text.upper() for text in TEXTS[:6])]
PAIRS = [("was the soup great", text) for text in PROBES]


def saved(folder, **options):
    tiny.model(**options).save_pretrained(folder), tiny.tokenizer().save_pretrained(folder)
    return str(folder)


def with_head(body):
    head = LogisticRegression().fit(body.encode(PHRASES[:60]), MOODS[:60])
    return hc.Classifier.from_embeddings(body, head), head.predict_proba(body.encode(PROBES))


def outcomes(classifier, texts=PROBES):
    return classifier.task.outcomes(classifier.activations(texts).logits).numpy()


def through_a_checkpoint(classifier, folder, texts=PROBES):
    hc.Explainer(hc.fit(classifier.activations(texts), n_concepts=2, steps=2), classifier).save_pretrained(folder)
    return hc.Explainer.from_pretrained(folder).classifier


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
    with loopback_hub.serving(monkeypatch, tmp_path / "home") as server:
        yield server


def test_a_cross_encoder_keeps_its_prompt_and_activation(tmp_path):
    options = {"prompts": {"q": "text : the phone "}, "default_prompt_name": "q", "activation_fn": nn.Identity()}
    theirs = CrossEncoder(saved(tmp_path / "plain", num_labels=1), max_length=20, device="cpu", **options)
    theirs.save_pretrained(str(tmp_path / "theirs"), create_model_card=False)
    expected, loaded = theirs.predict(PAIRS), hc.Classifier.from_pretrained(tmp_path / "theirs")
    for classifier in (hc.Classifier(theirs), loaded, through_a_checkpoint(loaded, tmp_path / "concepts", PAIRS)):
        assert classifier.task.is_score and outcomes(classifier, PAIRS)[:, 1] == pytest.approx(expected, abs=1e-4)
    fixed = hc.repair(loaded, PAIRS, ignore=["very"], n_examples=50, method="head")
    fixed.save_pretrained(tmp_path / "fixed")
    served = CrossEncoder(str(tmp_path / "fixed"), device="cpu")
    assert served.predict(PAIRS) == pytest.approx(outcomes(fixed, PAIRS)[:, 1], abs=1e-4)


def test_a_cross_encoders_activation_gives_the_task(tmp_path):
    theirs = CrossEncoder(saved(tmp_path, num_labels=3), activation_fn=nn.Sigmoid(), device="cpu")
    assert outcomes(hc.Classifier(theirs), PAIRS) == pytest.approx(theirs.predict(PAIRS), abs=1e-4)
    with pytest.raises(hc.UnsupportedModelError, match="Tanh"):
        hc.Classifier(CrossEncoder(str(tmp_path), activation_fn=nn.Tanh(), device="cpu"))


def test_a_saved_cross_encoder_with_steps_of_its_own_is_refused(tmp_path):
    plain, task = saved(tmp_path / "plain", num_labels=3), {"transformer_task": "sequence-classification"}
    dense = Dense(3, 1, module_input_name="scores", module_output_name="scores")
    bare = Transformer(plain, processing_kwargs={"text": {"add_special_tokens": False}}, **task)
    for name, parts in {"dense": [Transformer(plain, **task), dense], "bare": [bare]}.items():
        CrossEncoder(modules=parts, device="cpu").save_pretrained(str(tmp_path / name), create_model_card=False)
        with pytest.raises(hc.UnsupportedModelError, match="steps of its own"):
            hc.Classifier.from_pretrained(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "dense"),
    [({"do_lower_case": True}, False), ({"processing_kwargs": {"text": {"max_length": 16}}}, False), ({}, True)],
)
def test_an_encoder_is_restored_as_it_was_built(classifier_folder, tmp_path, options, dense):
    torch.manual_seed(0)
    parts = [Transformer(str(classifier_folder), **options), Pooling(32, "mean"), *[Dense(32, 16)] * dense]
    classifier, expected = with_head(SentenceTransformer(modules=parts, device="cpu"))
    bundled = through_a_checkpoint(classifier, tmp_path / "concepts")
    classifier.save_pretrained(tmp_path / "whole")
    for each in (classifier, bundled, hc.Classifier.from_pretrained(tmp_path / "whole")):
        assert outcomes(each) == pytest.approx(expected, abs=1e-4)


def test_zero_shot_cuts_the_text_and_never_the_hypothesis():
    pipe, classes = kinds.zero_shot_pipeline(), ["awful" + " the was" * 20, "was the " * 20 + "great"]
    expected = np.array(kinds.by_pipeline(pipe, LONG, classes, hypothesis_template="it {}"))
    assert outcomes(hc.Classifier(pipe, classes=classes, template="it {}"), LONG) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(ValueError, match="no room"):
        hc.Classifier(pipe, classes=classes, template="it {}", max_length=30)


class Lowering(transformers.TextClassificationPipeline):
    def preprocess(self, inputs, **options):
        return super().preprocess(inputs.lower(), **options)


class Cautious(transformers.TextClassificationPipeline):
    def postprocess(self, outputs, **options):
        return super().postprocess({"logits": outputs["logits"] + torch.tensor([1.0, 0])}, **options)


class Masking(transformers.TextClassificationPipeline):
    def __call__(self, inputs, **options):
        return super().__call__(inputs.replace("@someone", "@user"), **options)


class Shifted(transformers.TextClassificationPipeline):
    def _forward(self, inputs):
        return {"logits": super()._forward(inputs)["logits"] + torch.tensor([0, 0.1])}


class Flagging(transformers.TextClassificationPipeline):
    def postprocess(self, outputs, **options):
        return {"flagged": bool(outputs["logits"].softmax(1)[0, 1] > 0.3)}


class Raw(transformers.TextClassificationPipeline):
    def preprocess(self, inputs, **options):
        return super().preprocess(inputs, truncation=True, max_length=20)

    def postprocess(self, outputs, **options):
        return outputs["logits"]


def test_a_pipeline_whose_own_steps_change_nothing_is_taken():
    assert hc.Classifier(Raw(model=tiny.model(), tokenizer=tiny.tokenizer(), device="cpu")).runner.max_length == 20


@pytest.mark.filterwarnings("ignore:.*truncated")
@pytest.mark.parametrize("rule", ["only_first", "only_second"])
def test_a_pair_is_cut_where_its_pipeline_cuts_it(rule, tmp_path):
    model, tokenizer = tiny.model(), tiny.tokenizer()
    pipe = transformers.pipeline("text-classification", model, tokenizer=tokenizer, truncation=rule, max_length=12)
    hc.Classifier(pipe).save_pretrained(tmp_path)
    classifier, pair = (
        hc.Classifier.from_pretrained(tmp_path),
        ("the soup was very great and quick", "a rude pilot " * 2),
    )
    right = model(**tokenizer(*pair, truncation=rule, max_length=12, return_tensors="pt")).logits
    assert classifier.read([pair]).logits.allclose(right, atol=1e-5)
    assert (
        classifier.read([("soup " * 20, "menu " * 20)]).n_truncated == classifier.read(["soup " * 20]).n_truncated == 1
    )


def test_classes_in_another_order_are_refused_unless_a_checkpoint_holds_them(classifier, tmp_path):
    with pytest.raises(ValueError, match=r"another order.*correct model.config.id2label"):
        hc.Classifier(classifier.model, classifier.tokenizer, classes=tiny.CLASSES[::-1])
    classifier.classes = tiny.CLASSES[::-1]
    with pytest.warns(UserWarning):
        assert through_a_checkpoint(classifier, tmp_path).classes == tiny.CLASSES[::-1]


@pytest.mark.parametrize("kind", [Lowering, Cautious, Masking, Shifted, Flagging])
def test_a_pipeline_with_steps_of_its_own_is_refused(kind):
    with pytest.raises(hc.UnsupportedModelError, match="from_function"):
        hc.Classifier(kind(model=tiny.model(), tokenizer=tiny.tokenizer(), device="cpu"))


def test_the_side_that_is_cut_is_saved_and_another_tokenizer_is_noticed(tmp_path):
    tokenizer = tiny.tokenizer()
    tokenizer.truncation_side = "left"
    classifier = hc.Classifier(tiny.model(), tokenizer)
    classifier.save_pretrained(tmp_path / "model")
    assert outcomes(through_a_checkpoint(classifier, tmp_path / "concepts")) == pytest.approx(outcomes(classifier))
    with pytest.warns(UserWarning, match="reads a text otherwise"):
        hc.Explainer.from_pretrained(tmp_path / "concepts", hc.Classifier(tiny.model(), tiny.tokenizer()))


def test_a_save_removes_an_older_tokenizers_files(tmp_path):
    saved(tmp_path, seed=1)
    (tmp_path / "special_tokens_map.json").write_text(json.dumps({"pad_token": "[PAD]"}))
    (tmp_path / "added_tokens.json").write_text(json.dumps({"great soup": len(tiny.WORDS)}))
    (tmp_path / "chat_template.jinja").write_text("{{ messages }}")
    hc.Classifier(tiny.model(), tiny.tokenizer()).save_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert (tokenizer.pad_token, len(tokenizer), tokenizer.chat_template) == ("<pad>", len(tiny.WORDS), None)


def pushed():
    classifier = hc.Classifier(tiny.model(num_labels=3), tiny.tokenizer(), task="multi_label", max_length=8)
    classifier.push_to_hub("me/model")
    return classifier


def refuse(monkeypatch, file, status):
    usual = loopback_hub.Handler.on_resolve

    def busy(self, repo, revision, path):
        return self.reply(status, {}) if path == file else usual(self, repo, revision, path)

    monkeypatch.setattr(loopback_hub.Handler, "on_resolve", busy)


@pytest.mark.parametrize(("file", "status"), [("classifier.json", 429), ("tokenizer_config.json", 503)])
def test_a_busy_hub_is_not_a_missing_file(hub, monkeypatch, file, status):
    pushed()
    refuse(monkeypatch, file, status)
    with pytest.raises(OSError, match=f"{status} for {file}"):
        hc.Classifier.from_pretrained("me/model")


@pytest.mark.parametrize("file", ["config_sentence_transformers.json", "sentence_bert_config.json"])
def test_a_busy_hub_gives_an_encoder_no_default_settings(hub, monkeypatch, classifier_folder, file):
    with_head(kinds.encoder(classifier_folder))[0].push_to_hub("me/encoder")
    refuse(monkeypatch, file, 503)
    with pytest.raises(OSError, match=f"503 for {file}"):
        hc.Classifier.from_embeddings("me/encoder", nn.Linear(32, 2))


def test_settings_hold_offline_where_transformers_filled_the_cache(hub):
    classifier = pushed()
    transformers.pipeline("text-classification", "me/model", device="cpu")
    assert hc.Classifier.from_pretrained("me/model", local_files_only=True).settings == classifier.settings


def test_a_subfolder_of_a_repo_has_its_own_encoder(hub, tmp_path):
    for seed, name in enumerate(["", "v2"]):
        classifier, expected = with_head(kinds.encoder(saved(tmp_path / str(seed), seed=seed)))
        classifier.save_pretrained(tmp_path / "repo" / name)
    files = {path.relative_to(tmp_path / "repo").as_posix(): path for path in (tmp_path / "repo").rglob("*.*")}
    hub.repos["me/two"] = loopback_hub.Repo(private=False)
    hub.repos["me/two"].commit("main", {name: path.read_bytes() for name, path in files.items()})
    assert outcomes(hc.Classifier.from_pretrained("me/two", subfolder="v2")) == pytest.approx(expected, abs=1e-4)
