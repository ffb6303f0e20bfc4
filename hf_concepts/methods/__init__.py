"""The concept methods, one a file. Importing this package registers them."""

from . import classifsae, conceptshap, hiconcept, ica, kmeans, topk_sae

__all__ = ["classifsae", "conceptshap", "hiconcept", "ica", "kmeans", "topk_sae"]
