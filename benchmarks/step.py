"""One training step of `preset="paper"` beside two other TopK trainers, in units of the encoder's product.

    pip install eai-sparsify sae-lens      # for this benchmark alone
    python benchmarks/step.py

All train 1,536 latents with k = 10 on the same 500 random states of width 768. The contenders take turns,
each beside as many 500 × 768 × 1,536 products, and the median ratio is kept. The peers have no dead latents
and no label or rate loss, and are handed their batch.
"""

import statistics
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

import sae_lens
import sparsify
import torch
from sae_lens.config import SAETrainerConfig
from timing import record, seconds

import hf_concepts as hc
from hf_concepts.modeling.training import train

ROWS, WIDTH, LATENTS, K = 500, 768, 1536, 10
STEPS, ROUNDS = 40, 7
generator = torch.Generator().manual_seed(0)
hidden, logits = torch.randn(ROWS, WIDTH, generator=generator), torch.randn(ROWS, 4, generator=generator)

Steps = Callable[[], object]


def repeated(step: Steps) -> Steps:
    def steps() -> None:
        for _ in range(STEPS):
            step()

    return steps


def ours(n_dead: int) -> Steps:
    model = hc.ClassifSAE(hc.ClassifSAEConfig(preset="paper", n_outputs=4, dead_after=10**6))
    model.encoder_bias[LATENTS - n_dead :] = -10  # these never fire
    model.idle_steps = (model.encoder_bias < 0) * 1e7
    return partial(train, model, hidden, logits, generator, steps=STEPS, batch_size=ROWS, learning_rate=5e-5, clip=1.0)


def with_sparsify() -> Steps:
    """Its `Trainer` needs a language model in the loop, so these are the calls that it makes on the coder."""
    coder = sparsify.SparseCoder(WIDTH, sparsify.SparseCoderConfig(num_latents=LATENTS, k=K))
    optimizer = torch.optim.Adam(coder.parameters(), 5e-5, fused=True)  # as quick as ours

    def step() -> None:
        coder.set_decoder_norm_to_unit_norm()
        coder(hidden).fvu.backward()
        coder.remove_gradient_parallel_to_decoder_directions()
        optimizer.step()
        optimizer.zero_grad()

    return repeated(step)


def with_sae_lens(sparse: bool) -> Steps:
    config = sae_lens.TopKTrainingSAEConfig(d_in=WIDTH, d_sae=LATENTS, k=K, use_sparse_activations=sparse)
    schedule = SAETrainerConfig(ROWS * STEPS, ROWS, lr=5e-5, lr_end=5e-5, dead_feature_window=10**6)
    return repeated(partial(sae_lens.SAETrainer(schedule, sae_lens.TopKTrainingSAE(config), iter([])).step, hidden))


products = repeated(partial(torch.mm, hidden, torch.randn(LATENTS, WIDTH, generator=generator).T))
contenders = {
    "paper preset": ours(0),
    "paper preset, reviving half its latents": ours(LATENTS // 2),
    f"eai-sparsify {version('eai-sparsify')}": with_sparsify(),
    f"sae-lens {version('sae-lens')}": with_sae_lens(False),
    f"sae-lens {version('sae-lens')}, sparse activations": with_sae_lens(True),
}
for steps in contenders.values():
    steps()  # a first call allocates
rounds = [{name: seconds(steps) / seconds(products) for name, steps in contenders.items()} for _ in range(ROUNDS)]
costs = {name: round(statistics.median(ratios[name] for ratios in rounds), 2) for name in contenders}
record("step", {"product_ms": round(1000 * seconds(products) / STEPS, 1)} | costs)
