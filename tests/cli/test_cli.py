import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import tiny
from datasets import Dataset
from files.test_saves import left_by_a_kill
from typer.main import get_command

import hf_concepts as hc
from hf_concepts.cli import app
from hf_concepts.cli.fit import DEMO_TEXT
from hf_concepts.text.display import inert


def test_fit_then_score(run, classifier_folder, reviews, tmp_path):
    out = tmp_path / "out"
    fit = ["fit", classifier_folder, reviews, "--out", out, "--encoder", "none", "--n-concepts", 6, "--set", "steps=60"]
    status, table, messages = run(*fit, "--layer", -2)
    model = hc.AutoConceptModel.from_pretrained(out)
    assert status == 0
    assert (model.config.steps, model.config.source["layer"]) == (60, 1)
    assert all(concept.name in table for concept in model.concepts)
    assert "Findings:" in table and "Random control" not in table
    assert f"app {out} {reviews}" in messages
    assert "Warning: Only 200 texts" in messages and "Warning" not in table
    assert (out / "report.html").read_text().lower().startswith("<!doctype html>")

    before = (out / "model.safetensors").read_bytes()
    status, _, messages = run(*fit)
    assert status == 1 and "--overwrite" in messages
    assert (out / "model.safetensors").read_bytes() == before
    assert len(json.loads(run(*fit, "--overwrite", "--json")[1])["concepts"]) == 6

    scores = json.loads(run("score", out, reviews, "--encoder", "none", "--json")[1])
    assert scores["n_texts"] == 250 and scores["summary"]["recovery_accuracy"] > 0.9
    table = run("score", out, reviews, "--encoder", "none")[1]
    assert table.index("Random spans") < table.index("Random control")
    assert "Random control" in run(*fit, "--overwrite", "--preset", "paper")[1]


def test_the_demo_shows_concepts_an_explanation_the_findings_and_what_next(
    run, classifier_folder, tmp_path, monkeypatch
):
    texts, labels = tiny.long_reviews(250)
    monkeypatch.setattr("hf_concepts.cli.fit.DEMO_MODEL", str(classifier_folder))
    monkeypatch.setattr(hc, "load_texts", lambda _: Dataset.from_dict({"text": texts, "label": labels}))
    monkeypatch.setattr(hc, "discover", partial(hc.discover, n_concepts=4, encoder=False))
    status, out, messages = run("demo", "--out", tmp_path / "demo")
    unmarked = re.sub(r"[][()]", "", out)
    places = [unmarked.index(words) for words in ("that the classifier decides by", DEMO_TEXT, "Findings:")]
    assert status == 0 and places == sorted(places) and "Random control" not in out
    assert str(tmp_path / "demo" / "report.html") in messages
    assert messages.split()[-4:-1] == ["hf-concepts", "app", str(tmp_path / "demo")]
    assert Path(messages.split()[-1]).read_text(encoding="utf-8").startswith("text,label")


def test_a_checkpoint_and_its_report_are_replaced_together(run, classifier_folder, reviews, tmp_path, monkeypatch):
    def write_report(self, path, **_):
        if self.model.config.n_concepts == 6:
            raise KeyboardInterrupt
        path.write_text(str(self.model.config.n_concepts))
        return path

    def fit(n_concepts, folder):
        options = ["--method", "kmeans", "--encoder", "none", "--n-concepts", n_concepts, "--overwrite"]
        return run("fit", classifier_folder, reviews, "--out", folder, *options)

    def held(folder):
        report = int((folder / "report.html").read_text()) if (folder / "report.html").exists() else None
        return json.loads((folder / "config.json").read_text())["n_concepts"], report

    monkeypatch.setattr(hc.Explainer, "report", write_report)
    out = tmp_path / "out"
    fit(4, out)
    assert fit(6, out)[0] and held(out) == (4, 4)
    found = set(map(held, left_by_a_kill(monkeypatch, partial(fit, 5), out)))
    assert {(4, 4), (5, 5)} <= found <= {(4, 4), (4, None), (5, None), (5, 5)}


def test_fit_refuses_a_foreign_folder_before_it_reads_anything(run, tmp_path):
    (tmp_path / "config.json").write_text('{"learning_rate": 0.1}')
    status, _, messages = run("fit", "no/model", "none.csv", "--out", tmp_path, "--overwrite")
    assert status == 1 and "config.json" in messages


