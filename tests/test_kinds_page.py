"""Runs docs/kinds.md, with tiny models in place of those that it names."""

import re
from pathlib import Path

import kinds
import pytest
import tiny
import transformers

import hf_concepts as hc


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_kinds_snippet_gives_a_classifier_that_reads(classifier_folder, tmp_path, monkeypatch):
    tiny.model(num_labels=1, problem_type="regression").save_pretrained(tmp_path / "ms-marco-MiniLM-L6-v2")
    tiny.tokenizer().save_pretrained(tmp_path / "ms-marco-MiniLM-L6-v2")
    kinds.encoder(classifier_folder).save_pretrained(str(tmp_path / "encoder"), create_model_card=False)
    pipe = kinds.zero_shot_pipeline()
    monkeypatch.setattr(transformers, "pipeline", lambda *_: pipe)
    monkeypatch.setattr("hf_concepts.classifier.embeddings.DEFAULT_ENCODER", "encoder")
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parent.parent / "docs" / "kinds.md").read_text(encoding="utf-8")
    page = page.replace("sentence-transformers/all-MiniLM-L6-v2", "encoder").replace("cross-encoder/", "")
    page = page.replace("distilbert/distilbert-base-uncased", "encoder")
    names = {"hc": hc, "texts": kinds.PHRASES[:200], "labels": kinds.MOODS[:200]}
    blocks = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    for block in blocks:
        exec(block, names)
        assert len(names.pop("classifier").activations(kinds.TEXTS[:3])) == 3
    assert len(blocks) == 6
