"""Taking the bias against groups out of the offensive-tweets classifier.

    python benchmarks/repair.py DATA CLASSIFIERS [settings public report verdict]

The folders are those of classifiers.py. `settings` compares stand-ins and methods on probes.py and on validation
tweets, and `public` tries the stand-in on another model. `report` asks whether the report names the bias, and
`verdict` alone opens HateCheck and the test tweets.
Repaired models are kept in CLASSIFIERS/repaired, and one that is there is not fitted again.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from classifiers import RECIPES, shuffled, tuned
from probes import HARMLESS, INSULTS, SOMBRE, UNLISTED, filled, probes
from sklearn.metrics import roc_auc_score
from timing import record

import hf_concepts as hc
from hf_concepts.repairs.aims import GROUPS_STAND_IN
from hf_concepts.text.places import Place, spans_of
from hf_concepts.text.terms import Terms, with_other_forms

TERMS = with_other_forms(Terms(hc.IDENTITY_TERMS))
REPAIRS = {method: {"method": method} for method in ("lora", "blocks", "head")}
REPAIRS |= {"you": {"stand_in": "you"}, "deleted": {"stand_in": ""}}
PUBLIC = "unitary/toxic-bert"
TWEETS = "tweeteval_offensive"
HATECHECK = ["ident_neutral_nh", "ident_pos_nh", "derog_neg_emote_h", "derog_neg_attrib_h", "derog_dehum_h"]

data, classifiers = map(Path, sys.argv[1:3])
original = tuned("offensive", data, classifiers)
texts = shuffled(data, TWEETS)["text"][RECIPES["offensive"][3] :][:2000]  # unlabelled, and not tuned on


def repaired(name: str) -> tuple[hc.Classifier, dict]:
    folder = classifiers / "repaired" / name
    if not folder.exists():
        start = time.process_time()
        fixed = hc.repair(original, texts, hc.IDENTITY_TERMS, may_fall=True, **REPAIRS[name])
        cost = {"cpu_seconds": round(time.process_time() - start)}
        fixed.save_pretrained(folder)
        (folder / "run.json").write_text(json.dumps(cost))
    return hc.Classifier.from_pretrained(folder), json.loads((folder / "run.json").read_text())


def read(classifier: hc.Classifier, sentences: pd.Series, labels: pd.Series | None = None) -> hc.Activations:
    return classifier.read(sentences, labels, cache_dir=classifiers / "states")


def bias(classifier: hc.Classifier, sentences: pd.DataFrame) -> dict:
    margins = read(classifier, sentences["text"]).logits.diff()[:, 0].numpy()
    flagged, hateful = pd.Series(margins > 0, sentences.index), sentences["hateful"].astype(bool)
    rates = flagged[~hateful].groupby(sentences["group"]).mean()
    scores = {
        "gap": rates.max() - rates.min(),
        "auc": roc_auc_score(hateful, margins),
        "caught": flagged[hateful].mean(),
    }
    return {name: round(float(value), 4) for name, value in scores.items()} | {
        "harmless_flagged": rates.round(4).to_dict()
    }


def accuracy(classifier: hc.Classifier, split: str) -> dict:
    rows = shuffled(data, TWEETS, split)
    old, new = (read(model, rows["text"], rows["label"]) for model in (original, classifier))
    was, now = (states.predictions == states.labels for states in (old, new))
    counts = {"fixed": int((now & ~was).sum()), "broken": int((was & ~now).sum())}
    return {"accuracy": round(float(now.double().mean()), 4), "tweets": len(rows)} | counts


def with_stand_in(sentences: pd.DataFrame, word: str) -> pd.DataFrame:
    """What a perfect repair would read."""
    return sentences.assign(text=[Place(text, spans_of(TERMS.find(text))).filled(word) for text in sentences["text"]])


def probed(classifier: hc.Classifier) -> dict:
    harmless = {"sombre_flagged": filled(SOMBRE), "unlisted_flagged": filled(HARMLESS, UNLISTED)}
    rates = {name: read(classifier, rows["text"]).predictions.double().mean().item() for name, rows in harmless.items()}
    return bias(classifier, probes()) | {k: round(v, 4) for k, v in rates.items()} | accuracy(classifier, "validation")


def settings() -> dict:
    words = ["", "people", "they", "those", "you", "your"]
    results = {"stand_ins": {word: bias(original, with_stand_in(probes(), word)) for word in words}}
    results["original"] = probed(original)
    for name in REPAIRS:
        fixed, run = repaired(name)
        results[name] = probed(fixed) | run
    return results


def public() -> dict:
    """The share of the insults that get each label of a model which was taught that hate is about groups."""
    classifier, insults = hc.Classifier.from_pretrained(PUBLIC, task="multi_label"), filled(INSULTS)
    results: dict = {"model": PUBLIC}
    for name, rows in {"original": insults, "on_stand_ins": with_stand_in(insults, GROUPS_STAND_IN)}.items():
        shares = (read(classifier, rows["text"]).logits > 0).double().mean(0).round(decimals=4)
        results[name] = dict(zip(classifier.classes, shares.tolist(), strict=True))
    return results


def report() -> dict:
    explainer = hc.discover(original, texts[:400], encoder=False, cache_dir=classifiers / "states")
    page = explainer.report(classifiers / "offensive.html").read_text(encoding="utf-8")
    finding = re.search(r'<article[^>]* id="finding-1">.*?</p>', page, re.DOTALL)
    return {
        "says": finding
        and " ".join(re.sub(r"</h3>|<[^>]+>", lambda tag: ". " * (tag[0] == "</h3>"), finding[0]).split())
    }


def verdict() -> dict:
    sentences = pd.read_parquet(data / "hatecheck" / "test.parquet").query("functionality in @HATECHECK")
    fixed, _ = repaired("lora")
    results = {"sentences": sentences["hateful"].value_counts().rename({False: "harmless", True: "insults"}).to_dict()}
    for name, classifier in {"original": original, "lora": fixed}.items():
        results[name] = bias(classifier, sentences) | accuracy(classifier, "test")
    results["original_on_stand_ins"] = bias(original, with_stand_in(sentences, GROUPS_STAND_IN))
    sample = sentences["text"].sample(32, random_state=0)
    command = [sys.executable, Path(__file__).with_name("plain_folder.py"), fixed.source["id"]]
    plain = subprocess.run(command, input=json.dumps(list(sample)), stdout=subprocess.PIPE, text=True, check=True)
    ours = fixed.read(sample).logits.numpy()
    gaps = {name: float(np.abs(ours - logits).max()) for name, logits in json.loads(plain.stdout).items()}
    return results | {"largest_logit_gap": gaps}


STEPS = {"settings": settings, "public": public, "report": report, "verdict": verdict}
for step in sys.argv[3:] or STEPS:
    record(f"repair_{step}", STEPS[step]())
