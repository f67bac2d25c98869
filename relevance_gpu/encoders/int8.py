"""Running a network on a CPU with its linear layers in 8-bit integers, and its attention in 16.

Like autocast, this changes how a call is computed and leaves the network itself alone. So it serves
every library's transformers, and their checksums stay as they are.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from relevance_gpu.encoders.resnet import Convolution, convolve
from relevance_gpu.encoders.transformer import Dense, attend, dense
from relevance_gpu.ops.kernels.attention_numba import attention, can_attend
from relevance_gpu.ops.kernels.convolution_numba import convolution
from relevance_gpu.ops.kernels.linear_numba import (
    Rounded,
    can_round,
    linear,
    round_weights,
    rounding_error,
)

_LARGE = 224  # pixels a side; a larger picture has tokens enough to go alone

# By storage, since some layers slice their weights anew in each call. Entries die with the network.
_rounded: WeakKeyDictionary[torch.UntypedStorage, dict[Any, Rounded]] = WeakKeyDictionary()
_rounding = Lock()


def group_size(side: int) -> int:
    """Pictures that a thread takes together, so that it reads the weights once for them all."""
    return 1 if side > _LARGE else 4


def run_in_int8(network: Callable[[Tensor], Tensor], pictures: Tensor) -> Tensor:
    """`network(pictures)` for pixels [B, side, side, 3], on torch's number of threads.

    Each thread takes a group of pictures through the whole network. If the groups are all full,
    a picture's result depends neither on the batch nor on the number of threads.
    """

    def run(group: Tensor) -> Tensor:
        with torch.inference_mode(), _InIntegers():
            return network(group)

    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        return torch.cat(list(pool.map(run, pictures.split(group_size(pictures.shape[2])))))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # or every later thread would start with one


class _InIntegers(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        return _REPLACED.get(function, function)(*args, **kwargs or {})


def _rounded_once(weight: Tensor, remainder: bool = False) -> Rounded:
    part = weight.storage_offset(), weight.shape, weight.stride(), remainder
    with _rounding:
        parts = _rounded.setdefault(weight.untyped_storage(), {})
        if part not in parts:
            parts[part] = round_weights(rounding_error(weight) if remainder else weight)
        return parts[part]


def _dense(inputs: Tensor, layer: Dense, residual: Tensor | None) -> Tensor:
    if not can_round(layer.weight):
        return dense(inputs, layer, residual)
    if step := layer.pixel_step:  # a second product adds what the first rounds off the weights
        remainder = _rounded_once(layer.weight, remainder=True)
        residual = linear(inputs, remainder, None, residual=residual, finest=step)
    norm = (layer.norm.weight, layer.norm.bias, layer.norm.epsilon) if layer.norm else None
    weights = _rounded_once(layer.weight)
    return linear(inputs, weights, layer.bias, norm, layer.activation, residual, step)


def _convolve(inputs: Tensor, layer: Convolution, residual: Tensor | None) -> Tensor:
    weights = _rounded_once(layer.weight.flatten(1))
    return convolution(inputs, weights, layer.bias, layer.side, layer.stride, residual, layer.relu)


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not can_round(weight):
        return functional.linear(input, weight, bias)
    return linear(input, _rounded_once(weight), bias)


def _attention(query: Tensor, key: Tensor, value: Tensor, *args: Any, **keywords: Any) -> Tensor:
    options = [*args, *(option for name, option in keywords.items() if name != "scale")]
    if any(isinstance(o, Tensor) or o for o in options) or not can_attend(query, key, value):
        return functional.scaled_dot_product_attention(query, key, value, *args, **keywords)
    parts = torch.stack([part.transpose(1, 2) for part in (query, key, value)], 2)
    return attention(parts, keywords.get("scale")).transpose(1, 2)


_REPLACED: dict[Any, Callable[..., Tensor]] = {
    dense: _dense,
    convolve: _convolve,
    attend: attention,
    functional.linear: _linear,
    functional.scaled_dot_product_attention: _attention,
}
