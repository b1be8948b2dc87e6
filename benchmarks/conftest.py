"""Select, time and report the benchmark cases."""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from benchmarks.harness import machine, op_calls, publish, tables
from benchmarks.harness.results import HUGE_PAGES, NO_REUSE, Measurement, Results
from fastps.ops import release_memory

RESULTS = pytest.StashKey[Results]()
ALL_THREADS = torch.get_num_threads()
HUGE_PAGES_VARIABLE = "THP_MEM_ALLOC_ENABLE"
ROUND_SECONDS = 0.005


def chosen_device(config):
    return torch.device(
        config.getoption("benchmark_device") or ("cuda" if torch.cuda.is_available() else "cpu")
    )


def results_file(config):
    default = config.rootpath / ".benchmarks" / f"{chosen_device(config).type}.json"
    return Path(config.getoption("benchmark_results") or default)


def implementation_of(item):
    return item.callspec.params.get("implementation") if hasattr(item, "callspec") else None


def pytest_collection_modifyitems(config, items):
    on_gpu, long = chosen_device(config).type != "cpu", config.getoption("benchmark_long")
    for item in [item for item in items if item.path.is_relative_to(Path(__file__).parent)]:
        if not config.getoption("benchmark"):
            item.add_marker(pytest.mark.skip("needs --benchmark"))
        elif (item.get_closest_marker("long_benchmark") and not long) or (
            on_gpu and implementation_of(item) in (HUGE_PAGES, NO_REUSE)
        ):
            items.remove(item)
        elif on_gpu:
            item.add_marker(pytest.mark.benchmark(timer=machine.clock))


@pytest.fixture(scope="session")
def results(pytestconfig):
    device = chosen_device(pytestconfig)
    torch.set_num_threads(pytestconfig.getoption("benchmark_threads") or 1)
    bandwidths = machine.copy_bandwidth(device), machine.fill_bandwidth(device)
    pytestconfig.stash[RESULTS] = Results(device.type, machine.describe(device), *bandwidths)
    return pytestconfig.stash[RESULTS]


@pytest.fixture(scope="session")
def with_huge_pages(request, tmp_path_factory):
    """The selected huge-page cases, timed by a second pytest: PyTorch reads the setting once a process."""
    path = tmp_path_factory.mktemp("huge_pages") / "results.json"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--benchmark",
        "--benchmark-long",
        "--benchmark-device=cpu",
    ]
    command += [f"--benchmark-results={path}", f"--benchmark-threads={torch.get_num_threads()}"]
    command += [f"--benchmark-max-time={request.config.getoption('benchmark_max_time')}"]
    command += [item.nodeid for item in request.session.items if implementation_of(item) == HUGE_PAGES]
    subprocess.run(
        command, cwd=request.config.rootpath, env={**os.environ, HUGE_PAGES_VARIABLE: "1"}, check=True
    )
    return {measurement.test: measurement for measurement in Results.load(path).measurements}


@pytest.fixture
def measure(results, request):
    """Time a call that has been set up, and add it to the results."""
    config = request.config

    def measure(run, case, implementation, **fields):
        def run_and_free():
            run()
            if implementation == NO_REUSE:
                release_memory()

        run()
        benchmark = request.getfixturevalue("benchmark")
        if benchmark.disabled:  # as it is under xdist, which can still fill the compilers' caches
            return benchmark(run)
        peak = machine.peak_bytes(run, chosen_device(config))
        estimate = machine.seconds(run_and_free)
        iterations = math.ceil(ROUND_SECONDS / estimate)
        rounds = int(float(config.getoption("benchmark_max_time")) / (estimate * iterations))
        benchmark.pedantic(run_and_free, rounds=max(3, min(25, rounds)), iterations=iterations)

        seconds, threads = benchmark.stats["median"], torch.get_num_threads()
        names = request.node.nodeid, case.name, case.size, implementation
        results.measurements.append(Measurement(*names, seconds, peak, threads, **fields))

    yield measure
    results.save(results_file(config))  # after each case, so that an interrupted run keeps its figures


@pytest.fixture
def time_op(measure, results, request):
    device = chosen_device(request.config)
    torch.set_num_threads(request.config.getoption("benchmark_threads") or 1)

    def time_op(case, direction, implementation):
        if implementation == HUGE_PAGES and os.environ.get(HUGE_PAGES_VARIABLE) != "1":
            results.measurements.append(request.getfixturevalue("with_huge_pages")[request.node.nodeid])
            return
        run, least_bytes = op_calls.prepare(case, direction, implementation, device)
        measure(run, case, implementation, direction=direction, amount=0 if case.small else least_bytes)

    return time_op


@pytest.fixture
def time_feature(measure, pytestconfig):
    torch.set_num_threads(pytestconfig.getoption("benchmark_threads") or ALL_THREADS)

    def time_feature(case, implementation):
        torch.manual_seed(0)
        run, amount = case.implementations[implementation](chosen_device(pytestconfig))
        measure(run, case, implementation, amount=amount, unit=case.unit)

    return time_feature


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if RESULTS in config.stash:
        terminalreporter.section("fastps benchmarks")
        terminalreporter.write_line(tables.report(config.stash[RESULTS]))
        if config.getoption("benchmark_docs"):
            publish.publish(config.stash[RESULTS])
