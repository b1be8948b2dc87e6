"""Command-line options. pytest reads them from the root only, whichever folder it is asked to run."""


def pytest_addoption(parser):
    add = parser.getgroup("fastps benchmarks").addoption
    add("--benchmark", action="store_true", help="run the cases in benchmarks/")
    add("--benchmark-long", action="store_true", help="include the cases that take minutes")
    add("--benchmark-device", help="default: cuda where there is one, otherwise cpu")
    add("--benchmark-threads", type=int, help="default: one for ops, all for whole features")
    add("--benchmark-results", metavar="FILE", help="default: .benchmarks/<device>.json")
    add("--benchmark-docs", action="store_true", help="write the tables and the chart into docs/")


def pytest_configure(config):
    config.addinivalue_line("python_files", "bench_*.py")
    config.addinivalue_line("markers", "long_benchmark: runs only with --benchmark-long")
    config.option.benchmark_quiet = True  # benchmarks/conftest.py prints its own table
