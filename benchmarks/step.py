"""One training step of `preset="paper"`, in units of its encoder's product, 500 × 768 × 1,536.

    python benchmarks/step.py

The states are random. The units and the steps alternate, and the median ratio is kept.
"""

import statistics

import torch
from timing import record, seconds

import hf_concepts as hc
from hf_concepts.modeling.training import train

STEPS, ROUNDS = 20, 7
generator = torch.Generator().manual_seed(0)
hidden, logits = torch.randn(5000, 768, generator=generator), torch.randn(5000, 4, generator=generator)


def cost(n_dead: int) -> float:
    model = hc.ClassifSAE(hc.ClassifSAEConfig(preset="paper", n_outputs=4, dead_after=10**6))
    model.encoder_bias[1536 - n_dead :] = -10  # these never fire
    model.idle_steps = (model.encoder_bias < 0) * 1e7

    def steps() -> None:
        train(model, hidden, logits, generator, steps=STEPS, batch_size=500, learning_rate=5e-5, clip=1.0)

    def products() -> None:
        for _ in range(STEPS):
            hidden[:500] @ model.encoder.T

    return statistics.median(seconds(steps) / seconds(products) for _ in range(ROUNDS))


record("step", {f"{n_dead} dead latents": cost(n_dead) for n_dead in (0, 768)})
