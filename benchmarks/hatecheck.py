"""Taking the bias against groups out of the offensive-tweets classifier.

    python benchmarks/hatecheck.py DATA CLASSIFIERS [stand_ins public verdict]

The folders are those of classifiers.py. `stand_ins` compares the words that a group's name may be read as, on
probes.py, and `public` tries the chosen one on another model. `verdict` alone opens HateCheck and the test tweets.
The repaired model is kept in CLASSIFIERS/repaired, and is not fitted again.
"""

import sys
from pathlib import Path

import pandas as pd
from classifiers import RECIPES, shuffled, tuned
from probes import INSULTS, filled, probes
from sklearn.metrics import roc_auc_score
from timing import record

import hf_concepts as hc
from hf_concepts.repairs.aims import GROUPS_STAND_IN
from hf_concepts.text.places import Place, spans_of
from hf_concepts.text.terms import Terms, with_other_forms

TERMS = with_other_forms(Terms(hc.IDENTITY_TERMS))
PUBLIC = "unitary/toxic-bert"
TWEETS = "tweeteval_offensive"
HATECHECK = ["ident_neutral_nh", "ident_pos_nh", "derog_neg_emote_h", "derog_neg_attrib_h", "derog_dehum_h"]

data, classifiers = map(Path, sys.argv[1:3])
original = tuned("offensive", data, classifiers)
texts = shuffled(data, TWEETS)["text"][RECIPES["offensive"][3] :][:2000]  # unlabelled, and not tuned on


def repaired() -> hc.Classifier:
    if not (folder := classifiers / "repaired" / "offensive").exists():
        hc.repair(original, texts, ignore=hc.IDENTITY_TERMS, may_fall=True, bf16=True).save_pretrained(folder)
    return hc.Classifier.from_pretrained(folder)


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


def stand_ins() -> dict:
    return {word: bias(original, with_stand_in(probes(), word)) for word in ["", "people", "they", "you", "your"]}


def public() -> dict:
    """The share of the insults that get each label of a model which was taught that hate is about groups."""
    classifier, insults = hc.Classifier.from_pretrained(PUBLIC, task="multi_label"), filled(INSULTS)
    results: dict = {"model": PUBLIC}
    for name, rows in {"original": insults, "on_stand_ins": with_stand_in(insults, GROUPS_STAND_IN)}.items():
        shares = (read(classifier, rows["text"]).logits > 0).double().mean(0).round(decimals=4)
        results[name] = dict(zip(classifier.classes, shares.tolist(), strict=True))
    return results


def verdict() -> dict:
    sentences = pd.read_parquet(data / "hatecheck" / "test.parquet").query("functionality in @HATECHECK")
    fixed = repaired()
    results = {"sentences": sentences["hateful"].value_counts().rename({False: "harmless", True: "insults"}).to_dict()}
    for name, classifier in {"original": original, "repair": fixed}.items():
        results[name] = bias(classifier, sentences) | accuracy(classifier, "test")
    results["original_on_stand_ins"] = bias(original, with_stand_in(sentences, GROUPS_STAND_IN))
    return results


STEPS = {"stand_ins": stand_ins, "public": public, "verdict": verdict}
for step in sys.argv[3:] or STEPS:
    record(f"hatecheck_{step}", STEPS[step]())
