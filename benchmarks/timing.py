"""What the speed benchmarks share: CPU time on one thread, and their results files."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

torch.set_num_threads(1)


def seconds(run: Callable[[], Any]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def record(name: str, results: dict[str, Any]) -> None:
    text = json.dumps(results, indent=2)
    (Path(__file__).parent / "results" / f"{name}.json").write_text(text + "\n")
    print(text)
