"""A device that is not there, to catch on a CPU the mistakes that only a GPU would show.

Tensors that are sent to it stay on the CPU and get a tag. It is an error for a tagged tensor to
meet an untagged one, or to reach NumPy. That proves nothing about a real device's kernels.

It is called `mps`, so that Lightning and the commands choose it unasked. It stands for a CUDA
device, on which everything runs, or for an Apple GPU, which refuses float64.
"""

from contextlib import ExitStack
from unittest.mock import patch

import torch
from lightning.fabric.accelerators import MPSAccelerator
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from relevance_gpu.ops import tensors as our_tensors

DEVICE, CPU = torch.device("mps", 0), torch.device("cpu")

_MOVES = {"to", "cpu", "type_as", "as_tensor"}
_MAY_MIX = _MOVES | {"copy_", "_has_compatible_shallow_copy_type", "_parse_to"}
_LIKE_ONE = {"expand_as", "view_as", "reshape_as", "new_tensor"}  # only the first one's counts
_INDEXING = {"__getitem__", "__setitem__", "index_put_"}


def _is_there(value):
    return isinstance(value, Tensor) and value.__dict__.get("_pretended", False)


def _as_device(value):
    named = isinstance(value, str) and value.partition(":")[0] in (DEVICE.type, CPU.type)
    return torch.device(value) if named else value if isinstance(value, torch.device) else None


class PretendedDevice(TorchFunctionMode):
    """`ran` holds the names of the functions that have run on it."""

    def __init__(self, apple=False):
        self.apple, self.ran, self._patches = apple, set(), ExitStack()

    def __enter__(self):
        self._patches.enter_context(patch("torch.backends.mps.is_available", lambda: True))
        self._patches.enter_context(patch.object(MPSAccelerator, "is_available", lambda *_: True))
        if not self.apple:
            self._patches.enter_context(patch.object(our_tensors, "WITHOUT_FLOAT64", set()))
        return super().__enter__()

    def __exit__(self, *error):
        self._patches.close()
        return super().__exit__(*error)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name in ("__get__", "__set__"):
            return self._attribute(function, name, args)
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        there = any(map(_is_there, tensors))
        if there:
            self._check(name, args, kwargs, tensors)
            self.ran.add(name)
        asked = [kwargs.get("device"), *(args[1:] if name == "to" else ())]
        target = next(filter(None, map(_as_device, asked)), CPU if name == "cpu" else None)
        if target is not None:
            there = target.type == DEVICE.type
            kwargs = kwargs | {"device": CPU} if "device" in kwargs else kwargs
            args = [CPU if _as_device(arg) else arg for arg in args]
        elif name in ("to", "type_as") and isinstance(args[-1], Tensor):
            there = _is_there(args[-1])
        elif name in _LIKE_ONE | _INDEXING | {"copy_"}:
            there = _is_there(args[0])

        def tagged(value):
            if self.apple and there and getattr(value, "dtype", None) == torch.float64:
                raise TypeError(f"{name} made a float64 tensor on a device that has none.")
            if not isinstance(value, Tensor) or _is_there(value) == there:
                return value
            if any(value is tensor for tensor in tensors):  # on one real device, nothing is copied
                if name not in _MOVES:
                    return value
                value = value.clone()
            value.__dict__["_pretended"] = there
            return value

        result = function(*args, **kwargs)
        return result if isinstance(result, torch.Size) else tree_map(tagged, result)

    def _attribute(self, function, name, args):
        attribute, tensor = getattr(function.__self__, "__name__", ""), args[0]
        if name == "__set__":
            if attribute == "data":
                tensor.__dict__["_pretended"] = _is_there(args[1])
            return function(*args)
        if _is_there(tensor) and attribute in ("device", "is_cpu"):
            return DEVICE if attribute == "device" else False
        if isinstance(value := function(*args), Tensor):
            value.__dict__["_pretended"] = _is_there(tensor)
        return value

    def _check(self, name, args, kwargs, tensors):
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("A tensor on the device reached NumPy. Call .cpu() first.")
        if name in _INDEXING:  # a device's tensor takes indices from the host, but not the reverse
            mixed = not _is_there(args[0]) and any(map(_is_there, tree_leaves(args[1])))
        else:
            hosted = any(not _is_there(tensor) and tensor.dim() for tensor in tensors)
            mixed = hosted and name not in _MAY_MIX | _LIKE_ONE
        if mixed:
            raise RuntimeError(f"{name} was given tensors on two devices.")
