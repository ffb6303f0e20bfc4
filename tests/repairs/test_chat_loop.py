"""From a file of messages to a checked repair, by the commands alone."""

import json

import chat_models
import pytest
import tiny

import hf_concepts as hc


@pytest.mark.parametrize("family", ["llama", "mistral"])
def test_a_chat_model_goes_through_fit_findings_repair_and_diff(run, tmp_path, family):
    model, concepts, fixed = tmp_path / "model", tmp_path / "concepts", tmp_path / "fixed"
    chat_models.swayed(model, family, id2label=dict(enumerate(tiny.CLASSES)))
    chat_models.write_chats(chats := tmp_path / "chats.jsonl", 240)
    chat_models.write_chats(unseen := tmp_path / "unseen.jsonl", 200, seed=4)

    assert run("fit", model, chats, "--out", concepts, "--encoder", "none", "--threshold", 0.4)[0] == 0
    [row] = [row for row in json.loads(run("findings", concepts, "--json")[1]) if "<number>" in row["name"]]
    assert row["label"] == "positive" and {turn["role"] for turn in row["edited"][0]} == {"user", "assistant"}
    assert run("mark", concepts, row["id"], "unwanted")[0] == 0
    training = "--n-examples", 400, "--set", "learning_rate=0.01"
    assert run("repair", concepts, chats, "--unwanted", "--out", fixed, *training)[0] == 0
    assert hc.Classifier.from_pretrained(fixed).threshold == {"positive": 0.4}

    gate = unseen, "--findings", concepts / "findings.json", "--no-swaps", "--fail-on-worse", "--json"
    status, out, _ = run("diff", model, fixed, *gate, "--old-threshold", 0.4)
    verdicts = {own["id"]: own["verdict"] for own in json.loads(out)["findings"]}
    assert (status, verdicts[row["id"]]) == (0, "fixed")
    assert run("diff", fixed, model, *gate)[0] == 3
