"""Select, time and report the benchmark cases."""

import math
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import torch

from benchmarks.harness import machine, op_calls, publish, tables
from benchmarks.harness.commands import Usage
from benchmarks.harness.results import COMPILED, HUGE_PAGES, NO_REUSE, Figure, Measurement, Results
from fastps.ops import release_memory
from fastps.ops.native import kernels

RESULTS = pytest.StashKey[Results]()
ALL_THREADS = torch.get_num_threads()
APART_VARIABLE = "FASTPS_BENCHMARK_APART"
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
    if limit := os.environ.get("ATEN_CPU_CAPABILITY"):  # PyTorch's limit binds fastps too
        kernels.use_instruction_set(limit.replace("default", "baseline"))
    bandwidths = machine.copy_bandwidth(device), machine.fill_bandwidth(device)
    pytestconfig.stash[RESULTS] = Results(device.type, machine.describe(device), *bandwidths)
    return pytestconfig.stash[RESULTS]


@pytest.fixture(scope="session")
def measure_apart(request, tmp_path_factory):
    """Time all the selected cases of one implementation in a second pytest.

    PyTorch reads its huge-page setting once a process. And holes that the eager cases leave in the heap
    would, in some runs only, spare a later case its page faults.
    """

    @cache
    def measure_apart(implementation):
        path = tmp_path_factory.mktemp("apart") / "results.json"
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
        command += [
            item.nodeid for item in request.session.items if implementation_of(item) == implementation
        ]
        settings = {APART_VARIABLE: "1", "THP_MEM_ALLOC_ENABLE": str(int(implementation == HUGE_PAGES))}
        subprocess.run(command, cwd=request.config.rootpath, env=os.environ | settings)
        return {measurement.test: measurement for measurement in Results.load(path).measurements}

    return measure_apart


@pytest.fixture
def measure(results, request):
    """Time a call that has been set up, and add it to the results."""
    config = request.config

    def measure(run, case, implementation, **fields):
        def run_and_free():
            run()
            if implementation == NO_REUSE:
                release_memory()

        usage = run()
        usage = usage if isinstance(usage, Usage) else None  # a command's memory is its own process's
        benchmark = request.getfixturevalue("benchmark")
        if benchmark.disabled:  # as it is under xdist, which can still fill the compilers' caches
            return benchmark(run)
        peak = usage.peak_bytes if usage else machine.peak_bytes(run, chosen_device(config))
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
def time_op(measure, measure_apart, results, request):
    device = chosen_device(request.config)
    torch.set_num_threads(request.config.getoption("benchmark_threads") or 1)

    def time_op(case, direction, implementation):
        if (
            implementation in (COMPILED, HUGE_PAGES)
            and device.type == "cpu"
            and APART_VARIABLE not in os.environ
        ):
            measured = measure_apart(implementation)
            assert request.node.nodeid in measured, "failed in the second process: run it alone to see why"
            results.measurements.append(measured[request.node.nodeid])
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


@pytest.fixture
def record(results, pytestconfig):
    """Add figures of a case to the results, by measure."""

    def record(case, figures):
        results.figures += [Figure(case, measure, value) for measure, value in figures.items()]
        results.save(results_file(pytestconfig))

    return record


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if RESULTS in config.stash:
        terminalreporter.section("fastps benchmarks")
        terminalreporter.write_line(tables.report(config.stash[RESULTS]))
        if figures := config.stash[RESULTS].figures:
            terminalreporter.write_line(f"\n{tables.figures(figures)}")
        if config.getoption("benchmark_docs"):
            publish.publish(config.stash[RESULTS])
