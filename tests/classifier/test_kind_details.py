"""What only some kinds of classifier have: their files, their options and their refusals."""

import json
import pickle

import kinds
import numpy as np
import peft
import pytest
import tiny
import torch
import transformers
from kinds import MOODS, NAMES, PHRASES, TEXTS
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from torch import nn

import hf_concepts as hc
from hf_concepts.classifier.passages import spans_read

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FEW = TEXTS[:6]


@pytest.fixture(scope="module")
def body(classifier_folder):
    return kinds.encoder(classifier_folder)


def outcomes(classifier, texts=FEW):
    return classifier.task.outcomes(classifier.activations(texts).logits).numpy()


def test_linear_estimators_become_layers_with_their_own_logits(body):
    fitted, new, three = body.encode(PHRASES), body.encode(FEW), np.arange(len(PHRASES)) % 3
    for head in (make_pipeline(StandardScaler(), LogisticRegression()), LinearSVC()):
        classifier = hc.Classifier.from_embeddings(body, head.fit(fitted, three))
        found = classifier.activations(FEW)
        assert type(classifier.model.head) is nn.Linear and classifier.classes == ["0", "1", "2"]
        assert found.hidden.numpy() == pytest.approx(new, abs=1e-5)
        assert found.logits.numpy() == pytest.approx(head.decision_function(new), abs=1e-3)


def test_multi_label_and_regression_estimators(body):
    fitted, new = body.encode(PHRASES), body.encode(FEW)
    head = MultiOutputClassifier(LogisticRegression()).fit(fitted, np.c_[MOODS, np.arange(len(MOODS)) % 2])
    expected = np.stack([table[:, 1] for table in head.predict_proba(new)], 1)
    assert outcomes(hc.Classifier.from_embeddings(body, head)) == pytest.approx(expected, abs=1e-4)
    head = Ridge().fit(fitted, MOODS)
    assert outcomes(hc.Classifier.from_embeddings(body, head))[:, 1] == pytest.approx(head.predict(new), abs=1e-4)
    with pytest.raises(ValueError, match="takes 5 features"):
        hc.Classifier.from_embeddings(body, LogisticRegression().fit(fitted[:, :5], NAMES))


def test_a_setfit_folder_is_unpickled_only_when_asked(classifier_folder, tmp_path, monkeypatch, run, reviews):
    model = kinds.setfit_model(classifier_folder)
    monkeypatch.setattr(model, "create_model_card", lambda **_: (tmp_path / "setfit" / "README.md").touch())
    model.save_pretrained(tmp_path / "setfit")
    classifier = hc.Classifier.from_pretrained(tmp_path / "setfit", allow_pickle=True)
    assert classifier.classes == tiny.CLASSES and classifier.source["id"] is None
    assert outcomes(classifier) == pytest.approx(model.predict_proba(FEW, as_numpy=True), abs=1e-5)
    swaps = ["swap-test", tmp_path / "setfit", reviews, "--term", "soup", "--max-texts", 5, "--json"]
    assert json.loads(run(*swaps, "--allow-pickle")[1])[0]["n"] == 5
    hc.fit(classifier.activations(TEXTS), n_concepts=4, steps=5).save_pretrained(tmp_path / "concepts")
    explain = ["explain", tmp_path / "concepts", FEW[0], "--no-words", "--classifier", tmp_path / "setfit"]
    assert run(*explain, "--allow-pickle")[0] == 0
    monkeypatch.setattr("joblib.load", lambda *_: pytest.fail("unpickled"))
    with pytest.raises(ValueError, match="allow_pickle=True"):
        hc.Classifier.from_pretrained(tmp_path / "setfit")
    assert "--allow-pickle" in run(*swaps)[2] and "--allow-pickle" in run(*explain)[2]
    classifier.save_pretrained(tmp_path / "plain")
    assert not list((tmp_path / "plain").rglob("*.pkl"))
    again = hc.Classifier.from_pretrained(tmp_path / "plain")
    assert again.classes == tiny.CLASSES and outcomes(again) == pytest.approx(outcomes(classifier), abs=1e-6)


