"""JAX on its oneAPI plugin, against NumPy."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import jax
import numpy

from apps.checks import close, run

# No size is a multiple of a sub-group.
LEFT = numpy.random.default_rng(0).uniform(-1, 2, (130, 70)).astype(numpy.float32)
RIGHT = numpy.random.default_rng(1).uniform(-1, 2, (70, 50)).astype(numpy.float32)

Computation = Callable[[ModuleType, Any, Any], Any]
COMPUTATIONS: dict[str, Computation] = {
    "elementwise": lambda xp, a, _: xp.tanh(a) * xp.exp(a) + xp.where(a > 0, a, a * a),
    "sum": lambda xp, a, _: xp.sum(a),
    "row sums": lambda xp, a, _: xp.sum(a, axis=1),
    "column maxima": lambda xp, a, _: xp.max(a, axis=0),
    "matrix product": lambda xp, a, b: xp.matmul(a, b),
}


def check(computation: Computation) -> str:
    operands = jax.device_put((LEFT, RIGHT), jax.devices("oneapi")[0])
    with jax.default_matmul_precision("highest"):
        actual = jax.jit(partial(computation, jax.numpy))(*operands)
    return close(actual, computation(numpy, LEFT.astype(float), RIGHT.astype(float)), 1e-5)


if __name__ == "__main__":
    checks = {name: partial(check, computation) for name, computation in COMPUTATIONS.items()}
    run(checks, linked="libur_adapter_level_zero.so")
