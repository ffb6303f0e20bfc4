"""The concept methods, one a file. Importing this package registers them."""

from .spans import defined
from .states import classifsae, conceptshap, hiconcept, ica, kmeans, topk_sae

__all__ = ["classifsae", "conceptshap", "defined", "hiconcept", "ica", "kmeans", "topk_sae"]
