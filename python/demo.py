"""Lets heat spread over a plate with dpnp on a Level Zero GPU, and checks it against NumPy."""

import argparse
import sys
from types import ModuleType
from typing import Any

import dpctl
import dpnp
import numpy
from loaded_adapters import loaded_adapters

SIZE = 256
STEPS = 100
TOLERANCE = 1e-4


def simulate(xp: ModuleType, plate: Any) -> dict[str, Any]:
    """Runs on the arrays of either library. Each step depends on the one before."""
    for _ in range(STEPS):
        neighbours = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
        plate[1:-1, 1:-1] = 0.5 * plate[1:-1, 1:-1] + 0.125 * neighbours
    return {
        f"temperatures after {STEPS} steps": plate,
        "mean of each row": xp.mean(plate, axis=1),
        "ten hottest points": xp.sort(plate.reshape(-1))[-10:],
        "cumulative heat on the diagonal": xp.cumsum(xp.diagonal(plate)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--expect-adapter", metavar="FILE", help="fail if another one serves")
    expected_adapter = parser.parse_args().expect_adapter

    try:
        device = dpctl.SyclDevice("level_zero:gpu")
    except dpctl.SyclDeviceCreationError:
        sys.exit("SYCL finds no level_zero:gpu device; UR_LOG_LOADER=level:debug may tell why")
    adapters = loaded_adapters()
    print(f"device:  {device.name} ({device.filter_string})")
    print(f"adapter: {', '.join(adapters)}", flush=True)
    if expected_adapter and adapters != [expected_adapter]:
        sys.exit(f"expected {expected_adapter} alone")

    plate = numpy.random.default_rng(0).uniform(1, 100, (SIZE, SIZE)).astype(numpy.float32)
    on_device = simulate(dpnp, dpnp.asarray(plate, device=device))
    on_host = simulate(numpy, plate.copy())

    all_agree = True
    for name, expected in on_host.items():
        error = numpy.max(numpy.abs(dpnp.asnumpy(on_device[name]) / expected - 1))
        agrees = bool(error <= TOLERANCE)
        all_agree &= agrees
        print(f"{'ok' if agrees else 'WRONG':5} {name}: relative error {error:.1e}")
    if not all_agree:
        sys.exit("dpnp and NumPy disagree")
    print("dpnp and NumPy agree")


if __name__ == "__main__":
    main()
