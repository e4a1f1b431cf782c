"""Checks dpnp against NumPy on the first and last Level Zero device, and on OpenCL beside them."""

import dpctl
import dpnp
import numpy

# These go to oneMKL, which copies host memory to the device without waiting for its producer.
CHAINED_ARITHMETIC = [
    lambda xp, x: xp.sin(x) + x * 2,
    lambda xp, x: xp.zeros_like(x) + xp.ones_like(x),
]
COMPUTATIONS = [
    lambda xp, x: x.sum(axis=0),
    lambda xp, x: xp.sort(x, axis=0),
    lambda xp, x: xp.cumsum(x, axis=1),
    lambda xp, x: x[x > 0.5],
    lambda xp, x: x.T.copy()[::2],
]

data = numpy.random.default_rng(1).random((300, 70), dtype="f4")
gpus = dpctl.get_devices(backend="level_zero")
for device in {gpus[0], gpus[-1]}:
    for kind in ("device", "shared", "host"):
        array = dpnp.asarray(data, device=device, usm_type=kind)
        for compute in COMPUTATIONS + (CHAINED_ARITHMETIC if kind != "host" else []):
            result = compute(dpnp, array).asnumpy()
            numpy.testing.assert_allclose(result, compute(numpy, data), rtol=1e-4)

# SYCL's own OpenCL back end shares the runtime that the software GPU loaded.
on_cpu = dpnp.asarray(data, device="opencl:cpu")
numpy.testing.assert_array_equal((on_cpu + on_cpu).asnumpy(), data + data)
print(gpus[0].sycl_platform.name)
