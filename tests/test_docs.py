"""Runs every block fenced as `python` in the manual. Those fenced as `py` need large models or a network."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import chat_models
import nbformat
import pytest
import tiny
import tutorial

import hf_concepts as hc
from hf_concepts.scoring import similarity

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def guard_files(folder):
    chat_models.swayed(folder / "my-org" / "guard", id2label={0: "benign", 1: "attack"})
    for name, seed in (("chats", 0), ("test-chats", 4)):
        chat_models.write_chats(folder / f"{name}.jsonl", 220, seed, ["benign", "attack"])


def reward_files(folder):
    chat_models.swayed(folder / "my-org" / "reward-model", num_labels=1)
    for name, seed in (("preferences", 0), ("test-preferences", 4)):
        chat_models.write_preferences(folder / f"{name}.jsonl", 120, seed)


FILES = {"audit-a-guard.md": guard_files, "audit-a-reward-model.md": reward_files}  # that these pages name


def blocks(page, fence):
    return re.findall(rf"^```{fence}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_snippets_run(page, classifier, tmp_path, monkeypatch):
    # Tiny stand-ins take the place of the models that a snippet names.
    load = hc.Classifier.from_pretrained.__func__

    def stand_in(cls, name, *args, **options):
        return load(cls, classifier.source["id"] if str(name).startswith("distilbert/") else name, *args, **options)

    monkeypatch.setattr(hc.Classifier, "from_pretrained", classmethod(stand_in))
    monkeypatch.setattr("sentence_transformers.SentenceTransformer", lambda *_, **__: tiny.bag_of_words)
    monkeypatch.chdir(tmp_path)
    if page.name in FILES:
        FILES[page.name](tmp_path)
    texts, labels = tiny.reviews(300)
    names = {"hc": hc, "classifier": classifier, "texts": texts, "labels": labels}
    similarity.load_encoder.cache_clear()
    try:
        for block in blocks(page, "python"):
            exec(compile(block, page.name, "exec"), names)
    finally:
        similarity.load_encoder.cache_clear()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_and_other_snippets_parse(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
    for block in blocks(page, "py"):
        compile(block, page.name, "exec")


def test_the_reproduction_shows_the_committed_results(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    script = runpy.run_module("reproduction")
    for path in script["PAGES"]:
        page = path.read_text(encoding="utf-8")
        emptied = re.sub(r"^\| ICA .*\n", "", page, flags=re.MULTILINE)
        assert emptied != page and script["rewritten"](emptied) == page


def test_the_tutorial_runs_and_shows_each_kind_of_output_that_it_has_stored():
    def kinds(notebook):
        return [[sorted(output.get("data", ())) for output in cell.get("outputs", ())] for cell in notebook.cells]

    stored = kinds(nbformat.read(tutorial.NOTEBOOK, 4))
    assert kinds(tutorial.run()) == stored and sum(map(bool, stored)) >= 7


def test_the_site_builds_with_every_public_name(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, check=True)
    reference = (tmp_path / "api.html").read_text(encoding="utf-8")
    assert [name for name in hc.__all__ if f'id="hf_concepts.{name}"' not in reference] == []
    assert "Find the concepts that a classifier decides by" in reference
