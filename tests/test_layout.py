"""Import paths that users have been shown, and the private names of other libraries that we lean on."""

import functools
import inspect
import re
from importlib import import_module

import accelerate
import evaluate
import peft
import pyarrow as pa
import pytest
import tiny
import torch
from transformers.modeling_outputs import BaseModelOutput

import hf_concepts as hc
from hf_concepts.network import private


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("charts.concepts", "concept_map word_clouds"),
        ("report.figures", "reliance_svg"),
        ("modeling.config", "setting"),
        ("modeling.training", "train"),
        ("data.labels", "class_names match_labels"),
        ("scoring.metric", "SimilarityMetric"),
        ("scoring.similarity", "concept_sim sentence_sim"),
    ],
)
def test_shown_paths_still_import(module, names):
    found = import_module(f"hf_concepts.{module}")
    assert all(callable(getattr(found, name)) for name in names.split())


def test_help_points_at_no_internal_module():
    for name, member in inspect.getmembers(hc.Explainer, lambda member: not inspect.isbuiltin(member)):
        if not name.startswith("_"):
            assert member.__doc__ and not re.search(r"See `[a-z_]+\.\w+`", member.__doc__), name


def test_our_passes_leave_an_attached_edit_out(explainer):
    texts, classifier = tiny.reviews(200)[0], explainer.classifier
    plain = classifier.read(texts)
    with explainer.model.attach(classifier, dict.fromkeys(range(8), 0.0)):
        assert not classifier.activations(texts).logits.allclose(plain.logits, atol=1e-2)
        assert classifier.read(texts).logits.equal(plain.logits)
        assert classifier.tail()(plain.hidden).allclose(plain.logits, atol=1e-4)
        with pytest.warns(UserWarning):
            again = hc.discover(classifier, texts, n_concepts=4, encoder=False).held_out
    assert again.logits.allclose(classifier.read(again.texts).logits, atol=1e-4)


def test_a_source_is_checked():
    with pytest.raises(TypeError, match="source cannot be"):
        hc.ClassifSAEConfig(source={"fingerprint": 3})


def test_tensors_are_mapped_inside_model_outputs():
    output, extra = private.map_tensors(torch.neg, (BaseModelOutput(last_hidden_state=torch.ones(1)), None))
    assert (output.last_hidden_state.tolist(), extra) == ([-1], None)


def test_a_wrapping_tensor_names_its_parts():
    assert "_values" in private.inner_tensors(torch.nested.nested_tensor([torch.ones(1)], layout=torch.jagged))
    assert private.inner_tensors(torch.ones(1)) == []


def test_peft_keeps_its_switches_where_we_read_them():
    network = peft.get_peft_model(tiny.model(), peft.LoraConfig(target_modules=["query"]))
    layer = next(module for module in network.modules() if isinstance(module, peft.tuners.lora.LoraLayer))
    assert set(private.PEFT_SWITCHES) <= set(vars(layer))


def test_torch_and_accelerate_keep_a_modules_parts_where_we_read_them():
    module = accelerate.cpu_offload(torch.nn.Linear(1, 1))
    module.compile(backend="eager")
    names = {private.CHILDREN, private.COMPILED_CALL, private.DISPATCHED_FORWARD, *private.HOOKS, *private.TENSORS}
    assert names <= set(vars(module)) and hasattr(module, private.REPLICATE)
    with private.COMPILING, private.COMPILING:
        for plain in (module, words_in):
            assert private.uncompiled(torch.compile(plain, backend="eager")) is plain
    mine = functools.wraps(torch.compile(words_in, backend="eager"))(lambda text: [])
    assert private.uncompiled(mine) is mine


def words_in(text):
    return text.split()


def test_a_metric_opens_its_writer():
    metric = evaluate.load("conceptsim")
    metric.selected_feature_format = metric.features
    private.open_writer(metric)
    metric.writer.write_table(pa.table({"activations": [[1.0]], "texts": ["soup"]}))
    assert metric.writer.finalize()[0] == 1
