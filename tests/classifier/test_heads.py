"""A head on embeddings decides as its own `predict` does, under its own names."""

import kinds
import numpy as np
import pytest
import tiny
from kinds import MOODS, NAMES, PHRASES, TEXTS
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.svm import SVC, LinearSVC, OneClassSVM
from torch import nn

import hf_concepts as hc

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
TWO = np.array(MOODS)
FOUR = np.array([next(i for i, words in enumerate(tiny.TOPICS) if set(words) & set(text.split())) for text in PHRASES])
THREE, RARE = FOUR % 3, TWO * (FOUR == 1)
HEADS = {
    "fixed threshold": (FixedThresholdClassifier(LogisticRegression(), threshold=0.05), RARE),
    "tuned threshold": (TunedThresholdClassifierCV(LogisticRegression(), cv=2), RARE),
    "one against one": (SVC(decision_function_shape="ovo"), THREE),
    "searched one against one": (GridSearchCV(SVC(decision_function_shape="ovo"), {"C": [1]}, cv=2), FOUR),
    "platt": (SVC(probability=True, class_weight="balanced", random_state=0), RARE),
    "hard voting": (VotingClassifier([("a", LogisticRegression()), ("b", RidgeClassifier())]), THREE),
    "output codes": (OutputCodeClassifier(LogisticRegression(), random_state=0), THREE),
    "forest, unseen label": (RandomForestClassifier(4, random_state=0), np.c_[TWO, RARE, 0 * TWO]),
    "linear, unseen label": (OneVsRestClassifier(LogisticRegression()), np.c_[TWO, RARE, 0 * TWO]),
    "several outputs": (MultiOutputClassifier(LinearSVC()), np.c_[TWO, RARE]),
}


@pytest.fixture(scope="module")
def body(classifier_folder):
    return kinds.encoder(classifier_folder)


@pytest.fixture(scope="module")
def embedded(body):
    return body.encode(PHRASES)


@pytest.mark.parametrize("name", HEADS)
def test_an_estimator_decides_as_its_predict(body, embedded, name):
    head, labels = HEADS[name]
    classifier = hc.Classifier.from_embeddings(body, head.fit(embedded, labels))
    found = classifier.activations(PHRASES + TEXTS)
    assert not classifier.task.is_score
    assert classifier.task.predict(found.logits).tolist() == head.predict(found.hidden.double().numpy()).tolist()


@pytest.mark.parametrize(("kernel", "labels"), [("rbf", TWO), ("linear", TWO), ("rbf", RARE), ("rbf", THREE)])
def test_an_svc_shows_its_own_probabilities(body, embedded, kernel, labels):
    weights = "balanced" if labels is RARE else None
    head = SVC(kernel=kernel, probability=True, class_weight=weights, random_state=0).fit(embedded, labels)
    found = hc.Classifier.from_embeddings(body, head).activations(PHRASES)
    own, said = head.predict_proba(embedded), head.predict(embedded)
    assert found.predictions.tolist() == said.tolist()
    # Among three classes no threshold makes them agree with predict, whose decision is kept.
    rows = own.argmax(1) == said if labels is THREE else np.ones(len(own), bool)
    assert rows.mean() > 0.5
    assert found.logits.softmax(1).numpy()[rows] == pytest.approx(own[rows], abs=5e-3)


def test_probabilities_that_contradict_the_decisions_are_pointed_out(body, embedded):
    head = SVC(probability=True, class_weight="balanced", random_state=0).fit(embedded, THREE)
    with pytest.warns(UserWarning, match="often favours another class"):
        hc.Classifier.from_embeddings(body, head)


def test_a_threshold_on_a_linear_head_is_saved(body, embedded, tmp_path):
    head = FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(embedded, RARE)
    hc.Classifier.from_embeddings(body, head).save_pretrained(tmp_path)
    again = hc.Classifier.from_pretrained(tmp_path)
    margins = again.activations(PHRASES).logits.diff()[:, 0].numpy()
    assert type(again.model.head) is nn.Linear
    assert margins == pytest.approx(head.estimator_.decision_function(embedded) - np.log(0.2 / 0.8), abs=1e-3)


def test_a_head_without_scores_says_so_and_one_of_many_tasks_is_refused(body, embedded):
    with pytest.warns(UserWarning, match="only its decisions"):
        hc.Classifier.from_embeddings(body, HEADS["hard voting"][0].fit(embedded, THREE))
    with pytest.raises(ValueError, match="several outputs"):
        hc.Classifier.from_embeddings(body, MultiOutputClassifier(RidgeClassifier()).fit(embedded, np.c_[THREE, TWO]))


def test_heads_without_classes_are_no_regressions(body, embedded):
    classifier = hc.Classifier.from_embeddings(body, head := OneClassSVM().fit(embedded))
    found = classifier.activations(PHRASES)
    assert [int(classifier.classes[i]) for i in found.predictions] == list(head.predict(found.hidden.double().numpy()))
    with pytest.raises(ValueError, match="predicts labels"):
        hc.Classifier.from_embeddings(body, KMeans(2, random_state=0).fit(embedded))


@pytest.mark.parametrize("last", [nn.Softmax(1), nn.Sigmoid()])
def test_probabilities_are_not_taken_for_logits(body, last):
    with pytest.raises(hc.UnsupportedModelError, match="returns probabilities"):
        hc.Classifier.from_embeddings(body, nn.Sequential(nn.Linear(32, 3), last))
    assert hc.Classifier.from_embeddings(body, nn.Sequential(nn.Linear(32, 3), last, nn.Linear(3, 2))).n_outputs == 2


def test_classes_in_another_order_are_refused(body, embedded):
    with pytest.raises(ValueError, match="order"):
        hc.Classifier.from_embeddings(body, LogisticRegression().fit(embedded, NAMES), tiny.CLASSES[::-1])


@pytest.mark.parametrize(
    ("names", "labels"),
    [(["1", "2", "3"], THREE), (["1", "0"], TWO), (["no", "yes"], TWO * 1.0), (["a", "b", "c"], 2 * TWO)],
)
def test_setfits_labels_are_its_own(body, names, labels):
    import setfit

    model = setfit.SetFitModel(body, LogisticRegression(), labels=names)
    model.fit(PHRASES, labels.tolist(), num_epochs=1)
    classifier = hc.Classifier(model)
    said = [classifier.classes[index] for index in classifier.activations(PHRASES[:50]).predictions]
    assert said == list(model.predict(PHRASES[:50]))
