"""Store a tiny checkpoint, with its outputs, of each method and preset that has none yet.

    python tests/checkpoints/make.py

Stored ones are never made again: that later releases still load them is their purpose.
"""

import sys
import warnings
from pathlib import Path

import torch
from safetensors.torch import save_file

import hf_concepts as hc
from hf_concepts.data.activations import Clauses
from hf_concepts.methods.spans import detectors
from hf_concepts.methods.spans.defined import DefinedConfig, DefinedModel
from hf_concepts.modeling.auto import METHODS
from hf_concepts.modeling.config import FORMAT_VERSION
from hf_concepts.modeling.merged import merged
from hf_concepts.modeling.pattern import PatternConfig, PatternModel
from hf_concepts.modeling.reading import Reading
from hf_concepts.naming.describing import describe_spans, describe_state
from hf_concepts.text.words import n_rough_pieces

HERE = Path(__file__).parent


def wanted():
    """The name of each built-in method's and preset's folder, after its format version."""
    return {
        f"{method}-{preset}": (method, preset)
        for method, model_class in METHODS.items()
        if model_class.__module__.startswith("hf_concepts.")
        for preset in model_class.config_class.presets
    } | {kind: (kind, None) for kind in ("pattern", "defined", "merged", "finder")}


def random_pattern(data):
    """A marker's concepts, which earlier releases fitted, with random weights."""
    model = PatternModel(PatternConfig(hidden_size=8, n_concepts=4, pattern="pizza"))
    generator = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        weight.normal_(generator=generator)
    model.set_concepts(describe_state(model, data))
    return model


def as_clauses(data):
    """Each text as its one clause."""
    spans, sizes = torch.tensor([[0, len(text)] for text in data.texts]), torch.full((len(data),), 3.0)
    pieces = torch.tensor([float(n_rough_pieces(text)) for text in data.texts])
    return Clauses(torch.arange(len(data)), spans, data.texts, sizes, data.hidden, data.hidden, data.logits, pieces)


def in_a_pass(model, ids, states):
    """The spans that a model finds among these tokens, and their activations."""
    spans = model.span_finder(ids.tolist(), states)
    return {"spans": spans.spans, "reasons": model.encode_clauses(spans)}


def defined(data, code):
    model = DefinedModel(DefinedConfig(hidden_size=8, n_concepts=4, words=[["pizza"], [], [], []]))
    detectors.learn(model, data, (code > 0).float(), {})
    model.set_concepts(describe_spans(Reading(model, data)))
    return model


def store(folder, method, preset):
    import tiny

    data, head, code = tiny.planted(300, n_concepts=4, width=8)
    data.clauses = as_clauses(data)
    if method == "finder":
        classifier = hc.Classifier(tiny.model(hidden_size=8), tiny.tokenizer())
        model = hc.discover(classifier, tiny.mixed_reviews()[0], n_concepts=4, encoder=False, steps=200).model
        model.config.source = None
    elif method == "pattern":
        model = random_pattern(data)
    elif method == "defined":
        model = defined(data, code)
    elif method == "merged":
        model = merged(hc.fit(data, n_concepts=5, preset="reasons", device="cpu", steps=200), [0, 1])
    else:
        options = METHODS[method].config_class.options()
        short = {name: value for name, value in {"steps": 200, "epochs": 5}.items() if name in options}
        model = hc.fit(data, method, head, n_concepts=4, preset=preset, device="cpu", **short)
    new, _, _ = tiny.planted(400, n_concepts=4, width=8)
    model.config.scores = model.config.scores or hc.score(model, new, head, encoder=False).to_dict()
    hidden = new.hidden[:8].clone()
    concepts = model.encode(hidden)
    if not concepts.any():
        raise ValueError(f"No concept of {folder.name} is active, so its outputs would test nothing.")
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    outputs = {"hidden": hidden, "concepts": concepts, "rebuilt": model.decode(concepts, hidden.norm(dim=1))}
    outputs["clauses"] = model.encode_clauses(as_clauses(new.select(range(8))))
    if method == "finder":
        ids = classifier.tokenizer(["pizza was great, gate was rude."], return_tensors="pt")["input_ids"]
        states = torch.randn(1, ids.shape[1], 16, generator=torch.Generator().manual_seed(0)) / 3
        outputs |= {"ids": ids, "states": states} | in_a_pass(model, ids, states)
    save_file({name: tensor.contiguous() for name, tensor in outputs.items()}, folder / "outputs.safetensors")


if __name__ == "__main__":
    sys.path.insert(0, str(HERE.parent))
    warnings.simplefilter("ignore")  # fits this small are poor, and say so
    for name, (method, preset) in wanted().items():
        if not any(HERE.glob(f"v*-{name}")):
            store(HERE / f"v{FORMAT_VERSION}-{name}", method, preset)
            print(name)
