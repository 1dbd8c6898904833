"""The process and its machine: cores, signals, and how TensorFlow is started."""

import atexit
import contextlib
import ctypes
import gc
import importlib.util
import logging
import os
import platform
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from keras_selcurr.errors import InputError, Stopped

# NVIDIA's driver on Linux, and under WSL.
_DRIVER_FILES = (Path("/dev/nvidiactl"), Path("/usr/lib/wsl/lib/libcuda.so"))


def may_have_gpu() -> bool:
    """Return whether the machine has a GPU, as far as can be told without TensorFlow."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(file.exists() for file in _DRIVER_FILES)


def cores() -> int:
    """Count the cores that this process may use, by its affinity and any container's CPU quota."""
    import joblib  # it imports NumPy, which importing this package must not

    return joblib.cpu_count()


def limit_threads() -> None:
    """Keep TensorFlow, BLAS and OpenMP within a CPU quota, as they count only the affinity mask.

    A number of threads that the user has set in the environment stays.
    """
    if not hasattr(os, "sched_getaffinity") or (count := cores()) >= len(os.sched_getaffinity(0)):
        return
    from threadpoolctl import threadpool_limits

    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(count))
    if not os.environ.keys() & {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"}:
        os.environ["OMP_NUM_THREADS"] = str(count)  # for the libraries that are still to be loaded
        threadpool_limits(count)


def collect_garbage_rarely() -> None:
    """Spare Python from searching TensorFlow's long-lived objects for cycles again and again.

    This is for the commands, which own their process. The library leaves the collector alone.
    """
    gc.set_threshold(100_000)


def own_process() -> None:
    """Tune a process that runs one command and ends."""
    collect_garbage_rarely()
    limit_threads()
    atexit.register(gc.freeze)  # or Python takes TensorFlow's objects apart as it ends


def release_memory() -> None:
    """Give back a dropped model's memory, which glibc would keep in each thread's arena."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def choose_kernels() -> None:
    """Prefer oneDNN on x86, which TensorFlow leaves off on processors without AVX-512.

    NumPy and SciPy each bring an OpenBLAS, whose idle threads must not spin on the other's cores.
    """
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    if platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def start_tensorflow() -> None:
    """Import TensorFlow without its start-up log. TF_CPP_MIN_LOG_LEVEL=0 brings the log back."""
    # Otherwise the first use of a GPU takes nearly all the memory of every GPU.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    limit_threads()
    if "tensorflow" in sys.modules:
        return
    if importlib.util.find_spec("tensorflow") is None:
        raise InputError(
            "This needs TensorFlow, which is not installed. Without it, you can use "
            "only what export --format onnx or litert wrote."
        )
    choose_kernels()
    # This compiles nothing. It lets speed.xla apply to the CPU as well.
    os.environ.setdefault("TF_XLA_FLAGS", "--tf_xla_cpu_global_jit")
    # The commands export SavedModels, whichever backend ~/.keras/keras.json names.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        return
    # The first lines are written by C++ before it reads the log level.
    with silenced():
        importlib.import_module("tensorflow")
    for name in ("tensorflow", "absl", "huggingface_hub"):
        logging.getLogger(name).setLevel(logging.ERROR)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drop what is written to standard error, by C++ too, unless TF_CPP_MIN_LOG_LEVEL is 0."""
    sys.stderr.flush()
    stderr = os.dup(2)
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "0":
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(stderr, 2)
        os.close(stderr)


@contextlib.contextmanager
def on_stop(handle: Callable[[int], None]) -> Iterator[None]:
    """Call `handle` with the number of any signal to stop that comes inside the block."""
    # Python delivers signals to the main thread alone.
    main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if main else ()
    before = {n: signal.signal(n, lambda number, _: handle(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def stop_now(number: int) -> NoReturn:
    raise Stopped(number)