def test_setfits_torch_head(body):
    import setfit

    model = setfit.SetFitModel(body, setfit.SetFitHead(32, 3, multitarget=True), labels=list("abc"))
    classifier = hc.Classifier(model)
    assert (classifier.task, classifier.classes) == ("multi_label", list("abc"))
    assert outcomes(classifier) == pytest.approx(model.predict_proba(FEW, as_numpy=True), abs=1e-5)


@pytest.mark.parametrize("name", ["forest", "own_module", "function"])
def test_what_needs_code_or_a_pickle_is_not_saved(name, classifier_folder, tmp_path):
    with pytest.raises(ValueError, match=r"classifier=\.\.\."):
        kinds.KINDS[name](classifier_folder)[0].save_pretrained(tmp_path / "saved")
    assert not list(tmp_path.rglob("*.*"))


def test_the_cache_tells_heads_apart_and_takes_no_function(body, tmp_path):
    from sklearn.neighbors import KNeighborsClassifier

    for count in (1, 25):
        head = KNeighborsClassifier(count).fit(body.encode(PHRASES[:50]), np.arange(50) % 2)
        found = hc.Classifier.from_embeddings(body, head).activations(FEW, cache_dir=tmp_path)
        assert found.logits.softmax(1).numpy() == pytest.approx(head.predict_proba(body.encode(FEW)), abs=1e-4)
    with pytest.raises(ValueError, match="not cached"):
        hc.Classifier.from_function(kinds.count_moods, tiny.CLASSES, body).activations(FEW, cache_dir=tmp_path)


class Layers(nn.Module):
    """Takes the batch as a dict, reads two layers, and returns a loss before one score."""

    def __init__(self):
        super().__init__()
        self.bert, self.out = tiny.model().bert, nn.Linear(64, 1)

    def forward(self, batch):
        layers = self.bert(**batch, output_hidden_states=True).hidden_states
        return None, self.out(torch.cat([layers[-1][:, 0], layers[-2][:, 0]], 1)).squeeze(-1)


def test_a_module_is_read_where_its_head_reads():
    module, tokenizer = Layers().eval(), tiny.tokenizer()
    classifier = hc.Classifier(torch.compile(module, backend="eager"), tokenizer, task="regression")
    found = classifier.activations(FEW)
    assert (classifier.layer, found.hidden.shape[1]) == ("out:input", 64)
    assert found.logits[0].item() == pytest.approx(module(tokenizer(FEW[0], return_tensors="pt"))[1].item(), abs=1e-5)
    torch.testing.assert_close(classifier.tail()(found.hidden + 1), module.out(found.hidden + 1))
    with pytest.raises(TypeError, match="from_function"):
        hc.Classifier(nn.Linear(2, 2), tokenizer)


def test_concepts_attach_to_the_module_itself(classifier_folder):
    module, tokenizer = kinds.Own(kinds.trained(classifier_folder)).eval(), tiny.tokenizer()
    data = hc.Classifier(module, tokenizer).activations(TEXTS)
    model, batch = hc.fit(data, n_concepts=4, steps=20), tokenizer(FEW, padding=True, return_tensors="pt")
    with model.attach(module) as trace:
        module(batch["input_ids"], batch["attention_mask"])
    torch.testing.assert_close(trace.concepts, model.encode(data.hidden[:6]), atol=1e-3, rtol=1e-3)
    assert tiny.hooks_on(module) == 0 and pickle.dumps(module)


def test_a_python_tokenizer_leaves_out_the_clauses_that_were_cut():
    text = "the soup was awful. the pilot was great. the plot was slow"
    fast, slow = (
        hc.Classifier(tiny.model(), each, max_length=9) for each in (tiny.tokenizer(), kinds.python_tokenizer())
    )
    assert spans_read(slow.runner, [text]) == spans_read(fast.runner, [text]) == [[(0, 19), (20, 29)]]


