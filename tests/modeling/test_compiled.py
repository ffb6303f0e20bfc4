"""An edit acts on a model under `torch.compile` as on the plain one."""

import pytest
import tiny
import torch
from test_threads import DOUBLED, TEXTS, concepts, elsewhere, outputs, serve
from torch._dynamo.testing import CompileCounterWithBackend

import hf_concepts as hc


def wrapped(network, **options):
    return torch.compile(network, **options)


def in_place(network, **options):
    network.compile(**options)
    return network


def its_forward(network, **options):
    network.forward = torch.compile(network.forward, **options)
    return network


def its_blocks(network, **options):
    for index, block in enumerate(blocks := network.model.layers):
        blocks[index] = torch.compile(block, **options)
    return network


@pytest.fixture(autouse=True)
def _nothing_compiled():
    yield
    torch.compiler.reset()


class Block(torch.nn.Module):
    def forward(self, hidden, *_, **__):
        return hidden.cumsum(1)


def small():
    """One block with next to nothing in it, since compiling takes time by the operation."""
    network = tiny.model("llama", num_hidden_layers=1, use_cache=False)
    network.model.layers[0], network.model.rotary_emb, network.model.norm = Block(), Block(), torch.nn.Identity()
    return network


@pytest.mark.parametrize("compiled", [wrapped, in_place, its_forward, its_blocks])
def test_compiled_before_attaching(compiled):
    network, counter = small(), CompileCounterWithBackend("eager")
    plain, edited = outputs(network, DOUBLED)
    expected = hc.Classifier(network, tiny.tokenizer(True)).activations(TEXTS)
    fast = compiled(network, backend=counter, fullgraph=True)
    torch.testing.assert_close(serve(fast), plain)
    counts = []
    for target in (fast, network):
        with concepts().attach(target, DOUBLED) as trace:
            torch.testing.assert_close(serve(fast), edited)
            torch.testing.assert_close(elsewhere(serve, fast), plain)
        assert trace.concepts.shape == (6, 4)
        counts.append(counter.frame_count)
    torch.testing.assert_close(serve(fast), plain)
    assert hc.Classifier(fast, tiny.tokenizer(True)).activations(TEXTS).hidden.equal(expected.hidden)
    assert counts[1] == counter.frame_count  # our own passes compile nothing
    assert counts[0] == counts[1] or torch.__version__ < "2.13"  # older releases may compile again for another edit


def test_compiled_after_attaching():
    network = small()
    plain, edited = outputs(network, DOUBLED)
    handle = concepts().attach(network, DOUBLED)
    fast = torch.compile(network, backend="aot_eager")
    torch.testing.assert_close(serve(fast), edited)
    handle.remove()
    torch.testing.assert_close(serve(fast), plain)
