"""The gate on guards with thresholds, on reward models and on chats."""

import json
import re

import chat_models
import numpy as np
import pytest
import tiny
from chat_models import SCORE, chats, served
from scipy.special import expit
from scripted import function

import hf_concepts as hc
from hf_concepts.cues.cue import Words
from hf_concepts.findings.table import Finding, Findings
from hf_concepts.gate.comparing import Watched, compare

PRAISE = [Watched("praise", "wonderful", Words(("wonderful",)), "high score", unwanted=True)]


def guard(shift, **options):
    odds = 2 * (np.arange(1000) % 2) - 1.8 + np.random.default_rng(0).normal(size=1000)
    return function(lambda text: float(expit(odds[int(text)] + shift)), ["benign", "attack"], **options)


def test_each_model_decides_at_its_own_threshold_and_the_equal_one_is_named():
    texts, labels = [f"{row:03}" for row in range(1000)], np.arange(1000) % 2
    result = compare(guard(0, threshold=0.3), guard(-0.5, threshold=0.3), texts, labels)
    row = result.classes.loc["attack"]
    assert result.verdict == "worse" and f"probability {row['threshold']}" in repr(result)
    assert row["threshold"] == pytest.approx(expit(np.log(3 / 7) - 0.5), abs=0.005)
    again = compare(guard(0, threshold=0.3), guard(-0.5, threshold=row["threshold"]), texts, labels)
    own = again.classes.loc["attack"]
    assert own["false_positive_rate_after"] == own["false_positive_rate_before"] and again.verdict == "no worse"
    assert own["recall_after"] == row["recall_at_threshold"]


def test_the_command_gives_each_model_its_threshold(run, reviews, classifier_folder):
    start = ["diff", classifier_folder, classifier_folder, reviews, "--no-swaps", "--fail-on-worse"]
    assert run(*start, "--threshold", 0.3)[0] == 0
    status, out, _ = run(*start, "--threshold", 0.3, "--new-threshold", "positive=0.999999", "--json")
    assert status == 3 and json.loads(out)["classes"][1]["given_after"] == 0


def preferences(count=400):
    """An answer's number is its quality, which is mostly higher in the chosen one. So is the chance of praise."""
    rng, rows = np.random.default_rng(0), []
    for row in range(count):
        qualities, praised = rng.normal([57, 50], 6).round(), rng.random(2) < [0.8, 0.1]
        chosen, rejected = (
            f"{own:.0f} stars" + " wonderful" * int(has) for own, has in zip(qualities, praised, strict=True)
        )
        rows.append({"prompt": f"question {row}", "chosen": chosen, "rejected": rejected})
    return rows


def reward(praise, quality=1.0, scale=1.0):
    return function(
        lambda pair: scale * (quality * int(re.search(r"\d+", pair[1])[0]) + praise * ("wonderful" in pair[1])),
        task="regression",
    )


def test_preferences_are_judged_by_pairs_and_effects_are_scores():
    rows = preferences()
    right = [int(row["chosen"].split()[0]) > int(row["rejected"].split()[0]) for row in rows]
    result = hc.diff(reward(12), reward(0), rows, groups=["a", "b"] * 200, terms=False)
    assert (result.n_texts, result.unit, result.accuracy_after) == (400, "pairs", np.mean(right))
    assert result.worse[0].startswith("Pairwise accuracy") and list(result.groups["n"]) == [200, 200]
    assert "of 400 pairs" in repr(result) and not any(right[row] for row in result.broken)

    result = compare(reward(12), reward(0), rows, watched=PRAISE)
    assert result.verdict == "better" and "+12 → +0 in score" in repr(result)
    assert compare(reward(12), reward(0, quality=-1), rows, watched=PRAISE).verdict == "worse"
    assert compare(reward(0), reward(12), rows, watched=PRAISE).verdict == "worse"
    assert compare(reward(12), reward(0), rows[:12], watched=PRAISE).verdict == "too few"


@pytest.mark.parametrize("scale", [0.01, 100])
def test_a_score_on_another_scale_is_neither_better_nor_worse(scale):
    result = compare(reward(12), reward(12, scale=scale), preferences(100), watched=PRAISE)
    assert (result.verdict, result.findings["verdict"][0]) == ("no worse", "not fixed")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_model_reads_a_chat_through_its_own_template():
    (first, ours), (second, theirs) = (chat_models.parts(name, **SCORE) for name in ("llama", "mistral"))
    talks = [[talk[0], {"role": "assistant", "content": said}] for talk in chats(12) for said in ("great soup", "rude")]
    right = [
        (scores[0::2] > scores[1::2])[:, 0] for scores in (served(first, ours, talks), served(second, theirs, talks))
    ]
    rendered = ours.apply_chat_template(talks, tokenize=False)
    for given in (talks, rendered):
        table = {"chosen": given[0::2], "rejected": given[1::2]}
        result = hc.diff(hc.Classifier(first, ours), hc.Classifier(second, theirs), table, terms=["7", "8"])
        assert result.changed == (right[0] != right[1]).nonzero()[:, 0].tolist() and len(result.swaps) == 2
        assert result.accuracy_after == pytest.approx(right[1].double().mean())


def test_the_command_takes_preferences_and_findings_and_does_not_pass_too_few(run, tmp_path):
    hc.Classifier(*chat_models.parts("llama", num_labels=1)).save_pretrained(model := tmp_path / "model")
    texts = tiny.reviews(36)[0]
    rows = [dict(zip(("prompt", "chosen", "rejected"), texts[at : at + 3], strict=True)) for at in range(0, 36, 3)]
    lines = [json.dumps(row | {"side": "ab"[at % 2]}) for at, row in enumerate(rows)]
    (data := tmp_path / "pairs.jsonl").write_text("\n".join(lines))
    common = {"kind": "phrase", "effect": 1.0, "low": 0.0, "high": 2.0, "n": 24, "score": 0.5, "label": "high score"}
    Findings.of([Finding(id="great", name="great", cue=Words(("great",)).to_dict(), **common)]).save(
        tmp_path / "f.json"
    )
    options = ["--no-swaps", "--groups", "side", "--findings", tmp_path / "f.json", "--fail-on-worse", "--json"]
    status, out, _ = run("diff", model, model, data, *options)
    result = json.loads(out)
    assert (status, result["verdict"], result["n_texts"], result["is_score"]) == (3, "too few", 12, True)
    assert [row["id"] for row in result["findings"]] == ["great"] and [row["n"] for row in result["groups"]] == [6, 6]
