"""A second device, "emulated", that computes on the CPU and is as strict as CUDA about where tensors are.

Like MPS, it has no float64.

It cannot be unregistered, so use it in a process of its own.
"""

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
_setup_privateuseone_for_python_backend("emulated")
torch.emulated.get_rng_state, torch.emulated.set_rng_state = lambda *_: None, lambda *_: None  # it draws on the CPU
torch.accelerator.empty_cache = lambda: None  # it has no allocator
DEVICE = torch.device("emulated", 0)
# As on CUDA, these take indices from the CPU.
_INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}


class Emulated(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("The emulated device has no float64.")
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        tensor.values_ = values
        return tensor

    def tolist(self):
        return self.values_.tolist()

    def untyped_storage(self):  # saving looks for weights that share one
        return self.values_.untyped_storage()

    def data_ptr(self):
        return self.values_.data_ptr()

    def __deepcopy__(self, memo):
        copied = Emulated(self.values_.clone())
        return torch.nn.Parameter(copied, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copied

    def __repr__(self):
        return f"Emulated({self.values_})"

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, *args, **kwargs or {})


def _run(op, *args, **kwargs):
    operands = (args[0], args[2:]) if op in _INDEXING else (args, kwargs)
    strays = [t for t in tree_leaves(operands) if torch.is_tensor(t) and not isinstance(t, Emulated) and t.ndim]
    if (strays and op is not aten.copy_.default) or kwargs.get("generator") is not None:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {op} got some on the CPU.")

    def on_cpu(value):
        return value.values_ if isinstance(value, Emulated) else torch.device("cpu") if value is device else value

    device = kwargs.get("device") or DEVICE
    result = op(*tree_map(on_cpu, args), **tree_map(on_cpu, kwargs))
    if op is aten.copy_.default:
        return args[0]
    if device.type == "cpu":
        return result
    result = tree_map(lambda value: Emulated(value) if torch.is_tensor(value) else value, result)
    return return_and_correct_aliasing(op, args, kwargs, result)


# Calls that have no tensor of the device among their arguments, or that torch makes past a subclass.
_SIZED_BY_VALUE = (aten.arange.default, aten.arange.start, aten.arange.start_step, aten.eye.default, aten.eye.m)
_LIBRARY = torch.library.Library("aten", "IMPL")
for _op in (aten.empty.memory_format, aten.empty_strided.default, *_SIZED_BY_VALUE):
    _LIBRARY.impl(_op, lambda *args, op=_op, **kwargs: _run(op, *args, **kwargs), "PrivateUse1")
_LIBRARY.impl("_copy_from", lambda source, target, _=False: _run(aten.copy_.default, target, source), "PrivateUse1")
