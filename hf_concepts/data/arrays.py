"""NumPy arrays, from whatever holds numbers."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]


def as_array(values: Any) -> Array:
    return np.asarray(values.detach().cpu().double() if isinstance(values, torch.Tensor) else values, np.float64)
