"""What is sent to a function, what is kept of its answers, and what is made of bad ones."""

import copy
import math
import pickle
import random
import sqlite3
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import kinds
import pandas as pd
import pyarrow as pa
import pytest
import tiny
from kinds import NAMES, PHRASES
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import hf_concepts as hc

TEXTS = list(dict.fromkeys(kinds.TEXTS))


@pytest.fixture(scope="module")
def body(classifier_folder):
    return kinds.encoder(classifier_folder)


class Service:
    """Counts what it is sent, and drops the connection once it has answered `lasts` texts."""

    def __init__(self, lasts=math.inf):
        self.sent, self.lasts = [], lasts

    def __call__(self, texts):
        if len(self.sent) >= self.lasts:
            raise ConnectionError("dropped")
        self.sent += texts
        return kinds.count_moods(texts)


def served(body, service, **options):
    return hc.Classifier.from_function(service, tiny.CLASSES, body, **options)


def test_a_text_is_sent_once_by_all_threads_and_copies(body):
    classifier = served(body, service := Service())
    assert not service.sent and classifier.texts_left == math.inf
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(classifier.activations, [TEXTS[:40] * 2, TEXTS[20:60], TEXTS[:60]]))
    found = copy.deepcopy(classifier).activations(TEXTS[:60][::-1])
    assert sorted(service.sent) == sorted(TEXTS[:60])
    assert found.logits.softmax(1).numpy() == pytest.approx(kinds.count_moods(TEXTS[:60][::-1]), abs=1e-6)


def test_a_run_that_broke_off_resumes(body, tmp_path):
    first, second = Service(lasts=20), Service()
    with pytest.raises(ConnectionError):
        served(body, first, cache=tmp_path, batch_size=10).activations(TEXTS[:50])
    classifier = served(body, second, cache=tmp_path, max_texts=30)
    assert classifier.texts_to_send(TEXTS[:50] * 2) == 30
    with pytest.warns(UserWarning, match="no room to check"):
        found = classifier.activations(TEXTS[:50])
    assert (first.sent, second.sent, classifier.texts_left) == (TEXTS[:20], TEXTS[20:50], 0)
    assert found.logits.softmax(1).numpy() == pytest.approx(kinds.count_moods(TEXTS[:50]), abs=1e-6)
    with pytest.warns(UserWarning, match="no room to check"):
        assert pickle.loads(pickle.dumps(classifier)).activations(TEXTS[:50]).logits.equal(found.logits)
    assert b"soup" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())
    with pytest.raises(ValueError, match="holds answers for"):
        hc.Classifier.from_function(second, tiny.CLASSES[::-1], body, cache=tmp_path)


@pytest.mark.filterwarnings("ignore")
def test_discover_plans_its_work_within_the_limit(body):
    texts = tiny.long_reviews(300)[0]
    explainer = hc.discover(
        served(body, service := Service(), max_texts=700), texts, n_concepts=4, encoder=False, steps=2
    )
    assert len(service.sent) <= 700 and any(concept.effect is not None for concept in explainer.concepts)


@pytest.mark.filterwarnings("ignore")
def test_a_tight_limit_is_met_before_anything_is_paid_or_else_planned_for(body, tmp_path):
    texts = list(dict.fromkeys(tiny.long_reviews(300)[0]))
    with pytest.raises(ValueError, match="none was sent"):
        hc.discover(served(body, service := Service(), max_texts=len(texts) - 1), texts, n_concepts=4, encoder=False)
    assert not service.sent
    explainer = hc.discover(served(body, service, max_texts=420), texts, n_concepts=4, encoder=False, steps=2)
    explainer.findings(encoder=False)
    assert explainer.report(tmp_path / "page.html").stat().st_size and len(service.sent) <= 420
    swaps = hc.swap_test(served(body, service := Service(), max_texts=100), texts, ["acme", "globex"])
    assert swaps["n"].eq(33).all() and len(service.sent) == 99


