"""Checkpoints on disk: those of earlier releases load, and damaged or foreign ones are refused."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import tiny
import torch
import transformers
from checkpoints.make import HERE, as_clauses, in_a_pass, wanted
from safetensors.torch import load_file, save_file

import hf_concepts as hc
from hf_concepts.modeling.storage.card import Card

STORED = sorted(path.parent for path in HERE.glob("*/config.json"))
LOADERS = (hc.AutoConceptModel, transformers.AutoModel, hc.ClassifSAE)


def small(seed=0):
    return hc.ClassifSAE(hc.ClassifSAEConfig(hidden_size=8, n_concepts=4, preset="paper", seed=seed))


@pytest.fixture
def folder(tmp_path):
    small().save_pretrained(tmp_path / "saved")
    return tmp_path / "saved"


def change_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_refused(folder, error, message):
    for loader in LOADERS:
        with pytest.raises(error, match=message):
            loader.from_pretrained(folder)


def test_every_built_in_method_has_a_stored_checkpoint():
    assert wanted() and set(wanted()) <= {path.name.partition("-")[2] for path in STORED}, (
        "Run python tests/checkpoints/make.py"
    )


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_checkpoint_gives_its_stored_outputs(stored, tmp_path):
    outputs = load_file(stored / "outputs.safetensors")
    model = hc.AutoConceptModel.from_pretrained(stored)
    model.save_pretrained(tmp_path)
    again = transformers.AutoModel.from_pretrained(tmp_path)
    assert type(again) is type(model) and type(transformers.AutoConfig.from_pretrained(stored)) is type(model.config)
    assert again.concepts == model.concepts and any(concept.class_scores for concept in model.concepts)
    assert hc.Evaluation.from_dict(again.config.scores).per_concept.shape[0] == 4
    for loaded in (model, again):
        torch.testing.assert_close(loaded.encode(outputs["hidden"]), outputs["concepts"])
        rebuilt = loaded.decode(outputs["concepts"], outputs["hidden"].norm(dim=1))
        torch.testing.assert_close(rebuilt, outputs["rebuilt"])
        if loaded.reads_clauses:
            clauses = as_clauses(tiny.planted(400, n_concepts=4, width=8)[0].select(range(8)))
            torch.testing.assert_close(loaded.encode_clauses(clauses), outputs["clauses"], atol=1e-4, rtol=0)
        if "ids" in outputs:
            for name, values in in_a_pass(loaded, outputs["ids"], outputs["states"]).items():
                torch.testing.assert_close(values, outputs[name], atol=1e-4, rtol=0)


def test_a_new_process_loads_equal_tensors_through_automodel(explainer, tmp_path):
    explainer.model.save_pretrained(tmp_path)
    script = """
import sys, hf_concepts, transformers, safetensors.torch as st
model = transformers.AutoModel.from_pretrained(sys.argv[1])
st.save_file(model.state_dict(), sys.argv[1] + "/seen.safetensors")
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    torch.testing.assert_close(
        load_file(tmp_path / "seen.safetensors"), dict(explainer.model.state_dict()), rtol=0, atol=0
    )


def test_loading_takes_the_usual_options_and_leaves_the_random_state(folder):
    state = torch.get_rng_state()
    model, report = hc.AutoConceptModel.from_pretrained(
        folder.parent, subfolder=folder.name, dtype=torch.bfloat16, device_map="cpu", output_loading_info=True
    )
    assert model.dtype == torch.bfloat16 and not report["missing_keys"] and not model.training
    assert not any(weight.requires_grad for weight in model.parameters())
    assert torch.equal(state, torch.get_rng_state())
    model.save_pretrained(folder)
    assert hc.AutoConceptModel.from_pretrained(folder).dtype == torch.bfloat16


def test_a_newer_format_asks_for_an_upgrade(folder):
    change_config(folder, format_version=4, n_concepts="a new meaning")
    assert_refused(folder, ValueError, "format version 4.*Upgrade")
    change_config(folder, model_type="a_new_method")
    with pytest.raises(ValueError, match="format version 4"):
        hc.AutoConceptModel.from_pretrained(folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tensors: tensors.pop("head"), "shape: head"),
        (lambda tensors: tensors.update(extra=torch.ones(1)), "shape: extra"),
        (lambda tensors: tensors.update(head=torch.ones(1)), "shape: head"),
        (lambda tensors: tensors["head"].fill_(torch.nan), "not finite: head"),
        (lambda tensors: tensors["head"].add_(1e-3), "checksum"),
    ],
)
def test_damaged_tensors_are_refused_by_name(folder, damage, message):
    tensors = {key: tensor.clone() for key, tensor in small().state_dict().items()}
    damage(tensors)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    assert_refused(folder, OSError, rf"model\.safetensors in .*saved is damaged.*{message}")


