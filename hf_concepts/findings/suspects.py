"""Rows whose label is probably wrong."""

import numpy as np
import pandas as pd
import torch

from ..data.activations import Activations
from ..data.brief import SafeFrame
from ..data.task import is_labelled

SUSPECT = 0.05  # a label is suspect if the classifier gives it less probability


def suspect_labels(data: Activations) -> pd.DataFrame:
    """The labelled rows that the classifier disagrees with, by how little probability it gives their label."""
    if data.labels is None or not (labelled := is_labelled(data.labels)).any():
        raise ValueError("There are no labels to check. Pass labels with the texts.")
    rows = (labelled & ~data.task.matches(data.logits, data.labels)).nonzero()[:, 0]
    logits, labels = data.logits[rows].double(), data.labels[rows]
    if data.task.is_multi_label:  # a row is as suspect as its least likely label
        belief, columns = torch.where(labels == 1, logits, -logits).sigmoid().min(1)
        marks = zip(columns.tolist(), labels.gather(1, columns[:, None])[:, 0].tolist(), strict=True)
        pairs = [(f"not {data.classes[column]}", data.classes[column])[:: -1 if had else 1] for column, had in marks]
    else:
        belief = data.task.probabilities(logits).gather(1, labels[:, None])[:, 0]
        marks = zip(labels.tolist(), data.task.predict(logits).tolist(), strict=True)
        pairs = [(data.classes[given], data.classes[predicted]) for given, predicted in marks]
    frame = SafeFrame(pairs, columns=["label", "suggested"]).assign(probability=belief.numpy())
    frame.insert(0, "row", rows.numpy())
    frame["text"] = [None if data.texts is None else data.texts[row] for row in rows.tolist()]
    return frame.iloc[np.argsort(belief.numpy(), kind="stable")].reset_index(drop=True)
