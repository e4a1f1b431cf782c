"""dpnp's `linalg` and `fft`, which oneMKL serves, against NumPy's."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import dpnp
import numpy

from apps.checks import close, run

NOISE = numpy.random.default_rng(0).uniform(-1, 1, (48, 48))
# Symmetric, positive definite and well conditioned.
MATRIX = (NOISE @ NOISE.T / 48 + numpy.eye(48)).astype(numpy.float32)

Computation = Callable[[ModuleType, Any], Any]
COMPUTATIONS: dict[str, Computation] = {
    "matmul": lambda xp, a: xp.matmul(a, a[:, :20]),
    "linalg.cholesky": lambda xp, a: xp.linalg.cholesky(a),
    "linalg.solve": lambda xp, a: xp.linalg.solve(a, a[:, :3] + 1),
    "linalg.inv": lambda xp, a: xp.linalg.inv(a),
    "linalg.det": lambda xp, a: xp.linalg.det(a),
    # The signs of its rows are arbitrary.
    "linalg.qr": lambda xp, a: xp.abs(xp.linalg.qr(a, mode="r")),
    "linalg.eigvalsh": lambda xp, a: xp.linalg.eigvalsh(a),
    "linalg.svd": lambda xp, a: xp.linalg.svd(a, compute_uv=False),
    "fft.fft": lambda xp, a: xp.fft.fft(a[0, :32] + 1j * a[1, :32]),
    "fft.rfft": lambda xp, a: xp.fft.rfft(a),
    "fft.ifft2": lambda xp, a: xp.fft.ifft2(a + 1j),
}


def check(computation: Computation) -> str:
    actual = computation(dpnp, dpnp.asarray(MATRIX, device="level_zero:gpu"))
    return close(dpnp.asnumpy(actual), computation(numpy, MATRIX.astype(float)), 1e-4)


if __name__ == "__main__":
    run({name: partial(check, computation) for name, computation in COMPUTATIONS.items()})
