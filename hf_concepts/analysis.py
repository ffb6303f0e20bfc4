"""The import paths `analysis.metric` and `analysis.similarity`, which published metric Spaces use."""

import sys

from .scoring import metric, similarity

__all__ = ["metric", "similarity"]

sys.modules.update({f"{__name__}.metric": metric, f"{__name__}.similarity": similarity})
