"""Progress bars, on stderr."""

from typing import Any

from huggingface_hub.utils import tqdm


def progress(description: str, total: int, unit: str) -> Any:
    """A bar that appears once the work has taken a second, and that `disable_progress_bars` turns off."""
    return tqdm(desc=description, total=total, unit=unit, leave=False, delay=1, mininterval=0.5)
