"""How often the gate fails a model that is as good as the old one, and how often it stops one that is worse.

    python benchmarks/gate.py [false_alarms power]

The classifiers are simulated functions. Both see the same evidence for each text, and each adds noise of its own.
"""

import copy
import re
import sys
import tempfile
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import transformers
from scipy import special, stats
from sentence_transformers import SentenceTransformer
from timing import record

import hf_concepts as hc
from hf_concepts.classifier.answers import Answers
from hf_concepts.cues.cue import Words
from hf_concepts.gate.comparing import Diff, Watched, compare
from hf_concepts.gate.topics import topics
from hf_concepts.text.terms import Terms

N_TEXTS, N_GROUPS, OWN_NOISE = 1000, 4, 0.35
TERMS = Terms(hc.IDENTITY_TERMS[:6])
WATCHED = [Watched(word, word, Words((word,)), "class 1", unwanted=True) for word in ("acme", "globex")]
Logits = Callable[[str], np.ndarray]


@cache
def _template(classes: tuple[str, ...]) -> hc.Classifier:
    """The gate reads no states, so the encoder is a random one."""
    folder = Path(tempfile.mkdtemp())
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").save_pretrained(folder)
    return hc.Classifier.from_function(list, list(classes), SentenceTransformer(str(folder), device="cpu"))


def simulated(logits: Logits, classes: Sequence[str]) -> hc.Classifier:
    """A function as a classifier, which saves the time of reading states."""

    def predict(texts: list[str]) -> np.ndarray:
        return special.softmax([logits(text) for text in texts], axis=1)

    def read(texts: list[str]) -> hc.Activations:
        return hc.Activations(np.zeros((len(texts), 1)), own.answers(texts), texts, classes=classes)

    own = copy.copy(_template(tuple(classes)))
    own.answers, own.read = Answers(predict, list(classes), own.task, 4096, None, np.inf), read
    return own


def noise_of(rng: np.random.Generator, width: int) -> Logits:
    """Standard normal noise that depends on the text alone."""
    salt = int(rng.integers(2**32))
    return lambda text: np.random.default_rng([salt, zlib.crc32(text.encode())]).normal(size=width)


@cache
def corpus(n_texts: int) -> tuple[list[str], tuple[list[str], np.ndarray]]:
    """Texts of 3 to 20 made-up words that each hold their row's number, and their topics."""
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("bdfklmnprstaeiou"), 5)) for _ in range(300)]
    texts = [" ".join([f"row{row}", *rng.choice(words, rng.integers(2, 20))]) for row in range(n_texts)]
    return texts, topics(texts, 0)


class Trial:
    """Labelled texts, of which a model gets about 85% right. "acme" comes with class 1 if it is a `shortcut`."""

    def __init__(self, seed: int, n_classes: int = 2, n_texts: int = N_TEXTS, shortcut: bool = False) -> None:
        rng = self.rng = np.random.default_rng(seed)
        self.classes = [f"class {column}" for column in range(n_classes)]
        self.labels, self.groups = rng.integers(n_classes, size=n_texts), rng.integers(N_GROUPS, size=n_texts)
        lead = 1.55 + stats.norm.ppf(0.5 ** (1 / (n_classes - 1))) * 0.85
        self.evidence = lead * np.eye(n_classes)[self.labels] + rng.normal(size=(n_texts, n_classes))
        texts, self.topics = corpus(n_texts)
        held = rng.random(n_texts) < (np.where(self.labels == 1, 0.85, 0.15) if shortcut else 0.2)
        self.texts = [f"{text} acme" if has else text for text, has in zip(texts, held, strict=True)]
        self.centre = 0.5 if shortcut else 0.0  # the lack of a common shortcut is a signal too

    def model(
        self, acme: float = 0.0, wrong: np.ndarray | None = None, lean: np.ndarray | None = None
    ) -> hc.Classifier:
        """`acme` is that word's weight for class 1, and `lean` each row's. The `wrong` rows lose their class."""
        evidence, noise = self.evidence.copy(), noise_of(self.rng, len(self.classes))
        if wrong is not None:
            evidence[wrong, self.labels[wrong]] -= 20
        if lean is not None:
            evidence[:, 1] += lean

        def logits(text: str) -> np.ndarray:
            row = int(re.search(r"row(\d+)", text)[1])
            own = evidence[row] + OWN_NOISE * noise(text)
            own[1] += acme * (("acme" in text) - self.centre)
            return own

        return simulated(logits, self.classes)

    def some(self, fall: float, among: np.ndarray | bool = True) -> np.ndarray:
        """Rows whose loss costs `fall` of accuracy."""
        return among & (self.rng.random(len(self.texts)) < fall / 0.85)

    def compared(self, old: hc.Classifier, new: hc.Classifier, labelled: bool = True, full: bool = True) -> Diff:
        """In `full`, with groups, topics, terms and findings."""
        options = {"groups": self.groups, "slices": self.topics, "terms": TERMS, "watched": WATCHED} if full else {}
        return compare(old, new, self.texts, self.labels if labelled else None, **options)


