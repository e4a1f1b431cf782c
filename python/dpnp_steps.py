"""Starts dpnp, has it build and launch kernels, and tells how far it got.

It checks no result, since the emulated device under Intel's driver skips kernels.
"""

import dpctl
import dpnp
import numpy


def reached(step: str) -> None:
    # In one write, and on a new line: another thread may be halfway through a line of its log.
    print(f"\nreached: {step}\n", end="", flush=True)


def main() -> None:
    devices = dpctl.get_devices(backend="level_zero")
    reached(f"a list of {len(devices)} devices")
    plate = dpnp.asarray(numpy.ones((64, 64), numpy.float32), device=devices[0])
    reached("a copy to the device")
    plate += dpnp.arange(64, dtype=plate.dtype, device=devices[0])
    reached("a constructor and an element-wise kernel")
    dpnp.sum(plate, axis=1)
    reached("a reduction")
    dpnp.sort(plate)
    reached("a sort")
    dpnp.asnumpy(plate.T[::2])
    reached("a strided copy to the host")
    dpnp.matmul(plate, plate).sycl_queue.wait()
    reached("oneMKL's matrix product")
    dpnp.asnumpy(2 * plate.to_device(devices[-1]))
    reached("a kernel on the last device")


if __name__ == "__main__":
    main()
