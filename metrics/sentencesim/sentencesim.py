"""SentenceSim: whether texts that share more concepts are more alike."""

import evaluate

try:  # indented, or evaluate would tell users to install a PyPI package that is not this one
    from hf_concepts.scoring import metric, similarity
except ModuleNotFoundError as error:
    raise ImportError(
        f"SentenceSim needs the hf_concepts package ({error}). Its Space holds a copy: "
        "pip install git+https://huggingface.co/spaces/your-name/sentencesim"
    ) from error

CITATION = r"""
@misc{lebail_classifsae,
  title  = {Unveiling Decision-Making in {LLMs} for Text Classification: Extraction of influential and
            interpretable concepts with Sparse Autoencoders},
  author = {Le Bail, Mathis and Dentan, J{\'e}r{\'e}mie and Buscaldi, Davide and Vanier, Sonia}
}
"""

DESCRIPTION = """
The mean cosine between the sentence embeddings of texts that share exactly k of their p strongest
concepts, for each k from 0 to p. It rises with k where the concepts follow the meaning.
"""

INPUTS = """
Args:
    activations: Numbers [n, concepts], from any method: an array, a tensor, a DataFrame or lists.
    texts: The n texts.
    embeddings: Their embeddings [n, e]. With these, the texts and the encoder are not needed.
    encoder: A sentence-transformers name, all-MiniLM-L6-v2 by default; or a model, or a function of texts.
    p: The strongest concepts kept of each text, from 1 to 10; 5 by default.
Returns:
    sentencesim: A list indexed by k = 0..p; None where no pair shares exactly k.
"""


class Sentencesim(metric.SimilarityMetric):
    def _info(self) -> evaluate.MetricInfo:
        return self.describe(description=DESCRIPTION, citation=CITATION, inputs_description=INPUTS)

    def _compute(self, p: int = 5, **inputs: object) -> dict[str, object]:
        similarity.sentence_sim([[1.0]], [[1.0]], p)  # refuses a wrong p before the texts are embedded
        return {"sentencesim": similarity.sentence_sim(*self.rows(**inputs), p)}