def test_a_zero_shot_pipeline_keeps_its_settings_and_reloads(tmp_path):
    labels = ["soup", "phone", "novel"]
    pipe = kinds.zero_shot_pipeline(candidate_labels=labels, hypothesis_template="a {}", multi_label=True)
    classifier = hc.Classifier(pipe)
    assert outcomes(classifier) == pytest.approx(np.array(kinds.by_pipeline(pipe, FEW, labels)), abs=1e-5)
    classifier.save_pretrained(tmp_path)
    earlier = hc.Classifier.from_pretrained(tmp_path, layer=1)
    found = earlier.activations(FEW)
    assert outcomes(earlier) == pytest.approx(outcomes(classifier), abs=1e-5)
    rows = torch.tensor([4, 1])
    torch.testing.assert_close(earlier.tail(FEW)(found.hidden[rows], rows), found.logits[rows], atol=1e-4, rtol=0)
    for options, message in [({}, "candidate labels"), ({"classes": labels, "template": "a"}, "must hold")]:
        with pytest.raises(ValueError, match=message):
            hc.Classifier(kinds.zero_shot_pipeline(), **options)


@pytest.mark.parametrize(
    ("answer", "message"),
    [([2.0, -1.0], "no probability"), ([0.9, 0.9], "multi_label"), ([0.2] * 5, "shape"), (["yes", "no"], "numbers")],
)
def test_a_functions_answers_are_checked(body, answer, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hc.Classifier.from_function(lambda texts: [answer] * len(texts), tiny.CLASSES, body).activations(FEW)


def test_a_function_says_whose_concepts_they_are(body, tmp_path):
    sizes = []

    def predict(texts):
        sizes.append(len(texts))
        return kinds.count_moods(texts)[:, 1]

    classifier = hc.Classifier.from_function(predict, tiny.CLASSES, body, batch_size=7)
    explainer = hc.discover(classifier, TEXTS, n_concepts=4, encoder=False, steps=20)
    explainer.save_pretrained(tmp_path)
    found = explainer.explain(TEXTS[0])
    assert max(sizes) == 7 and explainer.scores.summary["live_flip_rate"] is None and found.flip_set is None
    for shown in (repr(explainer), repr(found), (tmp_path / "README.md").read_text()):
        assert "The concepts are a sentence encoder" in shown
    for refused in (explainer.try_edit, explainer.set_edit):
        with pytest.raises(hc.UnsupportedModelError, match="no state to edit"):
            refused({0: 0.0})
    assert len(explainer.findings(encoder=False).columns) and repr(explainer.scores)


def test_an_adapter_with_added_tokens_loads(classifier_folder, tmp_path):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(classifier_folder)
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens(["[acme]"])
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    config = peft.LoraConfig(task_type="SEQ_CLS", target_modules=["query"], init_lora_weights=False)
    network = peft.get_peft_model(network, config).eval()
    network.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    expected = network(**tokenizer("[acme] soup", return_tensors="pt")).logits
    torch.testing.assert_close(hc.Classifier.from_pretrained(tmp_path).activations(["[acme] soup"]).logits, expected)


OWN_CODE = """
import transformers

class Config(transformers.BertConfig):
    model_type = "own-bert"

class Model(transformers.BertForSequenceClassification):
    config_class = Config
"""


def test_a_models_own_code_runs_only_when_the_user_says(classifier, tmp_path, monkeypatch, run, reviews):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    classifier.save_pretrained(folder := tmp_path / "own")
    (folder / "own.py").write_text(OWN_CODE)
    classes = {"AutoConfig": "own.Config", "AutoModelForSequenceClassification": "own.Model"}
    for file, more in [("config.json", {"model_type": "own-bert", "auto_map": classes}), ("classifier.json", {})]:
        values = json.loads((folder / file).read_text()) | more | {"trust_remote_code": True}
        (folder / file).write_text(json.dumps(values))
    with pytest.raises(ValueError, match="trust_remote_code"):
        hc.Classifier.from_pretrained(folder)
    own = hc.Classifier.from_pretrained(folder, trust_remote_code=True)
    hc.Explainer(hc.fit(own.activations(TEXTS), n_concepts=4, steps=5), own).save_pretrained(tmp_path / "saved")
    with pytest.raises(ValueError, match="trust_remote_code"):
        hc.Explainer.from_pretrained(tmp_path / "saved")
    suspects = ["suspect-labels", tmp_path / "saved", reviews]
    assert "trust_remote_code" in run(*suspects)[2] and run(*suspects, "--trust-remote-code")[0] == 0
    assert (
        type(hc.Explainer.from_pretrained(tmp_path / "saved", trust_remote_code=True).classifier.model).__name__
        == "Model"
    )
