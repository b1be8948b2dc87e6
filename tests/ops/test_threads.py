"""Every op beside threads, forks and streams."""

import sys
import threading

import pytest
import torch
from cases import all_cases, gradients, leading_cases, name_of
from torch.utils.data import DataLoader

from fastps.ops.op import Kernel

every_case = pytest.mark.parametrize("case", all_cases(), ids=name_of)
leading_case = pytest.mark.parametrize("case", leading_cases(), ids=name_of)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
THREADED = (2, 150, 211)


@pytest.fixture(autouse=True)
def restore_threads():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def run(case, inputs):
    out = case.op(*inputs)
    return [out.detach(), *gradients(out, inputs, out.detach())]


def assert_identical(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@every_case
def test_bit_identical_at_any_thread_count(case, device):
    inputs = case.make(THREADED, torch.float32, device)
    torch.set_num_threads(1)
    expected = run(case, inputs)
    for threads in 1, 2, 3, 7:
        torch.set_num_threads(threads)
        assert_identical(run(case, inputs), expected)


@leading_case
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_after_threads_have_run(case):
    inputs = [tensor.detach() for tensor in case.make(THREADED, torch.float32)]
    torch.set_num_threads(2)
    expected = case.op(*inputs)
    options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 60}
    for found in DataLoader(range(2), collate_fn=lambda _: case.op(*inputs), **options):
        assert_identical(found, expected)


@leading_case
def test_releases_the_gil(case, monkeypatch):
    """With switching turned off, another thread can see `inside` only if a kernel lets go of the GIL."""
    inside, seen, done = [], threading.Event(), threading.Event()

    def watch():
        while not done.wait(1e-4):
            if inside:
                seen.set()

    def marked(kernel):
        return lambda *args: (inside.append(True), kernel(*args), inside.clear())

    for kernel in Kernel.instances:
        monkeypatch.setattr(kernel, "cpu", marked(kernel.cpu))
    inputs = case.make(THREADED, torch.float32)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    threading.Thread(target=watch).start()
    try:
        assert any(run(case, inputs) and seen.is_set() for _ in range(1000))
    finally:
        done.set()
        sys.setswitchinterval(interval)


@needs_gpu
@leading_case
def test_cuda_stream(case):
    inputs = case.make(THREADED, torch.float32, "cuda")
    expected = run(case, inputs)
    late = [torch.zeros_like(tensor).requires_grad_(tensor.requires_grad) for tensor in inputs]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # a kernel on another stream would overtake the copies
        for target, source in zip(late, inputs, strict=True):
            target.detach().copy_(source.detach())
        found = run(case, late)
    torch.cuda.synchronize()
    assert_identical(found, expected)


@needs_gpu
@leading_case
def test_cuda_graph(case):
    inputs, others = (
        [t.detach() for t in case.make(THREADED, torch.float32, "cuda", seed)] for seed in (0, 1)
    )
    case.op(*inputs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = case.op(*inputs)
    for target, source in zip(inputs, others, strict=True):
        target.copy_(source)
    graph.replay()
    torch.testing.assert_close(found, case.op(*others))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@leading_case
def test_cuda_device_other_than_the_current(case):
    case.check(case.make(THREADED, torch.float32, "cuda:1"))