def test_tune(run, reviews, tmp_path):
    tiny.model("llama", causal=True).save_pretrained(tmp_path / "base")
    tiny.tokenizer(decoder=True).save_pretrained(tmp_path / "base")
    options = ["--out", tmp_path / "tuned", "--template", r"{text}\nAnswer\n", "--set", "max_steps=2", "--json"]
    status, output, _ = run("tune", tmp_path / "base", reviews, *options)
    assert status == 0 and json.loads(output)["n_texts"] == 25
    assert hc.Classifier.from_pretrained(tmp_path / "tuned").settings["template"] == "{text}\nAnswer\n"


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--layer", "9"], "no layer 9"),
        (["--set", "step=3"], "Did you mean 'steps'"),
        (["--set", "steps"], "NAME=VALUE"),
        (["--text-column", "body"], "body"),
        (["--device", "gpu"], "not available"),
    ],
)
def test_a_mistake_is_one_short_message(run, classifier_folder, reviews, tmp_path, extra, message):
    status, output, messages = run("fit", classifier_folder, reviews, "--out", tmp_path / "out", *extra)
    assert (status, output) == (1, "")
    assert message in messages.splitlines()[-1] and "Traceback" not in messages
    assert not (tmp_path / "out").exists()


def test_terminal_codes_are_shown_and_not_obeyed():
    assert inert("a\x1b[2J\rb") == r"a\x1b[2J\rb"


def test_help_imports_no_heavy_library():
    code = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); from hf_concepts.cli import main; main()"
    output = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True, check=True).stdout
    assert "demo" in output
    assert not {"torch", "transformers", "pandas", "numpy", "datasets"} & set(output.split())


def test_every_public_name_resolves():
    assert all(getattr(hc, name).__name__ == name for name in hc.__all__ if not name.isupper())
    assert all(getattr(hc, name) for name in hc.__all__ if name.isupper())


def test_the_sample_is_varied():
    from importlib.resources import files

    data = hc.load_texts(str(files("hf_concepts") / "data" / "reviews.csv"))
    assert len(set(data["text"])) == len(data) == 1500
    assert set(data["label"]) == {"negative", "positive"}


def test_the_task_and_the_precision_reach_the_classifier(run, classifier_folder, reviews, tmp_path):
    options = ["--words", "soup=soup", "--label-column", "", "--task", "multi_label", "--precision", "int8"]
    assert run("define", classifier_folder, reviews, "--out", tmp_path / "out", *options)[0] == 0
    config = hc.AutoConceptModel.from_pretrained(tmp_path / "out").config
    assert (
        config.task == "multi_label"
        and "precision" not in hc.Explainer.from_pretrained(tmp_path / "out").classifier.source
    )
    assert config.source["precision"] == "int8"


def test_every_command_that_loads_a_classifier_can_load_every_kind():
    flags = {name: {flag for p in own.params for flag in p.opts} for name, own in get_command(app).commands.items()}
    loading = {name for name, own in flags.items() if "--dtype" in own} - {"tune"}
    assert len(loading) == 14 and all({"--allow-pickle", "--trust-remote-code"} <= flags[name] for name in loading)


def test_tune_trains_an_encoder_by_default(run, classifier_folder, reviews, tmp_path):
    status, out, _ = run(
        "tune", classifier_folder, reviews, "--out", tmp_path / "new", "--set", "max_steps=1", "--json"
    )
    assert status == 0 and json.loads(out)["n_texts"] and (tmp_path / "new" / "model.safetensors").exists()


def test_each_answer_of_a_preference_keeps_its_row(run, explainer, tmp_path):
    explainer.save_pretrained(tmp_path / "concepts")
    (tmp_path / "a.csv").write_text("prompt,chosen,rejected\nsoup,great,slow\nseat,,rude\nplot,lovely,awful\n")
    found = json.loads(run("explain", tmp_path / "concepts", "--data", tmp_path / "a.csv", "--json")[1])
    assert [(each["row"], each["text"][1]) for each in found] == [
        (0, "great"),
        (0, "slow"),
        (2, "lovely"),
        (2, "awful"),
    ]