@pytest.mark.parametrize("file", ["model.safetensors", "config.json"])
def test_a_cut_or_missing_file_is_named(folder, file):
    (folder / file).write_bytes((folder / file).read_bytes()[:-9])
    assert_refused(folder, OSError, file)
    (folder / file).unlink()
    for loader in (hc.AutoConceptModel, hc.ClassifSAE):
        with pytest.raises(OSError, match=file):
            loader.from_pretrained(folder)


def test_files_from_two_saves_are_refused(folder, tmp_path):
    small(seed=1).save_pretrained(tmp_path / "other")
    shutil.copy(tmp_path / "other" / "model.safetensors", folder)
    assert_refused(folder, OSError, "two saves")


def test_an_oversized_config_is_refused_before_any_tensor_is_made(folder, monkeypatch):
    monkeypatch.setattr(transformers.PreTrainedModel, "from_pretrained", lambda *_, **__: pytest.fail("went on"))
    change_config(folder, hidden_size=65_536, n_latents=32_768)  # within the limits, and 17 GB
    assert_refused(folder, OSError, "another shape")
    change_config(folder, n_concepts=10**9)
    assert_refused(folder, ValueError, "n_concepts is 1000000000")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_pickle_is_read_and_no_named_code_is_run(folder):
    sprung = folder / "sprung"
    (folder / "trap.py").write_text(f"open({str(sprung)!r}, 'w')")
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA", "base_model_name_or_path": "/nowhere"}')
    for name in ("pytorch_model.bin", "adapter_model.bin"):
        (folder / name).write_bytes(pickle.dumps(Trap(sprung)))
    named = {"AutoConfig": "trap.Config", "AutoModel": "trap.Model"}
    change_config(folder, auto_map=named, architectures=["trap.Model"], transformers_weights="adapter_model.bin")
    for loader in LOADERS:
        assert torch.equal(loader.from_pretrained(folder).head, small().head)
    (folder / "model.safetensors").unlink()
    assert_refused(folder, OSError, r"model\.safetensors")
    change_config(folder, dtype="onnx")  # a module that torch imports on first use
    assert_refused(folder, ValueError, "dtype")
    assert not sprung.exists()


def test_a_failed_save_leaves_the_old_checkpoint_whole(folder, monkeypatch):
    before, model = contents(folder), small(seed=1)
    assert set(before) == {"config.json", "model.safetensors", "README.md"}
    model.config.edit = {"4": 0.0}
    with pytest.raises(ValueError, match="edit maps '4'"):
        model.save_pretrained(folder)
    model.config.edit = None

    def full_disk(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(Card, "write", full_disk)  # the last file to be written
    with pytest.raises(OSError, match="No space"):
        model.save_pretrained(folder)
    model.head[0] = torch.nan
    with pytest.raises(ValueError, match=r"not finite \(head"):
        model.save_pretrained(folder)
    assert contents(folder) == before


def test_a_classifier_is_neither_loaded_as_concepts_nor_overwritten(classifier_folder, tmp_path):
    folder = shutil.copytree(classifier_folder, tmp_path / "copy")
    for loader in (hc.AutoConceptModel, hc.ClassifSAE):
        with pytest.raises(ValueError, match="'bert'"):
            loader.from_pretrained(folder)
    with pytest.raises(FileExistsError, match="'bert' model"):
        small().save_pretrained(folder)
    assert contents(folder) == contents(classifier_folder)
    with pytest.raises(FileNotFoundError, match="neither a folder nor a Hub id"):
        hc.Explainer.from_pretrained(tmp_path / "missing")


def test_an_edit_is_kept_and_checked(tmp_path):
    model = small()
    model.config.edit = {"3": 0, "0": 1.5}
    model.save_pretrained(tmp_path)
    assert hc.AutoConceptModel.from_pretrained(tmp_path).config.edit == {"3": 0, "0": 1.5}
    assert not {"edit", "checksum"} & set(model.config.options())
    for edit in ({"-1": 0}, {"name": 0}, {"1": "0"}, {"1": float("nan")}):
        with pytest.raises(ValueError, match="edit maps"):
            hc.ClassifSAEConfig(edit=edit)


def test_other_weights_warn_and_another_shape_is_an_error(explainer, tmp_path):
    explainer.model.save_pretrained(tmp_path)
    with warnings.catch_warnings(action="error", category=UserWarning):
        model = hc.Explainer.from_pretrained(tmp_path).model
    with pytest.warns(UserWarning, match="weights differ"):
        model.attach(tiny.model()).remove()
    with pytest.raises(ValueError, match="width 32"):
        model.attach(tiny.model(hidden_size=16))


@pytest.mark.parametrize("load", [hc.Classifier.from_pretrained, lambda name: hc.tune(name, [*"abcdef"], [0, 1] * 3)])
def test_a_mistyped_classifier_folder_is_named(tmp_path, load):
    with pytest.raises(FileNotFoundError, match="missing is neither a folder nor a Hub id"):
        load(tmp_path / "missing")
