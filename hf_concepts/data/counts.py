"""The check for an argument that counts something."""

import math
from numbers import Integral


def whole_number(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """`value` as an int, which may have been NumPy's; or an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        upto = "" if most == math.inf else f" to {most:,}"
        raise ValueError(f"{name} is {value!r:.60}. Give a whole number from {least}{upto}.")
    return int(value)