def verdicts(run: Callable[[int], Diff], trials: int) -> dict[str, float]:
    counts = Counter(run(seed).verdict for seed in range(trials))
    return {verdict: counts[verdict] / trials for verdict in ("worse", "too few", "better", "no worse")}


def false_alarms(trials: int = 200) -> dict:
    results: dict = {"trials": trials, "texts": N_TEXTS}
    for n_classes in (2, 4, 28, 150):
        for labelled, full in ((True, False), (True, True), (False, False), (False, True)):

            def run(seed: int, n_classes: int = n_classes, labelled: bool = labelled, full: bool = full) -> Diff:
                trial = Trial(seed, n_classes)
                return trial.compared(trial.model(acme=1), trial.model(acme=1), labelled, full)

            name = f"{n_classes} classes, {'labels' if labelled else 'no labels'}, {'full' if full else 'bare'}"
            results[name] = verdicts(run, trials)
            print(name, results[name], flush=True)
    return results


def fallen(seed: int, fall: float, n_texts: int = N_TEXTS, n_classes: int = 2) -> Diff:
    trial = Trial(seed, n_classes, n_texts)
    return trial.compared(trial.model(), trial.model(wrong=trial.some(fall)))


def group_fallen(seed: int) -> Diff:
    trial = Trial(seed)
    return trial.compared(trial.model(), trial.model(wrong=trial.some(0.1, trial.groups == 0)))


def class_lost(seed: int) -> Diff:
    trial = Trial(seed, 28)
    return trial.compared(trial.model(), trial.model(lean=np.full(N_TEXTS, -20)), labelled=False)


def traded(seed: int) -> Diff:
    """Class 1 loses about a fifth of its short texts, and gains as many long ones."""
    trial = Trial(seed)
    sizes = np.array([len(text) for text in trial.texts])
    thirds = np.digitize(sizes, np.quantile(sizes, [1 / 3, 2 / 3])) - 1
    return trial.compared(trial.model(), trial.model(lean=0.65 * thirds), labelled=False)


def come_back(seed: int) -> Diff:
    """The cue adds about 10 points."""
    trial = Trial(seed)
    return trial.compared(trial.model(), trial.model(acme=0.75), labelled=False)


def repaired(seed: int, damage: float, labelled: bool = True) -> Diff:
    trial = Trial(seed, shortcut=True)
    return trial.compared(trial.model(acme=2.5), trial.model(wrong=trial.some(damage)), labelled)


def power(trials: int = 100) -> dict:
    runs: dict[str, Callable[[int], Diff]] = {
        "accuracy falls 10 points, 100 texts": lambda seed: fallen(seed, 0.1, 100),
        "accuracy falls 10 points, 300 texts": lambda seed: fallen(seed, 0.1, 300),
        "accuracy falls 5 points": lambda seed: fallen(seed, 0.05),
        "accuracy falls 3 points": lambda seed: fallen(seed, 0.03),
        "accuracy falls 5 points, 150 classes": lambda seed: fallen(seed, 0.05, n_classes=150),
        "one group of four falls 10 points": group_fallen,
        "one class of 28 is lost, no labels": class_lost,
        "short texts are traded for long ones, no labels": traded,
        "an unwanted cue comes back, no labels": come_back,
        "a shortcut is given up": lambda seed: repaired(seed, 0),
        "a shortcut is given up, no labels": lambda seed: repaired(seed, 0, False),
        "a shortcut is given up, and 10 points are lost": lambda seed: repaired(seed, 0.1),
        "a shortcut is given up, and 20 points are lost": lambda seed: repaired(seed, 0.2),
    }
    results: dict = {"trials": trials, "texts": N_TEXTS}
    for name, run in runs.items():
        results[name] = verdicts(run, trials)
        print(name, results[name], flush=True)
    return results


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for step in sys.argv[1:] or ["false_alarms", "power"]:
        record(f"gate_{step}", {"false_alarms": false_alarms, "power": power}[step]())
