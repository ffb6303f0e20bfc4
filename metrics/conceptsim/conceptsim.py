"""ConceptSim: how alike the texts of each concept are."""

import evaluate

try:  # indented, or evaluate would tell users to install a PyPI package that is not this one
    from hf_concepts.scoring import metric, similarity
except ModuleNotFoundError as error:
    raise ImportError(
        f"ConceptSim needs the hf_concepts package ({error}). Its Space holds a copy: "
        "pip install git+https://huggingface.co/spaces/your-name/conceptsim"
    ) from error

CITATION = r"""
@misc{lebail_classifsae,
  title  = {Unveiling Decision-Making in {LLMs} for Text Classification: Extraction of influential and
            interpretable concepts with Sparse Autoencoders},
  author = {Le Bail, Mathis and Dentan, J{\'e}r{\'e}mie and Buscaldi, Davide and Vanier, Sonia}
}
"""

DESCRIPTION = """
The mean cosine between the sentence embeddings of two texts that belong to the same concept. A text
belongs to a concept if its activation lies above the natural break of that concept's column.
"""

INPUTS = """
Args:
    activations: Numbers [n, concepts], from any method: an array, a tensor, a DataFrame or lists.
    texts: The n texts.
    embeddings: Their embeddings [n, e]. With these, the texts and the encoder are not needed.
    encoder: A sentence-transformers name, all-MiniLM-L6-v2 by default; or a model, or a function of texts.
Returns:
    conceptsim: The mean over the pairs of every concept; None if no concept has two members.
    std_conceptsim: Its distance from the mean cosine of all pairs, in their standard deviations.
    per_concept: The mean for each column; None under two members.
    n_active: The members of each column; 0 for a constant one.
    thresholds: The break of each column; None for a constant one.
"""


class Conceptsim(metric.SimilarityMetric):
    def _info(self) -> evaluate.MetricInfo:
        return self.describe(description=DESCRIPTION, citation=CITATION, inputs_description=INPUTS)

    def _compute(self, p: int | None = None, **inputs: object) -> dict[str, object]:
        """`p` is SentenceSim's. `evaluate.combine` gives every option to every metric."""
        return similarity.concept_sim(*self.rows(**inputs))
