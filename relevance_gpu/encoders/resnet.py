"""ResNet-50 (He and others, 2015), run straight from its checkpoint, with the channels last.

Each batch normalisation is folded into its convolution. After the first, `convolve` is the only
step, so `int8.py` can give it to one kernel.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import handle_torch_function, has_torch_function_unary

from relevance_gpu.encoders.transformer import Checkpoint, Colours

_COLOURS = Colours((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_BLOCKS, _EPSILON = (3, 4, 6, 3), 1e-5


class Convolution(nn.Module):
    """The convolution `name` of a checkpoint, with the normalisation `norm` after it."""

    weight: Tensor  # [N, side, side, C]
    bias: Tensor

    def __init__(
        self, checkpoint: Checkpoint, name: str, norm: str, stride: int = 1, relu: bool = True
    ) -> None:
        super().__init__()
        gain = checkpoint[f"{norm}.weight"] * (checkpoint[f"{norm}.running_var"] + _EPSILON).rsqrt()
        weight = checkpoint[f"{name}.weight"].permute(0, 2, 3, 1) * gain[:, None, None, None]
        bias = checkpoint[f"{norm}.bias"] - gain * checkpoint[f"{norm}.running_mean"]
        self.register_buffer("weight", weight.contiguous())
        self.register_buffer("bias", bias)
        self.side, self.stride, self.relu = weight.shape[1], stride, relu

    def forward(self, inputs: Tensor, residual: Tensor | None = None) -> Tensor:
        inputs, weight = inputs.permute(0, 3, 1, 2), self.weight.permute(0, 3, 1, 2)
        outputs = functional.conv2d(inputs, weight, self.bias, self.stride, self.side // 2)
        outputs = outputs.permute(0, 2, 3, 1)
        outputs = outputs if residual is None else outputs.add_(residual)
        return outputs.relu_() if self.relu else outputs


def convolve(inputs: Tensor, layer: Convolution, residual: Tensor | None = None) -> Tensor:
    """`inputs` [B, H, W, C], none negative, through `layer`.

    `residual` is added before the ReLU, and may be overwritten.
    """
    if has_torch_function_unary(inputs):
        return handle_torch_function(convolve, (inputs,), inputs, layer, residual)
    return layer(inputs, residual)


class _Bottleneck(nn.Module):
    def __init__(self, checkpoint: Checkpoint, at: str, stride: int) -> None:
        super().__init__()
        self.narrow, self.mix, self.widen = (
            Convolution(checkpoint, f"{at}.conv{n}", f"{at}.bn{n}", stride if n == 2 else 1)
            for n in (1, 2, 3)
        )
        self.shortcut = None
        if f"{at}.downsample.0.weight" in checkpoint:
            names = f"{at}.downsample.0", f"{at}.downsample.1"
            self.shortcut = Convolution(checkpoint, *names, stride, relu=False)

    def forward(self, inputs: Tensor) -> Tensor:
        residual = convolve(inputs, self.shortcut) if self.shortcut else inputs
        return convolve(convolve(convolve(inputs, self.narrow), self.mix), self.widen, residual)


class ResNet(nn.Module):
    """From pixels [B, H, W, 3] of 0 to 255 to features [B, H / 32, W / 32, 2048]."""

    mean: Tensor
    std: Tensor

    def __init__(self, checkpoint: Checkpoint, at: str) -> None:
        super().__init__()
        for name, levels in zip(("mean", "std"), _COLOURS.levels(), strict=True):
            self.register_buffer(name, levels)
        self.stem = Convolution(checkpoint, f"{at}.conv1", f"{at}.bn1", 2, relu=False)
        self.blocks = nn.Sequential()
        for stage, count in enumerate(_BLOCKS):
            for number in range(count):
                stride = 2 if stage and not number else 1
                self.blocks.append(
                    _Bottleneck(checkpoint, f"{at}.layer{stage + 1}.{number}", stride)
                )

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.stem((pixels - self.mean) / self.std).permute(0, 3, 1, 2)
        return self.blocks(torch.max_pool2d(features, 3, 2, 1).relu_().permute(0, 2, 3, 1))
