"""Runs every block fenced as `python` in the manual. Those fenced as `py` need large models or a network."""

import re
import runpy
from pathlib import Path

import pytest
import tiny

import hf_concepts as hc
from hf_concepts.scoring import similarity

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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
    rewritten = runpy.run_module("reproduction")["rewritten"]
    page = (ROOT / "docs" / "reproduction.md").read_text(encoding="utf-8")
    emptied = re.sub(r"^\| ICA .*\n", "", page, flags=re.MULTILINE)
    assert emptied != page and rewritten(emptied) == page
