"""Nothing that we do to a model shows in another thread, and an attachment acts only where it belongs."""

import asyncio
import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import accelerate
import pytest
import tiny
import torch

import hf_concepts as hc
from hf_concepts.classifier.gradients import faded_states
from hf_concepts.classifier.tokens import words_of
from hf_concepts.network.site import is_edited

TEXTS = tiny.reviews(6, seed=3)[0]
BATCH = tiny.tokenizer()(TEXTS, padding=True, return_tensors="pt")
DOUBLED = dict.fromkeys(range(4), 2.0)


def concepts(seed=0):
    return hc.ClassifSAE(hc.ClassifSAEConfig(hidden_size=32, n_concepts=4, k=4, seed=seed))


def serve(network, rows=slice(None)):
    with torch.no_grad():
        return network(**{name: values[rows] for name, values in BATCH.items()}).logits


def elsewhere(call, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call, *args).result()


def outputs(network, scale):
    """The logits without and with an edit."""
    with concepts().attach(network, scale):
        edited = serve(network)
    plain = serve(network)
    assert not edited.allclose(plain, atol=1e-3)
    return plain, edited


def use(classifier):
    """Every kind of pass that we make."""
    found = classifier.at(1).activations(TEXTS[:2])
    classifier.at(1).tail(TEXTS[:2])(found.hidden)
    words = words_of(classifier.runner, TEXTS[0])
    faded_states(classifier.runner, classifier.site, words, torch.zeros(1, len(words.spans)))
    return found


def in_each_pass(network, look):
    """What `look` finds from another thread in the middle of each pass of this one."""
    found, here = [], threading.get_ident()

    def pause(*_):
        if threading.get_ident() == here:
            found.append(elsewhere(look))

    network.base_model.register_forward_pre_hook(pause)
    return found


@pytest.mark.parametrize(("family", "causal"), [("bert", False), ("bart", False), ("llama", True)])
def test_our_passes_change_no_other_threads_predictions(family, causal):
    network = tiny.model(family, causal, num_labels=2)
    right = serve(network, slice(1))
    served = in_each_pass(network, lambda: serve(network, slice(1)).equal(right))
    use(hc.Classifier(network, tiny.tokenizer(causal), classes=tiny.CLASSES))
    assert len(served) > 10 and all(served)


def test_a_model_in_training_keeps_its_mode_and_pad_id_throughout():
    network = tiny.model("gpt2", pad_token_id=None).train()
    states = in_each_pass(network, lambda: (all(m.training for m in network.modules()), network.config.pad_token_id))
    found = use(hc.Classifier(network, tiny.tokenizer(True)))
    assert set(states) == {(True, None)}
    assert found.logits.equal(use(hc.Classifier(network.eval(), tiny.tokenizer(True))).logits)


def test_a_forward_that_someone_wrapped():
    network = tiny.model()
    expected, right, inner = use(hc.Classifier(network, tiny.tokenizer())), serve(network), network.forward
    network.forward = lambda **inputs: inner(**inputs)
    served = in_each_pass(network, lambda: serve(network).equal(right))
    assert use(hc.Classifier(network, tiny.tokenizer())).hidden.equal(expected.hidden)
    assert served and all(served) and tiny.hooks_on(network) == 0
    with pytest.raises(hc.UnsupportedModelError, match=r"Call model\.eval"):
        hc.Classifier(network.train(), tiny.tokenizer())


def test_an_offloaded_model_skips_its_blocks_and_takes_an_edit():
    network, calls = tiny.model("llama", causal=True), []
    expected = hc.Classifier(network, tiny.tokenizer(True), classes=tiny.CLASSES).activations(TEXTS)
    _, edited = outputs(network, DOUBLED)
    accelerate.cpu_offload(network)
    tail = hc.Classifier(network, tiny.tokenizer(True), classes=tiny.CLASSES).tail(TEXTS[:1])
    network.model.layers[0].mlp.register_forward_hook(lambda *_: calls.append(1))
    torch.testing.assert_close(tail(expected.hidden[:1]), expected.logits[:1])
    assert len(calls) == 1  # for the context, and not for the edit
    assert outputs(network, DOUBLED)[1].equal(edited)


def test_threads_do_not_share_the_tokenizers_truncation():
    runner, long = hc.Classifier(tiny.model(), tiny.tokenizer(), max_length=5).runner, ["soup " * 9]
    assert len(runner.tokenize(long)[0][0]["input_ids"]) == len(words_of(runner, long[0]).of_token) == 5
    assert runner.tokenizer.backend_tokenizer.truncation is None


