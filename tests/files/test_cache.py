import errno
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import peft
import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.classifier import extraction
from hf_concepts.files import cache

TEXTS = tiny.reviews(50)[0]


@pytest.fixture(autouse=True)
def shards_read(monkeypatch):
    """Makes five shards of the texts, and lists the size of each shard that the model is run on."""
    monkeypatch.setattr(cache, "SHARD_ROWS", 10)
    sizes, read = [], extraction._read_shard
    monkeypatch.setattr(extraction, "_read_shard", lambda *args: (sizes.append(len(args[2])), read(*args))[1])
    return sizes


def test_a_second_run_maps_the_same_states(classifier, tmp_path, shards_read):
    first, second = (classifier.activations(TEXTS, cache_dir=tmp_path) for _ in range(2))
    assert len(shards_read) == 5
    assert first.hidden.equal(second.hidden) and first.logits.equal(second.logits)
    assert second.hidden.equal(classifier.activations(TEXTS).hidden)
    second.hidden.zero_()  # a private map: the file stays as it is
    assert classifier.activations(TEXTS, cache_dir=tmp_path).hidden.equal(first.hidden)


@pytest.mark.filterwarnings("ignore:.*truncated")
def test_the_key_covers_all_that_decides_the_states(tmp_path):
    network, tokenizer, count = tiny.model("llama", causal=True), tiny.tokenizer(True), 0

    def is_new(model=network, texts=TEXTS[:4], **options):
        nonlocal count
        hc.Classifier(model, tokenizer, classes=tiny.CLASSES, **options).activations(texts, cache_dir=tmp_path)
        count, before = len(list(tmp_path.iterdir())), count
        return count > before

    assert is_new() and not is_new(tiny.model("llama", causal=True))
    assert is_new(texts=TEXTS[3::-1]) and is_new(layer=0) and is_new(template="{text} : ") and is_new(max_length=16)
    network.model.layers[0].mlp.up_proj.weight.data[7, 3] += 1e-3
    assert is_new()
    assert is_new(network.to(torch.bfloat16))
    adapted = peft.get_peft_model(network, peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False))
    assert is_new(adapted)
    with adapted.disable_adapter():
        assert is_new(adapted)
    assert not is_new(adapted)


def test_damaged_shards_alone_are_rebuilt(classifier, tmp_path, shards_read):
    expected = classifier.activations(TEXTS, cache_dir=tmp_path).hidden.clone()
    [folder] = tmp_path.iterdir()
    states = bytearray((folder / "hidden.f32").read_bytes())
    states[0] ^= 1
    (folder / "hidden.f32").write_bytes(states[:-8])
    (folder / "shard-000000020.json").write_text("{")
    assert classifier.activations(TEXTS, cache_dir=tmp_path).hidden.equal(expected)
    assert len(shards_read) == 5 + 3


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_an_interrupted_run_resumes(classifier, tmp_path, shards_read, monkeypatch, fault):
    write = Path.write_text

    def failing(path, text):
        write(path, text[:9] if len(shards_read) == 3 else text)
        if len(shards_read) == 3:
            raise fault

    with monkeypatch.context() as patch, pytest.raises(type(fault)):
        patch.setattr(Path, "write_text", failing)
        classifier.activations(TEXTS, cache_dir=tmp_path)
    resumed = classifier.activations(TEXTS, cache_dir=tmp_path)
    assert len(shards_read) == 3 + 3
    assert resumed.hidden.equal(classifier.activations(TEXTS).hidden)


KILLED = """
import os, signal, sys, torch
from hf_concepts.files.cache import DiskStore
store = DiskStore(sys.argv[1], 20, 3, 1)
store.put(slice(0, 10), torch.ones(10, 3), torch.ones(10, 1), 2)
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
store.put(slice(10, 20), torch.ones(10, 3), torch.ones(10, 1), 0)
"""


def test_a_kill_in_mid_write_keeps_the_finished_shards(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == -signal.SIGKILL
    store = cache.DiskStore(tmp_path, 20, 3, 1)
    assert [store.has(rows) for rows in cache.shard_rows(20)] == [True, False]
    store.put(slice(10, 20), torch.zeros(10, 3), torch.zeros(10, 1), 1)
    hidden, _, n_truncated = store.read()
    assert (float(hidden.sum()), n_truncated) == (30, 3)


def test_two_runs_share_a_cache(classifier_folder, tmp_path):
    classifiers = [hc.Classifier.from_pretrained(classifier_folder) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda c: c.activations(TEXTS, cache_dir=tmp_path), classifiers)
    assert first.hidden.equal(second.hidden)
    # Whether a shard is padded, and so how it is rounded, depends on which shards its thread has read before.
    torch.testing.assert_close(first.hidden, classifiers[0].activations(TEXTS).hidden)


def test_edited_logits_are_not_cached(explainer, tmp_path):
    with explainer.model.attach(explainer.classifier, {0: 0.0}), pytest.raises(ValueError, match="edit is attached"):
        explainer.classifier.activations(TEXTS, cache_dir=tmp_path)
