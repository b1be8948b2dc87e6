import json

import pytest
import safetensors.torch
import torch

from fastps.errors import InputError
from fastps.weights import FORMAT_VERSION, Record, load_weights, save_weights, shipped_weights

TENSORS = {"w": torch.arange(6.0).view(2, 3).T}


def test_round_trip(tmp_path):
    record = Record("mosaic", {"configuration": "paper"}, ("fastps train",), 7, 1.5)
    save_weights(tmp_path / "w", TENSORS, record)
    tensors, loaded = load_weights(tmp_path / "w", "mosaic")
    assert loaded == record
    torch.testing.assert_close(tensors, TENSORS)


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        (None, "not written by fastps"),
        ({"format_version": FORMAT_VERSION + 1}, "needs a newer fastps"),
        ({"format_version": 1, "network": "glosh", "config": {}, "commands": []}, "holds weights for glosh"),
    ],
)
def test_foreign_files_are_refused(tmp_path, metadata, cause):
    tensors = {"w": torch.zeros(1)}
    safetensors.torch.save_file(tensors, tmp_path / "w", metadata and {"fastps": json.dumps(metadata)})
    with pytest.raises(InputError, match=cause):
        load_weights(tmp_path / "w", "mosaic")


def test_a_truncated_file_is_refused(tmp_path):
    (tmp_path / "cut").write_bytes(shipped_weights("mosaic").read_bytes()[:100_000])
    with pytest.raises(InputError, match="cut: cannot be read"):
        load_weights(tmp_path / "cut", "mosaic")


@pytest.mark.parametrize("network", ["mosaic", "refine", "glosh"])
def test_shipped_weights_say_how_they_were_made(network):
    _, record = load_weights(shipped_weights(network), network)
    commands = [line for line in record.commands if not line.startswith("#")]
    assert commands[-1].startswith(f"fastps train {network}")