def test_cached_states_belong_to_one_cache_of_answers(body, tmp_path):
    for name, chance in [("old", 0.2), ("new", 0.9)]:
        classifier = served(body, lambda texts, chance=chance: [chance] * len(texts), cache=tmp_path / name)
        found = classifier.activations(TEXTS[:3], cache_dir=tmp_path / "states")
        assert found.logits.softmax(1)[:, 1].tolist() == pytest.approx([chance] * 3)


def test_a_damaged_cache_is_refused_and_left_alone(body, tmp_path):
    (tmp_path / "answers.sqlite").write_text("someone's notes " * 20)
    with pytest.raises(OSError, match="another folder"):
        served(body, Service(), cache=tmp_path)
    assert (tmp_path / "answers.sqlite").read_text() == "someone's notes " * 20


def test_nothing_is_sent_past_the_limit(body, classifier, monkeypatch):
    monkeypatch.setattr("hf_concepts.files.cache.SHARD_ROWS", 4)
    limited = served(body, service := Service(), max_texts=25)
    limited.activations(TEXTS[:10])
    with pytest.raises(ValueError, match="send 16 texts to the function, and 15 of max_texts=25 are left"):
        limited.at(limited.layer).activations(TEXTS[:26])
    assert (len(service.sent), limited.texts_left) == (10, 15)
    assert (classifier.texts_left, classifier.texts_to_send(TEXTS), classifier.noise(TEXTS)) == (math.inf, 0, 0)


def test_noise_is_measured_once_and_within_the_limit(body, tmp_path, recwarn):
    classifier = served(body, service := Service(), cache=tmp_path, max_texts=400)
    classifier.activations(TEXTS)
    assert classifier.noise(TEXTS) == classifier.noise(TEXTS[::-1]) == 0
    assert served(body, service, cache=tmp_path, max_texts=0).noise(TEXTS) == 0
    assert len(service.sent) == len(TEXTS) + 20 and not recwarn
    assert math.isnan(served(body, service, max_texts=0).noise(TEXTS))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_answers_that_vary_come_with_a_warning(body):
    rng = random.Random(0)
    classifier = served(body, lambda texts: [("great" in text) != (rng.random() < 0.1) for text in texts])
    with pytest.warns(UserWarning, match="same text varies"):
        hc.swap_test(classifier, TEXTS, ["soup", "pilot"])
    assert classifier.noise(TEXTS) == pytest.approx(2 * 0.1 * 0.9, abs=0.12)


def test_named_outputs_keep_their_names(body):
    def table(names):
        return lambda texts: pd.DataFrame(kinds.count_moods(texts)[:, ::-1][:, : len(names)], columns=names)

    found = served(body, table(["positive", "negative"])).activations(TEXTS[:9])
    assert found.logits.softmax(1).numpy() == pytest.approx(kinds.count_moods(TEXTS[:9]), abs=1e-6)
    for names in (["Positive", "Negative"], ["positive", "other"]):
        with pytest.raises(ValueError, match="another order"):
            served(body, table(names)).activations(TEXTS[:9])
    words = make_pipeline(CountVectorizer(), LogisticRegression()).fit(PHRASES, NAMES)
    with pytest.raises(ValueError, match="another order"):
        hc.Classifier.from_function(words.predict_proba, ["positive", "negative"], body)


@pytest.mark.parametrize(
    "answer",
    [
        [{"positive": 0.9, "negative": 0.1}],
        [pd.Series({"positive": 0.9, "negative": 0.1})],
        [namedtuple("Answer", "positive negative")(0.9, 0.1)],
        pa.table({"p_positive": [0.9], "p_negative": [0.1]}),
        pd.Series([0.9], name="positive"),
    ],
)
def test_a_records_fields_are_taken_by_name(body, answer):
    found = served(body, lambda _: answer).activations(["soup"])
    assert found.logits.softmax(1)[0].tolist() == pytest.approx([0.1, 0.9])


