"""What turns a backward pass into new weights."""

from typing import Any

import torch


class Updater:
    """Adam, between the model's two projections. `clip` bounds the gradient's global norm."""

    def __init__(self, model: Any, clip: float | None) -> None:
        self.model, self.clip, self.parameters = model, clip, list(model.parameters())
        self.optimizer = torch.optim.Adam(self.parameters, fused=True)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Use up the gradients."""
        self.model.project_gradients()
        if self.clip is not None:
            foreach = self.model.device.type != "mps"
            gradients = [p.grad for p in self.parameters if p.grad is not None]
            norm = torch.nn.utils.get_total_norm(gradients, foreach=foreach)
            if not norm.is_cpu or norm > self.clip:  # a look at it would make a GPU wait
                torch.nn.utils.clip_grads_with_norm_(self.parameters, self.clip, norm, foreach)
        self.adam(learning_rate)
        self.model.project_weights()

    def adam(self, learning_rate: float) -> None:
        """Move each parameter that has a `grad`, and forget that."""
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()

    def close(self) -> None:
        """Called when training ends, however it does."""
