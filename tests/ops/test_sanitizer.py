"""No input makes a C++ kernel reach outside a buffer."""

import os
import subprocess
import sys
from pathlib import Path

import pybind11
import pytest

HERE = Path(__file__).parent


@pytest.mark.skipif(sys.platform != "linux", reason="preloads GCC's sanitizer runtime")
def test_generated_inputs_under_address_sanitizer(tmp_path):
    options = {"FASTPS_SANITIZE": "ON", "CMAKE_CXX_COMPILER": "g++", "Python_EXECUTABLE": sys.executable}
    options["pybind11_DIR"] = pybind11.get_cmake_dir()
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    subprocess.run(["cmake", "-S", HERE.parents[1], "-B", tmp_path, *definitions], check=True)
    subprocess.run(["cmake", "--build", tmp_path, "--parallel", str(os.cpu_count())], check=True)

    # The sanitizer intercepts exceptions, so it needs libstdc++ from the start.
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    environment = {**os.environ, "LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0"}
    command = [sys.executable, HERE / "run_sanitized.py", next(tmp_path.glob("_native*.so"))]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.stdout == "clean\n", run.stderr
    assert "heap-buffer-overflow" in run.stderr
