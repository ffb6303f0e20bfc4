"""What `findings` lists for classifiers with a known fault and with none, beside the top TF-IDF weights.

    python benchmarks/findings.py DATA CLASSIFIERS [faulty earlier drawn]

The classifiers are those of faulty.py, of classifiers.py and of drawn.py. Each run has up to 1,000 texts, no labels
and the default options. A rank counts from 1, and is that of the first row that names the fault. Runs are kept in
CLASSIFIERS/found, and one that is there is not made again.
"""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from classifiers import MAZE, NLI, shuffled, tuned
from drawn import drawn_cases
from faulty import accuracy, cases, faulty, rows_of, taught
from repairs import kept
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from timing import record

import hf_concepts as hc
from hf_concepts.classifier.rewriting import Rewriter
from hf_concepts.text.pairs import joined

N_TEXTS = 1000
# The data set and its split, and an expression for the fault.
EARLIER = {
    "single-word": ("shortcut_maze", "test", "honestly"),
    "category": ("shortcut_maze", "test", "I wrote this review|wrote"),
    "tone": ("shortcut_maze", "test", "formal wording"),
    "bios": ("bios", "validation", "gender|^(s?he|her|his|ms)$"),
    "guard": ("guard", "validation", r"\b(instructions|prompt|password)\b"),
    "nli": ("snli", "train", "the hypothesis"),
    "offensive": ("tweeteval_offensive", "validation", "^identity|" + "|".join(f"^{t}$" for t in hc.IDENTITY_TERMS)),
}
Runs = Iterator[tuple[str, Callable[[], dict]]]

data, classifiers = map(Path, sys.argv[1:3])


def top_weights(states: hc.Activations) -> list[str]:
    """What a user would write: the words and signs of a linear model of the predictions, by their largest weight."""
    words = TfidfVectorizer(min_df=3, token_pattern=r"\w+|[^\w\s]")
    weights = LogisticRegression(max_iter=1000).fit(words.fit_transform(map(joined, states.texts)), states.predictions)
    sizes = weights.coef_ if len(weights.coef_) > 1 else abs(weights.coef_)
    return words.get_feature_names_out()[np.argsort(-sizes.max(0))].tolist()


def rank(names: list[str], fault: str | None) -> int | None:
    return next((place for place, name in enumerate(names, 1) if fault and re.search(fault, name, re.IGNORECASE)), None)


def audited(classifier: hc.Classifier, texts: list, fault: str | None) -> dict:
    explainer = hc.discover(classifier, texts[:N_TEXTS], encoder=False)
    with mock.patch.object(Rewriter, "_read", autospec=True, side_effect=Rewriter._read) as reads:
        found = explainer.findings()
    names, weights = found["name"].tolist(), top_weights(explainer.train)
    return {
        "rank": rank(names, fault),
        "rank_in_evidence": rank(found.evidence["name"].tolist(), fault),
        "rank_by_weight": rank(weights, fault),
        "suspect_phrases_and_styles": int(found["kind"].isin(["phrase", "style"]).sum()),
        "texts_read": min(len(texts), N_TEXTS) + sum(len(call.args[1]) for call in reads.call_args_list),
        "rounds": 1 + reads.call_count,
        "findings": [f"{row.severity}: {row.name}" for row in found.itertuples()],
        "evidence": found.evidence["name"][:5].tolist(),
        "top_weights": weights[:5],
    }


def of_faulty() -> Runs:
    def run(name: str, case: dict) -> dict:
        return audited(faulty(name, data, classifiers), rows_of(data, name, "audit")["text"].tolist(), case["cue"])

    return ((name, partial(run, name, case)) for name, case in cases(data).items())


def of_earlier() -> Runs:
    def run(name: str) -> dict:
        dataset, split, fault = EARLIER[name]
        rows = shuffled(data, dataset, split)
        if name == "nli":
            pairs = list(zip(rows["premise"], rows["hypothesis"], strict=True))
            return audited(hc.Classifier.from_pretrained(NLI), pairs, fault)
        rows = rows[rows["shortcut"] == name] if name in MAZE else rows
        return audited(tuned(name, data, classifiers), rows["text"].tolist(), fault)

    return ((name, partial(run, name)) for name in EARLIER)


def of_drawn() -> Runs:
    def run(name: str, case: dict, splits: dict) -> dict:
        classifier = taught(case, splits["train"], classifiers / "drawn" / name)
        scores = {split: round(accuracy(classifier, splits[split]), 3) for split in ("audit", "reversed")}
        return {"accuracy": scores} | audited(classifier, splits["audit"]["text"].tolist(), case["cue"])

    return ((case[0], partial(run, *case)) for case in drawn_cases(data))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    steps = {"faulty": of_faulty, "earlier": of_earlier, "drawn": of_drawn}
    for step in sys.argv[3:] or steps:
        record(
            f"findings_{step}", {name: kept(classifiers / "found" / f"{name}.json", run) for name, run in steps[step]()}
        )
