"""The Space's page: ConceptSim of a pasted table."""

import html
import io
from pathlib import Path

import evaluate
import gradio as gr
import pandas as pd

MAX_TEXTS, MAX_CHARACTERS = 2000, 1_000_000
EXAMPLE = """text,food,travel,praise
The soup was superb.,0.9,0,0.8
Our pasta arrived cold.,0.8,0,0
A lovely dinner with good wine.,0.7,0,0.9
The flight left three hours late.,0,0.9,0
They lost my luggage at the airport.,0,0.8,0
A smooth landing and a kind crew.,0,0.7,0.7
"""

metric = evaluate.load(str(Path(__file__).with_name("conceptsim.py")), keep_in_memory=True)


def score(table: str) -> dict:
    try:
        if len(table) > MAX_CHARACTERS:
            raise ValueError(f"This page takes up to {MAX_CHARACTERS:,} characters. Run the metric yourself for more.")
        frame = pd.read_csv(io.StringIO(table), dtype=str, keep_default_na=False, index_col=False)
        if len(frame) > MAX_TEXTS:
            raise ValueError(f"This page takes up to {MAX_TEXTS:,} texts. Run the metric yourself for more.")
        return metric.compute(activations=frame.iloc[:, 1:], texts=frame.iloc[:, 0])
    except (TypeError, ValueError) as error:
        raise gr.Error(html.escape(str(error))) from error


demo = gr.Interface(
    score,
    [
        gr.Textbox(EXAMPLE, lines=10, label="CSV: a header, the texts in the first column, then one for each concept"),
    ],
    gr.JSON(label="Result"),
    title="ConceptSim",
    description=" ".join(metric.description.split()),
    api_name="score",
    flagging_mode="never",
    analytics_enabled=False,
)

if __name__ == "__main__":
    demo.launch()
