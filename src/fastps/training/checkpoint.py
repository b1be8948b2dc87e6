"""A run's model and optimiser state, kept beside its output in the weights format."""

from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor, nn

from fastps.errors import InputError
from fastps.weights import Record, load_weights, save_weights


class Checkpoint:
    def __init__(self, output: Path, model: nn.Module, optimizers: list[torch.optim.Optimizer]) -> None:
        self.path = output.with_name(f"{output.name}.checkpoint")
        self._model = model
        self._optimizers = optimizers

    def save(self, record: Record) -> None:
        tensors = {f"model/{name}": tensor for name, tensor in self._model.state_dict().items()}
        for number, optimizer in enumerate(self._optimizers):
            for parameter, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{parameter}/{name}": tensor for name, tensor in state.items()}
        save_weights(self.path, tensors, record)

    def resume(self, expected: Record) -> Record | None:
        """Restore the saved state and return its record, or None if nothing was saved."""
        if not self.path.exists():
            return None
        tensors, record = load_weights(self.path, expected.network)
        if record.config != expected.config:
            raise InputError(f"{self.path}: belongs to a run with another configuration, {record.config}")
        self._model.load_state_dict(_under("model", tensors))
        for number, optimizer in enumerate(self._optimizers):
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, tensor in _under(str(number), tensors).items():
                parameter, name = key.split("/")
                state[int(parameter)][name] = tensor
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
            _match_layouts(optimizer)
        return record


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.partition("/")[2]: tensor for key, tensor in tensors.items() if key.startswith(f"{prefix}/")}


def _match_layouts(optimizer: torch.optim.Optimizer) -> None:
    # Files hold contiguous tensors, but fused optimisers need state with its parameter's strides.
    for parameter, state in optimizer.state.items():
        for name, tensor in state.items():
            if tensor.shape == parameter.shape:
                state[name] = torch.empty_like(parameter).copy_(tensor)
