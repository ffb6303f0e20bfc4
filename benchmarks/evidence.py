"""Whether an explanation's words are those that people point at, beside SHAP, integrated gradients and deletion.

    python benchmarks/evidence.py DATA OUT [toxic | function | reviews | peers | cost | demo ...]

DATA is the folder of classifiers.py. OUT keeps each text's result, so that a run resumes; empty it to measure anew.
`peers` needs shap, which is no dependency. The rows that the search was developed on are left out.
"""

import json
import re
import sys
import time
import warnings
from collections.abc import Callable
from difflib import SequenceMatcher
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from captum.attr import LayerIntegratedGradients
from classifiers import SST2, TOXIC, shuffled
from scipy import stats
from timing import record, seconds

import hf_concepts as hc
from hf_concepts.explain.evidence import find_evidence
from hf_concepts.modeling.reading import Reading
from hf_concepts.text.edits import deleted
from hf_concepts.text.words import words

TRIED = {"toxic_spans": 1000, "imdb_rewrites": 45}  # rows
N_POSTS, N_GRADIENTS, N_SHAP, N_REVIEWS, N_DEMO = 500, 100, 40, 100, 60
N_TIMED = {TOXIC: 40, SST2: 12}
LONGEST, STEPS = 400, 20  # characters of a post, and steps of integrated gradients
MOST = 6  # words that a peer marks for its F1: going on until the decision changes lowers it


@cache
def loaded(name: str) -> hc.Classifier:
    return hc.Classifier.from_pretrained(name)


@torch.no_grad()
def logits(classifier: hc.Classifier, texts: list[str]) -> torch.Tensor:
    """Plain passes, with nothing of ours in them."""
    order = np.argsort([len(text) for text in texts], kind="stable")
    batches = ([texts[row] for row in order[start : start + 12]] for start in range(0, len(texts), 12))
    inputs = (classifier.tokenizer(own, padding=True, truncation=True, return_tensors="pt") for own in batches)
    return torch.cat([classifier.model(**own).logits for own in inputs])[order.argsort()]


def kept(path: Path, rows: list[dict], measure: Callable[[list[dict]], list[dict]], size: int = 25) -> pd.DataFrame:
    """`measure` of the rows, `size` at a time, less those that the file holds already."""
    done = path.read_text().splitlines() if path.exists() else []
    while len(done) < len(rows):
        done += map(json.dumps, measure(rows[len(done) :][:size]))
        path.write_text("\n".join(done))
    return pd.DataFrame(map(json.loads, done[: len(rows)]))


def texts_of(rows: list[dict]) -> list[str]:
    return [row["text"] for row in rows]


def posts(data: Path, out: Path) -> list[dict]:
    """Short posts in which people marked something, and which toxic-bert calls toxic."""
    table = shuffled(data, "toxic_spans")[TRIED["toxic_spans"] :]
    rows = table[(table["text"].str.len() < LONGEST) & (table["spans"].map(len) > 0)].to_dict("records")
    rows = rows[: N_POSTS * 3 // 2]
    given = kept(out / "posts", rows, lambda own: logits(loaded(TOXIC), texts_of(own)).tolist())
    return [row for row, logit in zip(rows, given[0], strict=True) if logit > 0][:N_POSTS]


def rewrites(data: Path) -> list[dict]:
    return shuffled(data, "imdb_rewrites", "validation")[TRIED["imdb_rewrites"] :][:N_REVIEWS].to_dict("records")


def f1(spans: list, truth: list) -> float:
    ours, theirs = ({place for start, end in own for place in range(start, end)} for own in (spans, truth))
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))


def inside(text: str, spans: list) -> list[bool]:
    """Whether each word of the text lies in one of the spans."""
    return [any(start < high and low < end for start, end in spans) for low, high in words(text)]


def searched(classifier: hc.Classifier, label: int | None, judge: Callable, rows: list[dict]) -> list[dict]:
    results = []
    for row, found in zip(rows, find_evidence(classifier, texts_of(rows), label), strict=True):
        spans = [(mark.start, mark.end) for mark in found.marks]
        results.append({"changes": found.changes, "words": sum(inside(row["text"], spans))} | judge(row, spans))
    return results


def summary(table: pd.DataFrame) -> dict:
    return {"texts": len(table)} | table.mean().to_dict() | ({"f1_error": table["f1"].sem()} if "f1" in table else {})


def against_marks(row: dict, spans: list) -> dict:
    return {"f1": f1(spans, row["spans"])}


def on_posts(data: Path, out: Path) -> pd.DataFrame:
    return kept(out / "toxic", posts(data, out), partial(searched, loaded(TOXIC), 0, against_marks))


def toxic(data: Path, out: Path) -> dict:
    return summary(on_posts(data, out))


def function(data: Path, out: Path) -> dict:
    """Only the probability of "toxic" is given. `sent` is the mean over the posts that were explained together."""
    classifier = hc.Classifier.from_function(lambda own: logits(loaded(TOXIC), own)[:, 0].sigmoid(), ["clean", "toxic"])

    def measure(rows: list[dict]) -> list[dict]:
        before, results = classifier.answers.n_sent, searched(classifier, 1, against_marks, rows)
        return [own | {"sent": (classifier.answers.n_sent - before) / len(rows)} for own in results]

    return summary(kept(out / "function", posts(data, out), measure))


def cost(data: Path, out: Path) -> dict:
    """CPU time for one text at a time, in plain passes of that text."""

    def measure(classifier: hc.Classifier, rows: list[dict]) -> list[dict]:
        plain = min(seconds(partial(logits, classifier, texts_of(rows))) for _ in range(2))
        return [{"passes": seconds(partial(find_evidence, classifier, texts_of(rows))) / plain}]

    results = {}
    for part, name, rows in (("toxic", TOXIC, posts(data, out)), ("reviews", SST2, rewrites(data))):
        find_evidence(classifier := loaded(name), texts_of(rows[-1:]))  # with the checks that are made once
        table = kept(out / f"cost_{part}", rows[: N_TIMED[name]], partial(measure, classifier), 1)
        results[part] = summary(table) | {"error": table["passes"].sem()}
    return results


