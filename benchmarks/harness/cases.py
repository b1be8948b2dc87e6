"""Describe a comparison once, and get a pytest test for each implementation in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pytest
import torch
from torch import Tensor

from benchmarks.harness.results import BOTH, COMPILED, EAGER, FASTPS, FORWARD, HUGE_PAGES, NO_REUSE

Op = Callable[..., Tensor]


@dataclass(frozen=True)
class Peer:
    """Another library doing an op's job. It is skipped where `package` is not installed."""

    package: str
    run: Op
    backward: bool = True
    gpu: bool = True


@dataclass(frozen=True)
class OpCase:
    """One op at one size. Every implementation takes `inputs()` as positional arguments."""

    name: str
    size: str
    inputs: Callable[[], tuple[Tensor, ...]]  # those that require grad are differentiated
    fastps: Op
    eager: Op
    compiled: Op | None = None  # the formula that compiles best, if that is not `eager`
    peers: Mapping[str, Peer] = field(default_factory=dict)
    small: bool = False  # fits in the cache, so that huge pages and bandwidth say nothing
    linear: bool = False  # the backward pass does not read the inputs
    backward_bytes: int | None = None  # the least that the backward pass moves, if not all its tensors
    eager_only: bool = False
    long: bool = False

    def implementation(self, name: str) -> Op:
        if name in (COMPILED, HUGE_PAGES):
            torch.compiler.reset()  # an earlier size would make this one compile with dynamic shapes
            return torch.compile(self.compiled or self.eager)
        if name in self.peers:
            pytest.importorskip(self.peers[name].package)
            return self.peers[name].run
        return self.eager if name == EAGER else self.fastps

    def implementations(self, direction: str) -> list[str]:
        compiled = [] if self.eager_only else [COMPILED] if self.small else [COMPILED, HUGE_PAGES]
        peers = [name for name, peer in self.peers.items() if peer.backward or direction == FORWARD]
        return [FASTPS, *[NO_REUSE] * (not self.small), EAGER, *compiled, *peers]


@dataclass(frozen=True)
class FeatureCase:
    """A whole feature beside its peers, compared by rate, so a slow peer may be given less work.

    Each implementation, fastps first, takes the device and returns the call to time and its amount of work.
    """

    name: str
    size: str
    implementations: Mapping[str, Callable[[torch.device], tuple[Callable[[], object], float]]]
    unit: str = "pixels"
    long: bool = False


def op_benchmark(*cases: OpCase):
    """A test function that times the cases. Assign it to a name that starts with test_."""

    @pytest.mark.parametrize(
        ("case", "direction", "implementation"),
        [
            _parameters(case, direction, implementation)
            for case in cases
            for direction in (FORWARD, BOTH)
            for implementation in case.implementations(direction)
        ],
    )
    def test(time_op, case, direction, implementation):
        time_op(case, direction, implementation)

    return test


def feature_benchmark(*cases: FeatureCase):
    """As `op_benchmark`, for whole features."""

    @pytest.mark.parametrize(
        ("case", "implementation"),
        [_parameters(case, implementation) for case in cases for implementation in case.implementations],
    )
    def test(time_feature, case, implementation):
        time_feature(case, implementation)

    return test


def _parameters(case: OpCase | FeatureCase, *labels: str):
    name = "-".join((case.name, case.size, *labels)).replace("²", "sq").replace(",", "").replace(" ", "_")
    return pytest.param(case, *labels, id=name, marks=[pytest.mark.long_benchmark] * case.long)
