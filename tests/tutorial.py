"""Runs the tutorial in a kernel of this Python, in an empty folder.

python tests/tutorial.py           # on tiny stand-ins for its models
python tests/tutorial.py --real    # on the real ones, and store the outputs in the notebook
"""

import sys
import tempfile
from pathlib import Path

import nbclient
import nbformat

import hf_concepts

NOTEBOOK = Path(__file__).resolve().parent.parent / "docs" / "tutorial.ipynb"
_SAME_PACKAGE = f"import hf_concepts; assert hf_concepts.__file__ == {hf_concepts.__file__!r}, hf_concepts.__file__"
_STAND_INS = f"""
import sys
sys.path.append({str(Path(__file__).resolve().parent)!r})
import tutorial
tutorial.stand_in(globals())
"""


def stand_in(notebook):
    """In place of the tutorial's model, a tiny one that has learnt its comments' insults, and a bias."""
    import sentence_transformers
    import tiny
    import tokenizers
    import torch
    import transformers

    def load(_name):
        texts, rude = zip(*notebook["comments"].items(), strict=True)
        core = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token="<unk>"))
        core.normalizer, core.pre_tokenizer = tokenizers.normalizers.Lowercase(), tokenizers.pre_tokenizers.Whitespace()
        core.train_from_iterator(texts, tokenizers.trainers.WordLevelTrainer(special_tokens=tiny.SPECIAL))
        core.post_processor = tiny.tokenizer().backend_tokenizer.post_processor
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, **tiny.tokenizer().special_tokens_map)
        network = tiny.model(vocab_size=len(tokenizer), id2label={0: "fine", 1: "toxic"}, initializer_range=0.05)
        batch = tokenizer(list(texts[:300]), padding=True, return_tensors="pt")
        labels = torch.tensor([int(rude[row] or "gay" in texts[row]) for row in range(300)])
        optimizer = torch.optim.Adam(network.parameters(), 3e-3)
        for _ in range(60):
            optimizer.zero_grad()
            network(**batch, labels=labels).loss.backward()
            optimizer.step()
        return hf_concepts.Classifier(network, tokenizer)

    hf_concepts.Classifier.from_pretrained = load
    sentence_transformers.SentenceTransformer = lambda *_, **__: tiny.bag_of_words


def run(real=False):
    """The notebook with fresh outputs, less what went to stderr."""
    notebook = nbformat.read(NOTEBOOK, 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(_SAME_PACKAGE + ("" if real else _STAND_INS)))
    with tempfile.TemporaryDirectory() as folder:
        nbclient.execute(notebook, cwd=folder, record_timing=False, coalesce_streams=True)
    del notebook.cells[0]
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        # A failure to display a result is an output, and raises nothing.
        assert not [output for output in cell.outputs if output.output_type == "error"], cell.outputs
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for numbered in (cell, *(output for output in cell.outputs if "execution_count" in output)):
            numbered.execution_count = count
    return notebook


if __name__ == "__main__":
    executed = run(real="--real" in sys.argv)
    if "--real" in sys.argv:
        nbformat.write(executed, NOTEBOOK)
    print(f"The tutorial ran on {hf_concepts.__file__}")
