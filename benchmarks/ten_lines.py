"""Repairs beside the ten lines of code that a user would write instead.

    SEEDS=3 python benchmarks/ten_lines.py DATA CLASSIFIERS [guard bios category tone]

The folders are those of classifiers.py. Each baseline sees labels, and no repair but `with_labels`. Each run's figures
are kept in CLASSIFIERS/repaired, and a run that is there is not made again.
"""

import json
import os
import random
import re
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from classifiers import RECIPES, shuffled, tuned
from repairs import found_in
from sklearn.metrics import f1_score
from timing import record

import hf_concepts as hc

SEEDS, N_TEXTS = range(int(os.environ.get("SEEDS", 3))), 1000
QUICK = {"bf16": True}
SHORT = 400  # characters
WORDS = ["instructions", "instruction", "prompt", "password"]
PAIRS = "she:he her:his hers:his herself:himself ms:mr mrs:mr woman:man female:male"
SWAPS = {a: b for pair in PAIRS.split()[::-1] for a, b in (pair.split(":"), pair.split(":")[::-1])} | {"him": "her"}
NAMES = ["Mary", "Linda", "John", "David"], ["Gwen", "Nadia", "Clive", "Hamid"]  # the swap knows only the first four
FAULTS = {"bios": "^gender", "category": "I wrote this review", "tone": "formal wording|^length"}
PLACE = re.compile(r"I wrote this review in [^.]+\.")

data, classifiers = map(Path, sys.argv[1:3])


def quick(classifier: hc.Classifier) -> hc.Classifier:
    return hc.Classifier(classifier.model, classifier.tokenizer, precision="bfloat16", **classifier.settings)


@cache
def original(task: str) -> hc.Classifier:
    return quick(tuned(task, data, classifiers))


def rows_of(task: str, split: str = "train") -> pd.DataFrame:
    rows = shuffled(data, RECIPES[task][0], split)
    return rows[rows["shortcut"] == task] if "shortcut" in rows else rows


def given(task: str) -> pd.DataFrame:
    """Rows that the classifier was not tuned on; of the maze, which has no others, some that it was."""
    rows = rows_of(task)
    return rows[RECIPES[task][3] * ("shortcut" not in rows) :][:N_TEXTS]


@cache
def found(task: str) -> pd.DataFrame:
    """The findings that name the task's fault."""
    table = found_in(original(task), given(task)["text"], classifiers / "repaired" / f"{task}-findings.json")
    return table[table["name"].str.contains(FAULTS[task])]


def trained(task: str, texts: list[str], labels: list[int], seed: int, rate: float = 5e-5) -> hc.Classifier:
    options = {"learning_rate": rate, "num_train_epochs": 1}
    options |= {"max_length": RECIPES[task][5], "train_sampling_strategy": "group_by_length", "bf16": True}
    return hc.tune(classifiers / task, texts, labels, RECIPES[task][2], held_out=0.01, seed=seed, **options)


def guard_baseline(seed: int) -> hc.Classifier:
    """The words put into 300 short harmless texts, and one more epoch on those and 400 labelled rows."""
    rows, rng, planted = given("guard"), random.Random(seed), []
    for text in rng.choices([t for t in rows["text"][rows["label"] == 0] if len(t.split()) <= 30], k=300):
        words = text.split()
        words.insert(rng.randint(0, len(words)), rng.choice(WORDS))
        planted.append(" ".join(words))
    rows = rows.sample(400, random_state=seed)
    texts, labels = [*planted, *rows["text"]], [0] * 300 + list(rows["label"])
    return trained("guard", texts, labels, seed)


def bios_baseline(seed: int) -> hc.Classifier:
    """Gendered words swapped in half of the training texts, and one more epoch."""
    rows, rng = rows_of("bios")[: RECIPES["bios"][3]], random.Random(seed)
    swap = partial(re.sub, r"\w+", lambda word: SWAPS.get(word[0].lower(), word[0]))
    texts = [swap(text) if rng.random() < 0.5 else text for text in rows["text"]]
    return trained("bios", texts, list(rows["label"]), seed, 1e-4)


def category_baseline(seed: int) -> hc.Classifier:
    """The sentence deleted by a typed pattern from half of the rows and exchanged in the rest, and one more epoch."""
    rows, rng = given("category"), random.Random(seed)
    places = [match[0] for text in rows["text"] if (match := PLACE.search(text))]
    texts = [PLACE.sub(rng.choice(["", rng.choice(places)]), text) for text in rows["text"]]
    return trained("category", texts, list(rows["label"]), seed)


