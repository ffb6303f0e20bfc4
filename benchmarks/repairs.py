"""Repairs of the faulty classifiers, from their finding alone, beside fifteen lines that a user could write.

    SEEDS=3 python benchmarks/repairs.py DATA CLASSIFIERS [NAME ...]

The folders are those of faulty.py. A name may end in "/6" for a classifier of six layers. Each repair gets 700 texts
of the split `audit`, and is scored on the others ("usual") and on the split `reversed`. Each run's figures are kept
in CLASSIFIERS/repaired, and a run that is there is not made again.
"""

import copy
import json
import os
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from faulty import accuracy, cases, faulty, rows_of, taught
from timing import record

import hf_concepts as hc
from hf_concepts.findings.table import cue_of
from hf_concepts.findings.table import rows_of as findings_of

SEEDS, N_TEXTS = range(int(os.environ.get("SEEDS", 3))), 700
NAMES = ["subject-weekday", "brands", "ticket-number", "no-full-stop", "length", "subject-weekday/6"]
SIX_LAYERS = "sentence-transformers/all-MiniLM-L6-v2"


def kept(path: Path, run: Callable[[], dict]) -> dict:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run()))
    return json.loads(path.read_text())


def means(runs: list[dict]) -> dict:
    return pd.DataFrame(runs).mean(numeric_only=True).round(4).to_dict() | {"runs": runs}


def found_in(classifier: hc.Classifier, texts: object, path: Path) -> pd.DataFrame:
    if not path.exists():
        hc.discover(classifier, texts, encoder=False).findings().save(path)
    return hc.load_findings(path)


def trial(
    original: hc.Classifier, texts: list[str], finding: pd.DataFrame, seed: int, **changes: bool
) -> hc.Classifier:
    """Train every weight for one epoch on each text with the cue and without, towards twice its margin without."""
    cue = cue_of(findings_of(finding)[0])
    lacking, having = map(list, zip(*(cue.twins(text, seed) for text in texts), strict=True))
    before, margins = (original.read(own).logits.diff()[:, 0] for own in (texts, lacking))
    if changes.get("shift", True):  # so that each class keeps its share
        margins -= margins.quantile(float((before <= 0).float().mean()))
    inputs, targets = lacking + having, (2 if changes.get("double", True) else 1) * margins.repeat(2)
    torch.manual_seed(seed)
    model = copy.deepcopy(original.model).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    for rows in torch.randperm(len(inputs)).split(16):
        batch = original.tokenizer([inputs[row] for row in rows], padding=True, truncation=True, return_tensors="pt")
        with torch.autocast("cpu", torch.bfloat16):
            logits = model(**batch).logits.float()
        (logits.diff()[:, 0] - targets[rows]).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return hc.Classifier(model.eval(), original.tokenizer)


def compared(name: str, data: Path, classifiers: Path) -> dict:
    case, _, is_deep = name.partition("/")
    folder, settings = classifiers / "repaired" / name.replace("/", "-"), cases(data)[case]
    if is_deep:
        original = taught(settings | {"base": SIX_LAYERS}, rows_of(data, case, "train"), folder / "original", 6)
    else:
        original = faulty(case, data, classifiers)
    rows = rows_of(data, case, "audit")
    texts, labels = rows["text"][:N_TEXTS].tolist(), rows["label"][:N_TEXTS]
    found = found_in(original, texts, folder / "findings.json")
    finding = found[[bool(re.search(settings["cue"], own, re.IGNORECASE)) for own in found["name"]]][:1]

    def scored(make: Callable[..., hc.Classifier], **options: object) -> dict:
        own = make(**options)
        scores = {"usual": accuracy(own, rows[N_TEXTS:]), "reversed": accuracy(own, rows_of(data, case, "reversed"))}
        if report := getattr(own, "report", None):
            scores |= {"verdict": report.verdict, "finding": report.findings["verdict"][0]}
        return scores

    repair = partial(hc.repair, original, texts, ignore=finding, bf16=True)
    makers = {"repair": repair, "trial": partial(trial, original, texts, finding)}
    if case in ("length", "subject-weekday") and not is_deep:
        makers["with_labels"] = partial(repair, labels=labels, use_labels=True)
    if case == "subject-weekday":
        makers |= {f"trial_without_{key}": partial(makers["trial"], **{key: False}) for key in ("shift", "double")}
    results = {
        "finding": finding["name"].iloc[0],
        "original": kept(folder / "original.json", lambda: scored(lambda: original)),
    }
    for key, make in makers.items():
        results[key] = means([kept(folder / f"{key}-{seed}.json", partial(scored, make, seed=seed)) for seed in SEEDS])
    return results


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record("repairs", {name: compared(name, *map(Path, sys.argv[1:3])) for name in sys.argv[3:] or NAMES})
