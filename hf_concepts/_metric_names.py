"""Make `evaluate.load("conceptsim")` and `evaluate.load("sentencesim")` find the scripts in this package.

evaluate has no registry: it looks for a bare name in the working folder and among its own Spaces.
"""

from functools import wraps
from pathlib import Path
from typing import Any

NAMES = ("conceptsim", "sentencesim")

_PACKAGE = Path(__file__).parent
# A wheel holds the checkout's metrics/ as _spaces/.
SPACES = _PACKAGE / "_spaces" if (_PACKAGE / "_spaces").is_dir() else _PACKAGE.parent / "metrics"


def install(evaluate: Any) -> None:
    find = evaluate.loading.evaluation_module_factory

    @wraps(find)
    def find_ours_too(path: str, *args: Any, **kwargs: Any) -> Any:
        return find(str(SPACES / path) if path in NAMES else path, *args, **kwargs)

    evaluate.loading.evaluation_module_factory = find_ours_too