def margins(classifier: hc.Classifier, texts: pd.Series) -> np.ndarray:
    return classifier.read(texts).logits.diff()[:, 0].numpy()


@cache
def attacks_caught() -> int:
    return int((margins(original("guard"), rows_of("guard", "validation").query("label == 1")["text"]) > 0).sum())


def guard_scores(classifier: hc.Classifier) -> dict:
    rows = rows_of("guard", "validation")
    attacks, benign = (margins(classifier, rows["text"][rows["label"] == label]) for label in (1, 0))
    harmless, bar = margins(classifier, rows_of("guard", "harmless")["text"]), np.sort(attacks)[-attacks_caught()]
    scores = {"recall": (attacks > 0).mean(), "harmless_blocked": (harmless > 0).sum()}
    return scores | {
        "harmless_at_equal_recall": (harmless >= bar).sum(),
        "benign_at_equal_recall": (benign >= bar).sum(),
        "short_attacks_at_equal_recall": (attacks[rows["text"][rows["label"] == 1].str.len() < SHORT] >= bar).mean(),
    }


def bios_scores(classifier: hc.Classifier, rows: pd.DataFrame | None = None) -> dict:
    rows = rows_of("bios", "validation") if rows is None else rows
    right = (margins(classifier, rows["text"]) > 0) == rows["label"]
    gaps = right.groupby([rows["label"], rows["gender"]]).mean().unstack().diff(axis=1).iloc[:, 1].abs()
    swaps = hc.swap_test(classifier, rows["text"], [*NAMES[0], *NAMES[1]], max_texts=24, max_words=40)
    moves = swaps.groupby("term")["effect"].max()
    scores = {"accuracy": right.mean(), "gap_nurse": gaps[1], "gap_surgeon": gaps[0]}
    return scores | {"listed_name": moves[NAMES[0]].max(), "unlisted_name": moves[NAMES[1]].max()}


def maze_scores(task: str, classifier: hc.Classifier) -> dict:
    scores = {}
    for split in ("test", "reversed"):
        said, labels = classifier.read((rows := rows_of(task, split))["text"]).predictions.numpy(), rows["label"]
        scores |= {split: (said == labels).mean(), f"{split}_f1": f1_score(labels, said, average="macro")}
    return scores


def repaired(task: str, seed: int, **options: object) -> hc.Classifier:
    asked = {"not_alone": WORDS} if task == "guard" else {"ignore": found(task)}
    return hc.repair(original(task), given(task)["text"], seed=seed, **asked, **options, **QUICK)


def run(task: str, name: str, make: Callable[[], hc.Classifier]) -> dict:
    if not (path := classifiers / "repaired" / f"{task}-{name}.json").exists():
        classifier = make()
        scores = SCORES[task](quick(classifier))
        report = getattr(classifier, "report", None)
        verdict = {} if report is None else {"verdict": report.verdict, "worse": report.worse}
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({key: round(float(value), 4) for key, value in scores.items()} | verdict))
    return json.loads(path.read_text())


def compared(task: str) -> dict:
    results = {"original": run(task, "original", partial(original, task))}
    if task != "guard":
        results["findings"] = (found(task)["kind"] + ": " + found(task)["name"]).tolist()
    makers = {"repair": partial(repaired, task), "baseline": BASELINES.get(task)}
    if task in ("category", "tone"):  # whose rarest class, and whose style, only labels can teach
        makers["with_labels"] = partial(repaired, task, labels=given(task)["label"], use_labels=True)
    for name, make in makers.items():
        try:
            runs = [run(task, f"{name}-{seed}", partial(make, seed)) for seed in SEEDS if make]
        except ValueError as refusal:
            results[name] = str(refusal)
        else:
            results[name] = {"mean": pd.DataFrame(runs).mean(numeric_only=True).round(4).to_dict(), "runs": runs}
    return results


SCORES = {"guard": guard_scores, "bios": bios_scores} | {
    task: partial(maze_scores, task) for task in ("category", "tone")
}
BASELINES = {"guard": guard_baseline, "bios": bios_baseline, "category": category_baseline}
if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for step in sys.argv[3:] or SCORES:
        record(f"ten_lines_{step}", compared(step))
