"""The CPU time of a "fast" fit on 20,000 made-up states, by their width.

python benchmarks/width.py
"""

from functools import partial

import torch
from timing import record, seconds

import hf_concepts as hc

generator, found = torch.Generator().manual_seed(0), {}
for width in (4096, 2048):
    hidden = torch.randn(20_000, width, generator=generator) * torch.arange(1.0, width + 1) ** -0.5
    data = hc.Activations(hidden, hidden @ torch.randn(width, 4, generator=generator))
    found[width] = round(seconds(partial(hc.fit, data)), 1)
    record("width", found)
