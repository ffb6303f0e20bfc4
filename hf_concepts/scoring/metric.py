"""What the two `evaluate` metrics share: taking batches, checking them, and embedding the texts."""

import abc
import copy
from collections.abc import Callable
from functools import wraps
from typing import Any

import datasets
import evaluate
import numpy as np
import pyarrow as pa

from ..data.arrays import Array, as_array
from ..network import private
from ..text.pairs import joined
from ..text.texts import as_texts
from .similarity import embed

_ROWS = datasets.LargeList(datasets.Value("float64"))
_STORED = datasets.Features({"activations": _ROWS, "texts": datasets.Value("large_string"), "embeddings": _ROWS})
_SECOND_INPUT = {"default": "texts", "embeddings": "embeddings"}


class SimilarityMetric(evaluate.Metric, abc.ABC):
    """A metric of concept activations and either their texts or the texts' embeddings.

    It declares activations and texts as its inputs, or with the config name "embeddings", activations and
    embeddings. Either way it takes all three.
    """

    def __init__(self, *args: Any, encoder: Any = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.encoder = encoder

    @abc.abstractmethod
    def _info(self) -> evaluate.MetricInfo:
        """Call `describe`."""

    def describe(self, **texts: str) -> evaluate.MetricInfo:
        if self.config_name not in _SECOND_INPUT:
            raise ValueError(
                f"Unknown config {self.config_name!r}. Leave it out or use 'embeddings'; name an encoder by encoder=."
            )
        features = datasets.Features({name: _STORED[name] for name in ("activations", _SECOND_INPUT[self.config_name])})
        info = evaluate.MetricInfo(features=features, license="Apache-2.0", **texts)
        info.format = "arrow"  # rows are read back without a copy; the constructor allows no format for lists
        return info

    def add_batch(self, *, activations: Any, texts: Any = None, embeddings: Any = None) -> None:
        """Add rows: activations `[n, concepts]`, and n texts or embeddings `[n, e]`."""
        columns = {"activations": _as_column(activations, "activations")}
        if texts is not None:
            columns["texts"] = pa.array([joined(text) for text in as_texts(texts)], pa.large_string())
        if embeddings is not None:
            columns["embeddings"] = _as_column(embeddings, "embeddings")
        size = len(columns["activations"])
        for name, column in columns.items():
            if len(column) != size:
                raise ValueError(f"There are {len(column)} {name} for {size} rows of activations. Give one for each.")
        table = pa.table({name: columns.get(name, pa.nulls(size, _STORED.type[name].type)) for name in _STORED})
        # evaluate's own add_batch makes a Python object of every number, which takes far longer than the metric.
        if self.writer is None:
            self.selected_feature_format = _STORED
            private.open_writer(self)
        self.writer.write_table(table)

    def add(self, *, activations: Any, texts: Any = None, embeddings: Any = None) -> None:
        """Add one row."""
        self.add_batch(
            activations=as_array(activations)[None],
            texts=None if texts is None else [texts],
            embeddings=None if embeddings is None else as_array(embeddings)[None],
        )

    def compute(self, *, activations: Any = None, texts: Any = None, embeddings: Any = None, **options: Any) -> Any:
        """Score these rows and those added before. Without activations, `embeddings` are those of all rows."""
        if activations is not None:
            self.add_batch(activations=activations, texts=texts, embeddings=embeddings)
            embeddings = None
        elif texts is not None or self.writer is None:
            raise ValueError("There are no activations. Pass activations= with the texts, or call add_batch first.")
        # `evaluate.combine` passes these two to every metric.
        options = {name: value for name, value in options.items() if name not in ("predictions", "references")}
        return super().compute(all_embeddings=embeddings, **options)

    def rows(self, all_embeddings: Any = None, encoder: Any = None, **inputs: Any) -> tuple[Array, Array]:
        """The activations and the embeddings of every row added, from the arguments of `_compute`."""
        if unknown := sorted(inputs.keys() - _STORED.keys()):
            raise TypeError(f"{self.name} has no option {unknown[0]!r}. See its `inputs_description`.")
        activations = _as_matrix(self.data["activations"], "activations")
        stored, texts = self.data["embeddings"], self.data["texts"]
        if all_embeddings is not None:
            return activations, _checked(all_embeddings, "embeddings")
        if not stored.null_count:
            return activations, _as_matrix(stored, "embeddings")
        if stored.null_count < len(stored) or texts.null_count:
            raise ValueError("Give embeddings with every batch, or else texts with every batch and no embeddings.")
        return activations, embed(texts.to_pylist(), self.encoder if encoder is None else encoder)


def _with_every_input(add: Callable[..., None]) -> Callable[..., None]:
    """`evaluate.combine` hands a metric the inputs that it declares, and has no way to declare an optional one."""

    @wraps(add)
    def add_to_each(combined: Any, *args: Any, **inputs: Any) -> None:
        others = copy.copy(combined)
        others.evaluation_modules = [m for m in combined.evaluation_modules if not isinstance(m, SimilarityMetric)]
        add(others, *args, **inputs)
        for metric in combined.evaluation_modules:
            if isinstance(metric, SimilarityMetric):
                getattr(metric, add.__name__)(**{name: inputs[name] for name in _STORED if name in inputs})

    return add_to_each


for _name in ("add", "add_batch"):
    setattr(evaluate.CombinedEvaluations, _name, _with_every_input(getattr(evaluate.CombinedEvaluations, _name)))


def _checked(values: Any, name: str) -> Array:
    try:
        matrix = as_array(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers, in rows of equal length: {error}") from error
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(f"{name} has the shape {list(matrix.shape)}. Give a matrix with a row for each text.")
    if not (finite := np.isfinite(matrix)).all():
        row, column = divmod(int(finite.argmin()), matrix.shape[1])
        label = f" ({values.columns[column]!r})" if hasattr(values, "columns") else ""
        found = "NaN" if np.isnan(matrix[row, column]) else "an infinite value"
        raise ValueError(f"{name} holds {found} in column {column}{label}, row {row}. Remove that row or column.")
    return matrix


def _as_column(values: Any, name: str) -> pa.Array:
    matrix = _checked(values, name)
    return pa.LargeListArray.from_arrays(np.arange(len(matrix) + 1) * matrix.shape[1], matrix.ravel())


def _as_matrix(column: pa.ChunkedArray, name: str) -> Array:
    rows = column.combine_chunks()
    if len(widths := rows.value_lengths().unique()) > 1:
        raise ValueError(f"The batches of {name} have the widths {widths.to_pylist()}. Give them all the same columns.")
    return np.asarray(rows.flatten()).reshape(len(rows), -1)