def test_a_block_belongs_to_its_thread_and_a_standing_edit_to_all():
    network = tiny.model()
    plain, edited = outputs(network, DOUBLED)
    with concepts().attach(network, DOUBLED) as trace:
        assert elsewhere(serve, network).equal(plain)
        assert trace.concepts is None
        assert is_edited(network) and not elsewhere(is_edited, network)
        assert "thread or task" in repr(trace)
    handle = concepts().attach(network, DOUBLED)
    assert elsewhere(serve, network).equal(edited) and elsewhere(is_edited, network)
    assert "every thread" in repr(handle)


def test_a_thread_waits_to_see_whether_a_block_claims_an_edit(monkeypatch):
    monkeypatch.setattr("hf_concepts.modeling.attachment._SETTLES_IN", 60)
    network, started = tiny.model(), threading.Event()
    plain, handle = serve(network), concepts().attach(network, DOUBLED)
    network.register_forward_pre_hook(lambda *_: started.set())
    with ThreadPoolExecutor(1) as pool:
        served = pool.submit(serve, network)
        started.wait()
        with pytest.raises(TimeoutError):
            served.result(0.05)
        with handle:
            assert served.result().equal(plain)


def test_an_edit_that_arrives_in_the_middle_of_a_pass_waits_for_the_next():
    network = tiny.model("llama")
    plain, edited = outputs(network, DOUBLED)

    def arrive(*_):
        once.remove()
        elsewhere(concepts().attach, network, DOUBLED)

    once = network.model.layers[0].register_forward_hook(arrive)
    assert serve(network).equal(plain)
    assert serve(network).equal(edited)


def test_a_block_belongs_to_its_task():
    network = tiny.model()
    plain, edited = outputs(network, DOUBLED)

    async def main():
        entered, served = asyncio.Event(), asyncio.Event()

        async def editing():
            with concepts().attach(network, DOUBLED) as trace:
                entered.set()
                await served.wait()
                assert trace.concepts is None
                return await asyncio.to_thread(serve, network), trace.concepts

        async def serving():
            await entered.wait()
            logits = serve(network)
            served.set()
            return logits

        return await asyncio.gather(editing(), serving())

    (inside, trace), outside = asyncio.run(main())
    assert inside.equal(edited) and outside.equal(plain) and trace.shape == (6, 4)


def test_threads_do_not_share_a_trace():
    network = tiny.model()
    handle = concepts().attach(network)
    serve(network, slice(2))
    assert len(elsewhere(lambda: (serve(network, slice(3)), handle.concepts))[1]) == 3
    assert len(handle.concepts) == 2


def test_two_loads_of_one_checkpoint_edit_once(tmp_path):
    network = tiny.model()
    plain, edited = outputs(network, DOUBLED)
    concepts().save_pretrained(tmp_path)
    for _ in range(3):
        handle = hc.AutoConceptModel.from_pretrained(tmp_path).attach(network, DOUBLED)
        assert serve(network).equal(edited)
    with concepts().attach(network, DOUBLED), concepts().attach(network, DOUBLED):
        assert serve(network).equal(edited)
    with concepts(seed=1).attach(network, DOUBLED):  # other concepts add their own edit
        assert not serve(network).equal(edited)
    handle.remove()
    assert serve(network).equal(plain) and tiny.hooks_on(network) == 0


def test_a_standing_edit_outlasts_readers_and_blocks():
    network, model = tiny.model(), concepts()
    (_, edited), (_, halved) = outputs(network, DOUBLED), outputs(network, dict.fromkeys(range(4), 0.5))
    model.attach(network, DOUBLED)
    model.attach(network).remove()
    with model.attach(network):
        assert serve(network).equal(edited)
    with model.attach(network, dict.fromkeys(range(4), 0.5)):
        assert serve(network).equal(halved) and elsewhere(serve, network).equal(edited)
    assert serve(network).equal(edited)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda network: pickle.loads(pickle.dumps(network))])
@pytest.mark.parametrize("causal", [False, True])
def test_a_copy_keeps_no_edit(duplicate, causal, tmp_path):
    network = tiny.model("llama", causal)
    plain, names = serve(network), [set(vars(module)) for module in network.modules()]
    handle = concepts().attach(network, DOUBLED)
    other = duplicate(network)
    assert serve(other).equal(plain) and not serve(network).equal(plain)
    assert not is_edited(other) and tiny.hooks_on(other) == 0
    cached = hc.Classifier(other, tiny.tokenizer(True), classes=tiny.CLASSES).activations(TEXTS, cache_dir=tmp_path)
    handle.remove()
    assert cached.logits.equal(hc.Classifier(network, tiny.tokenizer(True), classes=tiny.CLASSES).read(TEXTS).logits)
    for each in (network, other):
        assert [set(vars(module)) for module in each.modules()] == names


def test_a_data_parallel_replica_calls_its_own_forward():
    network = tiny.model()
    with concepts().attach(network, DOUBLED):
        replica = network.bert._replicate_for_data_parallel()
        assert replica.forward.__self__ is replica and is_edited(replica)
