"""Add a concept method in one file, and compare it with the built-in ones.

python examples/new_method.py [CLASSIFIER [TEXTS]]
"""

import sys
from importlib.resources import files

import torch
import torch.nn.functional as F
from torch import nn

import hf_concepts as hc
from hf_concepts.modeling.config import setting
from hf_concepts.modeling.training import train


class L1AutoencoderConfig(hc.ConceptConfig):
    model_type = "l1_autoencoder"  # the method's name, in hc.fit and in checkpoints

    sparsity: float = setting(0.3)  # each field is an option of hc.fit, checked for its type and range
    steps: int = setting(500, low=1)


@hc.register
class L1Autoencoder(hc.ConceptModel):
    """z = relu(encoder · (h − mean) / scale + bias)        ĥ = scale · z · decoder + mean"""

    config_class = L1AutoencoderConfig

    def __init__(self, config):
        super().__init__(config)
        # Shapes follow from the config alone. The values come from reset, or from a checkpoint.
        self.encoder = nn.Parameter(torch.empty(config.n_concepts, config.hidden_size))
        self.decoder = nn.Parameter(torch.empty(config.n_concepts, config.hidden_size))
        self.bias = nn.Parameter(torch.empty(config.n_concepts))
        self.register_buffer("mean", torch.empty(config.hidden_size))
        self.register_buffer("scale", torch.empty(()))
        self.post_init()

    def reset(self, generator):
        self.encoder.copy_(F.normalize(torch.randn(self.encoder.shape, generator=generator)))
        self.decoder.copy_(self.encoder)
        self.bias.zero_()
        self.mean.zero_()
        self.scale.fill_(1)

    def preactivations(self, hidden):
        return F.linear((self.as_input(hidden) - self.mean) / self.scale, self.encoder, self.bias)

    def encode(self, hidden):
        return self.preactivations(hidden).relu()

    def decode(self, concepts, norm=None):
        return self.scale * self.as_input(concepts, self.config.n_concepts) @ self.decoder + self.mean

    def learn(self, data, tail, generator):
        self.mean.copy_(data.hidden.mean(0))
        self.scale.copy_(data.hidden.var(0).sum().sqrt())
        train(self, data.hidden, data.logits, generator, steps=self.config.steps, batch_size=256, learning_rate=3e-3)

    def losses(self, batch):
        concepts = self.encode(batch.hidden)
        error = (self.decode(concepts) - batch.hidden) / self.scale
        return {"reconstruction": error.square().sum(1).mean(), "l1": self.config.sparsity * concepts.sum(1).mean()}

    def project_weights(self):
        self.decoder.copy_(F.normalize(self.decoder))  # or longer rows would buy a smaller L1 term


if __name__ == "__main__":
    name = sys.argv[1] if len(sys.argv) > 1 else "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    texts = hc.load_texts(sys.argv[2] if len(sys.argv) > 2 else str(files("hf_concepts") / "data" / "reviews.csv"))
    print(hc.compare(name, texts, methods=["l1_autoencoder", "classifsae", "kmeans"]))
