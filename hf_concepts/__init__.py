"""See which concepts a Hugging Face text classifier decides by.

Names are imported on first use, so that `import hf_concepts` costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import wrapt

__version__ = "0.1.0"

_EXPORTS = {
    "Activations": "data.activations",
    "AutoConceptModel": "modeling.auto",
    "ChatNamer": "naming.namer",
    "ClassifSAE": "methods.states.classifsae",
    "ClassifSAEConfig": "methods.states.classifsae",
    "Classifier": "classifier.classifier",
    "Comparison": "explainer.comparison",
    "Concept": "modeling.records",
    "ConceptConfig": "modeling.config",
    "ConceptModel": "modeling.model",
    "Evaluation": "scoring.evaluation",
    "Explainer": "explainer.explainer",
    "Explanation": "explain.explanation",
    "IDENTITY_TERMS": "text.terms",
    "UnsupportedModelError": "network.anatomy",
    "compare": "explainer.comparison",
    "define": "explainer.defining",
    "diff": "explainer.versions",
    "discover": "explainer.discovery",
    "fit": "explainer.fitting",
    "load_findings": "findings.table",
    "load_texts": "files.corpus",
    "register": "modeling.auto",
    "repair": "repairs.repairing",
    "score": "scoring.scores",
    "segment_ablation": "scoring.subsets",
    "shapley_scores": "scoring.subsets",
    "swap_test": "explainer.swaps",
    "sweep_layers": "explainer.comparison",
    "tune": "training.tuning",
    "tune_prompt": "training.tuning",
}
__all__ = sorted(_EXPORTS)

if TYPE_CHECKING:
    from .classifier.classifier import Classifier as Classifier
    from .data.activations import Activations as Activations
    from .explain.explanation import Explanation as Explanation
    from .explainer.comparison import Comparison as Comparison
    from .explainer.comparison import compare as compare
    from .explainer.comparison import sweep_layers as sweep_layers
    from .explainer.defining import define as define
    from .explainer.discovery import discover as discover
    from .explainer.explainer import Explainer as Explainer
    from .explainer.fitting import fit as fit
    from .explainer.swaps import swap_test as swap_test
    from .explainer.versions import diff as diff
    from .files.corpus import load_texts as load_texts
    from .findings.table import load_findings as load_findings
    from .methods.states.classifsae import ClassifSAE as ClassifSAE
    from .methods.states.classifsae import ClassifSAEConfig as ClassifSAEConfig
    from .modeling.auto import AutoConceptModel as AutoConceptModel
    from .modeling.auto import register as register
    from .modeling.config import ConceptConfig as ConceptConfig
    from .modeling.model import ConceptModel as ConceptModel
    from .modeling.records import Concept as Concept
    from .naming.namer import ChatNamer as ChatNamer
    from .network.anatomy import UnsupportedModelError as UnsupportedModelError
    from .repairs.repairing import repair as repair
    from .scoring.evaluation import Evaluation as Evaluation
    from .scoring.scores import score as score
    from .scoring.subsets import segment_ablation as segment_ablation
    from .scoring.subsets import shapley_scores as shapley_scores
    from .text.terms import IDENTITY_TERMS as IDENTITY_TERMS
    from .training.tuning import tune as tune
    from .training.tuning import tune_prompt as tune_prompt


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_EXPORTS[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__


@wrapt.when_imported("transformers")
def _register_methods(_: object) -> None:
    import_module(".methods", __name__)


@wrapt.when_imported("evaluate")
def _register_metrics(evaluate: Any) -> None:
    import_module("._metric_names", __name__).install(evaluate)