def changed_by_people(row: dict) -> list[bool]:
    before, after = ([own[a:b].lower() for a, b in words(own)] for own in (row["text"], row["rewritten"]))
    blocks = SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    same = {start + step for start, _, size in blocks for step in range(size)}
    return [place not in same for place in range(len(before))]


def against_people(row: dict, spans: list) -> dict:
    ours, theirs = np.array(inside(row["text"], spans)), np.array(changed_by_people(row))
    return {"share": ours.mean(), "hits": int((ours & theirs).sum()), "chance": ours.sum() * theirs.mean()}


def reviews(data: Path, out: Path) -> dict:
    table = kept(out / "reviews", rewrites(data), partial(searched, loaded(SST2), None, against_people))
    return summary(table) | {"times_chance": table["hits"].sum() / table["chance"].sum()}


def by_deletion(classifier: hc.Classifier, text: str) -> tuple[list, list]:
    return words(text), (-logits(classifier, [deleted(text, [span]) for span in words(text)])[:, 0]).tolist()


def by_gradients(classifier: hc.Classifier, text: str) -> tuple[list, list]:
    model, inputs = classifier.model, classifier.tokenizer(text, return_offsets_mapping=True, return_tensors="pt")
    ids, blank = inputs["input_ids"], inputs["input_ids"].clone()
    blank[:, 1:-1] = classifier.tokenizer.pad_token_id
    method = LayerIntegratedGradients(lambda own: model(own).logits[:, 0], model.get_input_embeddings())
    return inputs["offset_mapping"][0].tolist(), method.attribute(ids, blank, n_steps=STEPS)[0].sum(1).tolist()


def by_shap(classifier: hc.Classifier, text: str) -> tuple[list, list]:
    import shap

    masker = shap.maskers.Text(classifier.tokenizer)
    values = shap.Explainer(lambda texts: logits(classifier, texts)[:, 0].numpy(), masker, silent=True)([text]).values
    return classifier.tokenizer(text, return_offsets_mapping=True)["offset_mapping"], values[0].tolist()


def peers(data: Path, out: Path) -> dict:
    """Each ranks the words, and they are deleted in that order until the decision changes."""
    classifier, tables = loaded(TOXIC), {}

    def measure(rank: Callable, rows: list[dict]) -> list[dict]:
        text, start = rows[0]["text"], time.process_time()
        scores = list(zip(*rank(text), strict=True))
        passes = (time.process_time() - start) / seconds(partial(logits, classifier, [text]))
        order = sorted(words(text), key=lambda word: -sum(own for (a, b), own in scores if a < word[1] and word[0] < b))
        needed = (n for n in range(1, len(order) + 1) if logits(classifier, [deleted(text, order[:n])])[0, 0] <= 0)
        count = next(needed, len(order))
        return [{"words": count, "passes": passes} | against_marks(rows[0], order[: min(count, MOST)])]

    for name, rank, count in (
        ("deletion", partial(by_deletion, classifier), N_POSTS),
        ("integrated_gradients", partial(by_gradients, classifier), N_GRADIENTS),
        ("shap", partial(by_shap, classifier), N_SHAP),
    ):
        tables[name] = kept(out / name, posts(data, out)[:count], partial(measure, rank), 1)
    results = {}
    for name, table in tables.items():
        ours = on_posts(data, out)[: len(table)]
        gaps = {own: stats.ttest_rel(table[own], ours[own]).confidence_interval() for own in ("f1", "words")}
        results[name] = summary(table) | {"ours": summary(ours), "less_ours": gaps}
    return results


def demo(data: Path, out: Path) -> dict:
    """Whether the demo's reviews with a "but" get both sides, and its examples' marks the side of their concept."""
    texts = pd.read_csv(str(files("hf_concepts") / "data" / "reviews.csv"))["text"].sample(frac=1, random_state=0)
    explainer = hc.discover(loaded(SST2), texts, encoder=False)
    mixed = explainer.explain([text for text in texts if re.search(r"\bbut\b", text)][:N_DEMO])
    examples = explainer.explain(
        [text for own in explainer.concepts for text in explainer.examples(own.index, 4)["text"]]
    )
    reading = Reading.of_texts(explainer.model, explainer.classifier, [why.text for why in examples])
    changes = [
        abs((mark.without or why.edits.answer).value - why.edits.answer.value)
        for row, why in enumerate(examples)
        for mark in why.edits.counter
        if (concept := reading.concept_at(row, (mark.start, mark.end))) is not None
        and explainer.concepts[concept].label == why.label
    ]
    marks = [reason for why in examples for reason in why.evidence]
    return {
        "with_but": len(mixed),
        "on_both_sides": np.mean([bool(why.evidence and why.counterevidence) for why in mixed]),
        "examples": len(examples),
        "marked_against_their_concepts_class": len(changes),
        "of_those_by_under_a_point": sum(change < 0.01 for change in changes),
        "evidence_with_a_concept": np.mean([reason.concept is not None for reason in marks]),
    }


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    warnings.filterwarnings("ignore", ".*truncated")
    data, out = map(Path, sys.argv[1:3])
    out.mkdir(parents=True, exist_ok=True)
    parts = {part.__name__: part for part in (toxic, function, reviews, peers, cost, demo)}
    for name in sys.argv[3:] or parts:
        record(f"evidence_{name}", parts[name](data, out))
