"""Intel's profiling library records dpnp's kernels, as it does for PyTorch's profiler."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, byref, c_char, c_size_t, c_uint32, c_uint64, c_void_p
from itertools import pairwise
from typing import Any

import numpy

from apps.checks import close, require, run

PTI = ctypes.CDLL("libpti_view.so.1")
PTI.ptiViewGetTimestamp.restype = c_uint64
VIEW_DEVICE_GPU_KERNEL = 1
KERNELS = 10
# PTI converts the device's times to the host's, in nanoseconds, to about this much.
CLOCK_ERROR = 1_000_000


class Kernel(ctypes.Structure):
    """The start of `pti_view_record_kernel`."""

    _fields_ = (
        ("view_kind", c_uint32),
        ("queue_and_context", c_void_p * 2),
        ("name", ctypes.c_char_p),
        ("source_file", c_void_p),
        ("source_line", c_uint64),
        ("kernel_id", c_uint64),
        ("correlation_and_thread", c_uint32 * 2),
        ("pci_address_and_uuid", c_char * 32),
        ("appended", c_uint64),
        ("start", c_uint64),
        ("end", c_uint64),
    )


buffers: list[ctypes.Array[c_char]] = []
records: list[tuple[int, int, bytes]] = []


def provide_buffer(buffer: Any, size: Any) -> None:
    buffers.append(ctypes.create_string_buffer(1 << 16))
    buffer[0], size[0] = ctypes.addressof(buffers[-1]), len(buffers[-1])


def read_buffer(buffer: int, _size: int, used: int) -> None:
    record = POINTER(Kernel)()
    while used and PTI.ptiViewGetNextRecord(c_void_p(buffer), c_size_t(used), byref(record)) == 0:
        if record[0].view_kind == VIEW_DEVICE_GPU_KERNEL:
            records.append((record[0].start, record[0].end, record[0].name))


CALLBACKS = (
    CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t))(provide_buffer),
    CFUNCTYPE(None, c_void_p, c_size_t, c_size_t)(read_buffer),
)


def call(function: str, *arguments: object) -> None:
    if result := getattr(PTI, function)(*arguments):
        raise RuntimeError(f"{function} gave {result}")


def kernels() -> str:
    call("ptiViewSetCallbacks", *CALLBACKS)
    call("ptiViewEnable", VIEW_DEVICE_GPU_KERNEL)
    # PTI must be there before Level Zero starts.
    import dpnp

    expected = numpy.arange(4096, dtype=numpy.float32)
    values = dpnp.asarray(expected, device="level_zero:gpu")
    before = PTI.ptiViewGetTimestamp()
    for _ in range(KERNELS):
        values, expected = values + values, expected + expected
    values.sycl_queue.wait()
    after = PTI.ptiViewGetTimestamp()
    call("ptiViewDisable", VIEW_DEVICE_GPU_KERNEL)
    call("ptiFlushAllViews")

    close(dpnp.asnumpy(values), expected, 0)
    spans = sorted((start, end) for start, end, name in records if b"add" in name)
    require(len(spans) == KERNELS, f"{len(spans)} of {KERNELS} kernels, in {records}")
    within = all(before - CLOCK_ERROR < start < end < after + CLOCK_ERROR for start, end in spans)
    require(within, f"the times {spans} don't lie between {before} and {after}")
    in_turn = all(end - CLOCK_ERROR < start for (_, end), (start, _) in pairwise(spans))
    require(in_turn, f"kernels that depend on one another overlap: {spans}")
    return f"{KERNELS} of {KERNELS} recorded, with their names and times"


if __name__ == "__main__":
    run({"kernels": kernels})
