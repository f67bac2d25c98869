"""The peers of `encoder.py`: other libraries' ways to run a network on a CPU.

    pip install openvino nncf onnxruntime onnx onnxscript torchao

Each is given our own graph, so it shares every saving that is not in the kernels.
"""

import os
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn

from relevance_gpu.encoders.transformer import Dense

Runner = Callable[[Tensor], Tensor]


class Peers:
    """Runners for `network`, on batches like those of `samples`. Files in `folder` are reused."""

    def __init__(self, network: nn.Module, samples: list[Tensor], folder: Path) -> None:
        self.network, self.samples, self.folder = network, samples, folder
        folder.mkdir(parents=True, exist_ok=True)

    def export(self, count: int | None = None) -> Path:
        """ONNX Runtime and OpenVINO start from this file, for a batch or `count` pictures."""
        pixels = self.samples[0][:count]
        if not (path := self.folder / f"float{len(pixels)}.onnx").exists():
            torch.onnx.export(self.network.eval(), (pixels,), path, verbose=False)
        return path

    def onnx_runtime(self) -> Runner:
        """Weights in 8 bits, and inputs rounded as they come.

        It rounds a batch on one scale. No row may depend on another, so each picture goes alone.
        """
        import onnx
        import onnxruntime
        from onnxruntime.quantization import quantize_dynamic

        if not (path := self.folder / "dynamic.onnx").exists():
            model = onnx.load(self.export(1))
            del model.graph.value_info[:]  # the quantiser transposes weights, and then trips on it
            quantize_dynamic(model, path, ["MatMul"], per_channel=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(path, options)
        name = session.get_inputs()[0].name
        return lambda pixels: torch.cat(
            [torch.from_numpy(session.run(None, {name: p.numpy()})[0]) for p in pixels.split(1)]
        )

    def openvino_float(self) -> Runner:
        """In bfloat16 where the processor has it."""
        is_held_back = os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2"  # it overlooks that itself
        return self._compiled(self.export(), "f32" if is_held_back else None)

    def openvino_dynamic(self) -> Runner:
        """Weights in 8 bits, and inputs rounded as they come."""
        import nncf

        return self._compiled(self._saved("dynamic.xml", nncf.compress_weights), "f32")

    def openvino_calibrated(self) -> Runner:
        """Weights and inputs in 8 bits, on scales that are fixed from the samples."""
        import nncf

        data = nncf.Dataset([sample.numpy() for sample in self.samples])
        options = {"model_type": nncf.ModelType.TRANSFORMER, "subset_size": len(self.samples)}
        return self._compiled(
            self._saved("static.xml", lambda m: nncf.quantize(m, data, **options))
        )

    def torchao(self) -> Runner:
        """Weights in 8 bits, and each token rounded as it comes."""
        from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

        network = deepcopy(self.network)
        for layer in (module for module in network.modules() if isinstance(module, Dense)):
            linear = nn.Linear(*layer.weight.T.shape, bias=False, device="meta")
            linear.weight = nn.Parameter(layer.weight, requires_grad=False)
            quantize_(linear, Int8DynamicActivationInt8WeightConfig())
            del layer.weight
            layer.weight = linear.weight
        return torch.no_grad()(network)

    def torchao_compiled(self) -> Runner:
        return torch.compile(self.torchao(), options={"freezing": True})

    def _saved(self, name: str, change: Callable) -> Path:
        import openvino

        if not (path := self.folder / name).exists():
            model = change(openvino.Core().read_model(self.export()))
            openvino.save_model(model, path, compress_to_fp16=False)
        return path

    def _compiled(self, path: Path, precision: str | None = None) -> Runner:
        import openvino

        options = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "ENABLE_CPU_PINNING": False}
        options |= {"INFERENCE_PRECISION_HINT": precision} if precision else {}
        model = openvino.Core().compile_model(path, "CPU", options)
        return lambda pixels: torch.from_numpy(model(pixels.numpy())[0])


NAMES = (
    "onnx_runtime",
    "openvino_float",
    "openvino_dynamic",
    "openvino_calibrated",
    "torchao",
    "torchao_compiled",
)
