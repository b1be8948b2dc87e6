"""Which devices to compute on, and with how many threads."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from fastps.errors import InputError

_setting_threads = threading.Lock()
_own = threading.local()


def choose_device(device: torch.device | str | None, *data: object) -> torch.device:
    """The device asked for, if it works; else an accelerator that holds `data`; else a GPU; else the CPU."""
    if device is None:
        held = (item.device for item in data if isinstance(item, torch.Tensor) and not item.is_cpu)
        return next(held, None) or torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:  # which one depends on the backend
        cause = str(error).splitlines()[0][:200]
        cause = "expected cpu, cuda or cuda:N" if "device string" in str(error) else cause
        raise InputError(f"device {str(device)!r} cannot be used: {cause}") from error


def list_devices(names: str | None, *, gpus: bool = True) -> list[str]:
    """The devices in a list such as "cuda:0,cuda:2", if they work. "cuda" is every GPU, as is the default."""
    every_gpu = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if gpus or names else []
    if not names:
        return every_gpu if every_gpu and torch.cuda.is_available() else ["cpu"]
    devices = []
    for name in map(str.strip, names.split(",")):
        choose_device(name)
        devices += every_gpu if name == "cuda" else [name]
    return list(dict.fromkeys(devices))


def use_threads(count: int) -> None:
    """Give the calling thread this many of torch's threads, and leave every other thread's number alone."""
    if getattr(_own, "threads", None) == count:
        return
    with _setting_threads:
        # torch also makes the number the default of threads to come. Only a new one can read or restore that.
        default = _in_new_thread(torch.get_num_threads)
        torch.get_num_threads()  # or this thread's first operation would adopt the default
        torch.set_num_threads(count)
        _in_new_thread(lambda: torch.set_num_threads(default))
    _own.threads = count


def has_native_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 faster than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _in_new_thread(call: Callable[[], Any]) -> Any:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()
