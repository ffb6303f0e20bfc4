"""Devices, and the sharing of work between the processes of `accelerate launch` or `torchrun`."""

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch

Device = str | int | torch.device
Dtype = str | torch.dtype
DeviceMap = str | Mapping[str, Device]  # as transformers takes it

Item = TypeVar("Item")
Result = TypeVar("Result")


def _launched() -> Any:
    """Accelerate's view of the processes, or None in a plain run, whose global state is left alone."""
    if int(os.environ.get("WORLD_SIZE", "1")) < 2:
        return None
    from accelerate import PartialState

    return PartialState(cpu=not torch.cuda.is_available())


def default_device() -> torch.device:
    """This process's GPU, else MPS, else the CPU."""
    if (state := _launched()) is not None:
        return torch.device(state.device)
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def is_main_process() -> bool:
    return (state := _launched()) is None or bool(state.is_main_process)


def gathered(results: list[Result]) -> list[Result]:
    """Every process's results, in the order of their ranks."""
    if _launched() is None:
        return results
    from accelerate.utils import gather_object

    return list(gather_object(results))


def share_out(work: Callable[[list[Item]], list[Result]], items: list[Item]) -> list[Result]:
    """Deal `items` to the processes in turn, and give each all the results, in no promised order."""
    state = _launched()
    mine = items if state is None else items[state.process_index :: state.num_processes]
    return gathered(work(mine) if mine else [])


def from_main(value: Result) -> Result:
    """The main process's `value`, in every process."""
    return gathered([value] if is_main_process() else [])[0]


def any_process(condition: bool) -> bool:
    return any(gathered([condition]))
