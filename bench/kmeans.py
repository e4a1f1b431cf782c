"""A memory trace: k-means in dpnp, whose temporaries have many sizes. Prints `peak BYTES`."""

import ctypes
import os
from typing import Any

import dpnp
import numpy

POINTS = 400_000
FEATURES = 8
CLUSTERS = 8
STEPS = 5


def step(points: Any, centres: Any) -> Any:
    distances = dpnp.stack([((points - centre) ** 2).sum(axis=1) for centre in centres])
    nearest = distances.argmin(axis=0)
    return dpnp.stack([points[nearest == cluster].mean(axis=0) for cluster in range(CLUSTERS)])


def main() -> None:
    data = numpy.random.default_rng(0).random((POINTS, FEATURES), dtype=numpy.float32)
    points = dpnp.asarray(data, device="level_zero:gpu")
    centres = points[:CLUSTERS]
    for _ in range(STEPS):
        centres = step(points, centres)
    dpnp.asnumpy(centres)

    peak = ctypes.CDLL(os.environ["ZE_ENABLE_ALT_DRIVERS"]).softGpuPeakBytes
    peak.restype = ctypes.c_uint64
    print("peak", peak())


if __name__ == "__main__":
    main()