def test_other_names_are_not_guessed_at(body):
    with pytest.raises(ValueError, match="another order"):
        served(body, lambda _: pd.Series([0.1], name="negative")).activations(["soup"])
    with pytest.raises(TypeError, match="must give numbers"):
        served(body, lambda _: [{"label": 0, "score": 0.99}]).activations(["soup"])


def test_a_nan_is_named_with_its_text_and_not_kept(body):
    chances = {"soup": 0.5, "pilot": math.nan}
    classifier = served(body, lambda texts: [chances[text] for text in texts])
    with pytest.raises(ValueError, match=r"\[nan, nan\] for the text 'pilot'"):
        classifier.activations(list(chances))
    chances["pilot"] = 0.75
    assert classifier.activations(list(chances)).logits.softmax(1)[:, 1].tolist() == pytest.approx([0.5, 0.75])


def cautious(texts):
    """It finds one text positive."""
    return [0.9 if text == TEXTS[17] else 0.1 for text in texts]


@pytest.mark.parametrize("states", [False, True])
@pytest.mark.parametrize("new", [lambda texts: [0.1] * len(texts), lambda texts: [1 - p for p in cautious(texts)]])
def test_a_cache_answers_for_no_other_function(body, tmp_path, new, states):
    before, after = (served(body, function, cache=tmp_path) for function in (cautious, new))
    options = {"cache_dir": tmp_path / "states" if states else None}
    before.activations(TEXTS[:60], **options)
    for _ in range(2):
        with pytest.raises(ValueError, match="answers of another function"):
            after.activations(TEXTS[:60], **options)
    assert served(body, cautious, cache=tmp_path).activations(TEXTS[:60]).predictions.sum() == 1


def test_the_check_of_a_cache_costs_eight_texts_once(body, tmp_path):
    served(body, Service(), cache=tmp_path).activations(TEXTS[:60])
    classifier = served(body, service := Service(), cache=tmp_path)
    for texts in (TEXTS[:3], TEXTS[:3], TEXTS[:40], TEXTS[:60]):
        classifier.activations(texts)
    assert len(set(service.sent)) == len(service.sent) == 8
    with pytest.warns(UserWarning, match="no room to check"):
        served(body, service, cache=tmp_path, max_texts=0).activations(TEXTS[:60])
    assert len(service.sent) == 8


@pytest.mark.parametrize("task", [None, "regression"])
def test_a_noisy_function_keeps_its_cache_and_its_opposite_does_not_get_it(body, tmp_path, task):
    rng = random.Random(0)

    def noisy(sign):
        def predict(texts):
            return [0.5 + sign * (0.3 if "great" in text else -0.3) + rng.uniform(-0.1, 0.1) for text in texts]

        return hc.Classifier.from_function(predict, None if task else tiny.CLASSES, body, task=task, cache=tmp_path)

    first = noisy(1).activations(TEXTS[:60]).logits
    assert all(noisy(1).activations(TEXTS[:60]).logits.equal(first) for _ in range(5))
    with pytest.raises(ValueError, match="answers of another function"):
        noisy(-1).activations(TEXTS[:60])


@pytest.mark.parametrize("damage", ["page", "answer"])
def test_damage_inside_a_cache_names_the_folder(body, tmp_path, damage):
    served(body, Service(), cache=tmp_path).activations(TEXTS[:9])
    file = tmp_path / "answers.sqlite"
    if damage == "page":
        file.write_bytes(file.read_bytes()[:8192].ljust(file.stat().st_size, b"\0"))
    else:
        with closing(sqlite3.connect(file)) as database, database:
            database.execute("UPDATE answers SET answer = substr(answer, 1, 8)")
    with pytest.raises(OSError, match=f"{tmp_path.name}.*another folder"):
        served(body, Service(), cache=tmp_path).activations(TEXTS[:9])
