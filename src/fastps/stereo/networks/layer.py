"""The one kind of layer that the shipped stereo networks are built from."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastps.devices import has_native_bfloat16
from fastps.ops.memory import empty
from fastps.ops.native import kernels
from fastps.stereo.precision import is_cpu_inference

_OUTPUT_BLOCK = 16
_MOST_SOURCES = 4


class Layer(nn.Module):
    """relu(convolve(cat(sources)) + add) on channels-last tensors, fused for inference on a CPU.

    Sources are (B, H, W, C) with C even, or (B, P, C) for size 1. Size 2 halves the resolution. A small
    `gain` starts the layer near zero, so that what it corrects is at first left alone.
    """

    def __init__(
        self, inputs: int, outputs: int, size: int = 1, *, relu: bool = False, gain: float = 1
    ) -> None:
        super().__init__()
        self.size, self.stride, self.relu = size, 2 if size == 2 else 1, relu
        bound = gain * ((6 if relu else 3) / (inputs * size * size)) ** 0.5
        self.weight = nn.Parameter(torch.empty(outputs, size, size, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self._packed: tuple[object, Tensor, Tensor] | None = None

    @staticmethod
    def of(matrix: Tensor, bias: Tensor | None = None, *, relu: bool = False) -> "Layer":
        """A fixed pointwise layer with the given (outputs, inputs) weights."""
        with torch.device("meta"):
            layer = Layer(matrix.shape[1], len(matrix), relu=relu)
        layer.weight = nn.Parameter(matrix[:, None, None], requires_grad=False)
        layer.bias = nn.Parameter(
            matrix.new_zeros(len(matrix)) if bias is None else bias, requires_grad=False
        )
        return layer

    def forward(self, *sources: Tensor, add: Tensor | None = None) -> Tensor:
        """`add` broadcasts to the result, or is an image of half its resolution."""
        fused = is_cpu_inference(self.weight, *sources)
        return self.fused(sources, add) if fused else self.reference(*sources, add=add)

    def reference(self, *sources: Tensor, add: Tensor | None = None) -> Tensor:
        joined = (
            torch.cat([source.to(sources[0].dtype) for source in sources], -1) if sources[1:] else sources[0]
        )
        if self.size == 1:
            result = F.linear(joined, self.weight.flatten(1), self.bias)
        else:
            image, weight = joined.permute(0, 3, 1, 2), self.weight.permute(0, 3, 1, 2)
            result = F.conv2d(image, weight, self.bias, self.stride, self.size // 3).permute(0, 2, 3, 1)
        if add is not None and _is_halved(add, result):
            blocks = result.unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
            result = (blocks + add[:, :, None, :, None]).view(result.shape)
        elif add is not None:
            result = result + add.to(result.dtype)
        return result.relu() if self.relu else result

    def fused(self, sources: tuple[Tensor, ...], add: Tensor | None, hidden: "Layer | None" = None) -> Tensor:
        """A pointwise layer may have a rectified `hidden` one before it, whose result is never stored."""
        in_pairs = torch.is_autocast_enabled("cpu") and has_native_bfloat16(self.weight.device)
        dtype = torch.bfloat16 if in_pairs and kernels.instruction_set() == "avx512" else torch.float32
        images = [
            _as_image(source.to(dtype, memory_format=torch.contiguous_format).contiguous())
            for source in sources
        ]
        batch, height, width, _ = images[0].shape
        result = empty(images[0], (batch, height // self.stride, width // self.stride, len(self.bias)))
        is_halved = add is not None and _is_halved(add, result)
        if add is not None:
            add = _as_image(add.to(dtype).contiguous())
            add = add if is_halved else add.expand_as(result)
        absent = [None] * (_MOST_SOURCES - len(images))
        layers = *(hidden._pack(dtype) if hidden else (None, None)), *self._pack(dtype)
        kernels.apply_layer(result, *images, *absent, *layers, add, is_halved, self.stride, self.relu)
        return result if sources[0].ndim == 4 else result[:, 0]

    def _pack(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The weights as 32-bit words with the outputs last, and the bias; both kept until they change."""
        state = dtype, self.weight.data_ptr(), self.weight._version, self.bias._version
        packed = self._packed
        if packed is None or packed[0] != state:
            padding = (0, -len(self.bias) % _OUTPUT_BLOCK)
            words = self.weight.detach().to(dtype).view(torch.int32).movedim(0, -1)
            weights = F.pad(words, padding).contiguous().view(torch.float32)
            self._packed = packed = state, weights, F.pad(self.bias.detach(), padding)
        return packed[1], packed[2]


def _as_image(tensor: Tensor) -> Tensor:
    return tensor if tensor.ndim == 4 else tensor[:, None]


def _is_halved(add: Tensor, result: Tensor) -> bool:
    return add.ndim == 4 and tuple(2 * side for side in add.shape[1:3]) == result.shape[1:3]


class Mlp(nn.Module):
    """Two pointwise layers that start near zero."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.hidden, self.output = Layer(inputs, hidden, relu=True), Layer(hidden, outputs, gain=0.1)

    def forward(self, *sources: Tensor, add: Tensor | None = None) -> Tensor:
        if is_cpu_inference(self.hidden.weight, self.output.weight, *sources):
            return self.output.fused(sources, add, self.hidden)
        return self.output(self.hidden(*sources), add=add)
