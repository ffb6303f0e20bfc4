"""The main job on the emulated device, held against the CPU. `test_devices.py` runs this in a process of its own."""

import copy
import runpy
import sys
import warnings
from pathlib import Path
from unittest import mock

import kinds
import pandas as pd
import pytest
import tiny
import torch
import transformers
from emulated_device import DEVICE
from sklearn.linear_model import LogisticRegression

import hf_concepts as hc
from hf_concepts.network.processes import default_device
from hf_concepts.scoring import similarity

TEXTS, LABELS = tiny.reviews(220)
transformers.PreTrainedModel.set_use_kernels = lambda *_, **__: None  # it knows only real devices


def the_device_is_strict():
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device=DEVICE) + torch.ones(2)
    with pytest.raises((RuntimeError, TypeError)):
        torch.ones(2, device=DEVICE).numpy()
    assert default_device().type == DEVICE.type


def reading_and_tails():
    for family, causal in [("bert", False), ("llama", True)]:
        network, found = tiny.model(family, causal), []
        for each in (network, copy.deepcopy(network).to(DEVICE)):
            classifier = hc.Classifier(each, tiny.tokenizer(causal), 1, classes=tiny.CLASSES)
            read = classifier.activations(TEXTS * 3)
            found.append((read.hidden, read.logits, classifier.tail(TEXTS[:2])(read.hidden[2:4])))
        assert classifier.runner.pad_up_to
        torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)


def the_main_job(folder):
    network, tokenizer = tiny.model(num_hidden_layers=1).to(DEVICE), tiny.tokenizer()
    explainer = hc.discover(hc.Classifier(network, tokenizer), TEXTS, LABELS, n_concepts=4, encoder=False, steps=20)
    explanation = explainer.explain(TEXTS[0], words=True)
    explainer.report(folder / "report.html")
    with explainer.model.attach(network, {0: 0.0}) as trace, torch.no_grad():
        logits = network(**tokenizer(TEXTS[:1], return_tensors="pt").to(DEVICE)).logits
    assert logits.device == DEVICE and trace.concepts.shape == (1, explainer.model.config.n_concepts)
    on_cpu = hc.Explainer(explainer.model, hc.Classifier(tiny.model(num_hidden_layers=1), tokenizer))
    assert on_cpu.explain(TEXTS[0]).contributions == pytest.approx(explanation.contributions, abs=1e-3)


def the_cache_of_a_module(folder):
    classifier = hc.Classifier(kinds.Own(tiny.model()).eval().to(DEVICE), tiny.tokenizer())
    cached = classifier.activations(TEXTS[:9], cache_dir=folder / "cache")
    torch.testing.assert_close(cached.logits, classifier.activations(TEXTS[:9]).logits)


def the_benchmark_for_a_gpu(folder):
    sys.path.append(str(benchmarks := Path(__file__).parent.parent / "benchmarks"))
    for name, network in {"encoder": tiny.model(num_hidden_layers=2), "decoder": tiny.model("llama", True)}.items():
        network.save_pretrained(folder / name)
        tiny.tokenizer(name == "decoder").save_pretrained(folder / name)
    pd.DataFrame({"text": TEXTS, "label": [tiny.CLASSES[label] for label in LABELS]}).to_csv(
        folder / "texts.csv", index=False
    )
    models = ["--encoder", folder / "encoder", "--decoder", folder / "decoder"]
    command = ["devices.py", folder / "texts.csv", *models, "--device", DEVICE, "--steps", 2]
    with mock.patch("sys.argv", list(map(str, command))), mock.patch("timing.record") as record:
        runpy.run_path(str(benchmarks / "devices.py"), run_name="__main__")
    found = record.call_args.args[1]
    assert found["decisions_kept"]["device_map"] == 1 and len(found["seconds"]) == 15


def other_kinds_and_a_device_of_choice(folder):
    import kinds

    body = kinds.encoder(folder / "encoder")
    head = LogisticRegression().fit(body.encode(TEXTS), LABELS)
    classifier = hc.Classifier.from_embeddings(body.to(DEVICE), head)
    assert classifier.device == DEVICE
    body.save_pretrained(str(folder / "judge"), create_model_card=False)
    hc.discover(classifier, TEXTS, n_concepts=4, encoder=False, steps=2).explain(TEXTS[0])
    type(body).encode = lambda _, texts: tiny.bag_of_words(texts)  # the emulation has no inference mode
    for device in (DEVICE, torch.device("cpu")):
        options = {"encoder": str(folder / "judge"), "device": device}
        with mock.patch.object(hc.ClassifSAE, "to", autospec=True, side_effect=hc.ClassifSAE.to) as moved:
            found = hc.discover(folder / "encoder", TEXTS, n_concepts=4, steps=2, **options)
        hits = similarity.load_encoder.cache_info().hits
        assert found.classifier.device == similarity.load_encoder(options["encoder"], device).device == device
        assert moved.call_args.args[1] == device and similarity.load_encoder.cache_info().hits == hits + 1


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"), torch.autograd.set_multithreading_enabled(False):
        the_device_is_strict()
        reading_and_tails()
        for job in (the_main_job, the_cache_of_a_module, the_benchmark_for_a_gpu, other_kinds_and_a_device_of_choice):
            job(Path(sys.argv[1]))
