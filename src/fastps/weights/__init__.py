"""The weights format: safetensors, with a record of what the tensors are and how they were made."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from fastps.errors import InputError
from fastps.io.files import writing

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Record:
    """What a weights file says about itself."""

    network: str
    config: dict[str, Any]
    commands: tuple[str, ...] = ()  # the training commands, oldest first
    steps: int = 0
    seconds: float = 0.0


def shipped_weights(network: str) -> Path:
    return Path(__file__).with_name(f"{network}.safetensors")


def save_weights(path: Path, tensors: dict[str, Tensor], record: Record) -> None:
    """Write a weights file whole or not at all."""
    metadata = {"fastps": json.dumps({"format_version": FORMAT_VERSION, **asdict(record)})}
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        partial.write_bytes(safetensors.torch.save(packed, metadata))
        partial.replace(path)


def load_weights(path: Path, network: str) -> tuple[dict[str, Tensor], Record]:
    """Read a weights file, which must hold the named network."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: cannot be read as a weights file ({error})") from error
    if "fastps" not in metadata:
        raise InputError(f"{path}: these weights were not written by fastps")
    fields = json.loads(metadata["fastps"])
    if (version := fields.pop("format_version")) > FORMAT_VERSION:
        raise InputError(f"{path}: weights format {version} needs a newer fastps")
    record = Record(**{**fields, "commands": tuple(fields["commands"])})
    if record.network != network:
        raise InputError(f"{path}: holds weights for {record.network}, not for {network}")
    return tensors, record
