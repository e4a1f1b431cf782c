"""Runs an application's checks, and prints the lines that `cargo xtask apps` reads."""

import ctypes
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import NoReturn

import numpy
from loaded_adapters import loaded_adapters
from numpy.typing import ArrayLike

LAUNCHES = ["Kernel", "KernelWithArguments", "KernelWithParameters", "CooperativeKernel"]


class Wrong(Exception):
    """The application ran, and its result is not the CPU's."""


def say(kind: str, text: str) -> None:
    # In one write, and on a new line: a library may be halfway through a line of its log.
    print(f"\napp: {kind} {text}\n", end="", flush=True)


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Wrong(otherwise)


def close(actual: ArrayLike, expected: ArrayLike, tolerance: float) -> str:
    """Requires each difference to be within `tolerance` of the largest expected magnitude."""
    actual, expected = numpy.asarray(actual), numpy.asarray(expected)
    require(actual.shape == expected.shape, f"the shape is {actual.shape}, not {expected.shape}")
    error = numpy.max(numpy.abs(actual - expected)) / numpy.max(numpy.abs(expected))
    require(error <= tolerance, f"relative error {error:.1e}, above {tolerance:.0e}")
    return f"relative error {error:.1e}"


def launches() -> int | None:
    """The kernels that this process has given the software GPU. None on another driver."""
    driver = os.environ.get("ZE_ENABLE_ALT_DRIVERS", "")
    if "soft_gpu" not in driver:
        return None
    count = ctypes.CDLL(driver).softGpuCallCount
    count.restype = ctypes.c_uint64
    return sum(count(f"zeCommandListAppendLaunch{name}".encode()) for name in LAUNCHES)


def on_gpu(check: Callable[[], str]) -> str:
    """Many libraries fall back to the CPU in silence, and would then agree with it."""
    before, detail, after = launches(), check(), launches()
    if before is None or after is None:
        return detail
    require(after > before, "no kernel was launched")
    return f"{detail}, {after - before} launches"


def run(
    checks: Mapping[str, Callable[[], str]], *, need_launches: bool = True, linked: str = ""
) -> NoReturn:
    """A check gives its findings in a few words, or raises. Arguments choose some by name.

    `linked` is an adapter that the application links to, and so loads whichever one serves it.
    """
    if unknown := [name for name in sys.argv[1:] if name not in checks]:
        say("failed", f"{unknown[0]}: there is no such check, only {', '.join(checks)}")
        sys.exit(1)
    passed = True
    for name in sys.argv[1:] or checks:
        check = checks[name]
        try:
            say("ok", f"{name}: {on_gpu(check) if need_launches else check()}")
        except Wrong as wrong:
            passed = False
            say("wrong", f"{name}: {wrong}")
        except Exception as error:
            passed = False
            traceback.print_exc()
            say("failed", f"{name}: {error!r:.300}")
    loaded = loaded_adapters()
    say("adapters", " ".join([name for name in loaded if name != linked] or loaded))
    sys.exit(0 if passed else 1)
