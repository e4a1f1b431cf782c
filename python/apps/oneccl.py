"""oneCCL's allreduce of device memory between two processes, each on a card of its own."""

import ctypes
import multiprocessing
import os
import sys
from ctypes import byref, c_size_t, c_void_p
from multiprocessing.connection import Connection, wait

import dpctl
import dpctl.memory
import numpy
from loaded_adapters import loaded_adapters
from numpy.typing import NDArray

from apps.checks import close, require, run

RANKS = 2
# oneCCL picks its algorithm by the size.
COUNTS = [1000, 1 << 20]
FLOAT32, SUM = 7, 0
# The ranks meet without MPI's launcher, and use no network but the loopback interface.
SETTINGS = {
    "CCL_ATL_TRANSPORT": "ofi",
    "CCL_PROCESS_LAUNCHER": "none",
    "CCL_LOCAL_SIZE": str(RANKS),
    "CCL_KVS_IFACE": "lo",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "FI_PROVIDER_PATH": f"{sys.prefix}/lib",
    "CCL_ROOT": sys.prefix,
}


class UniqueId(ctypes.Structure):
    _fields_ = (("data", ctypes.c_ubyte * 4096),)


def values(rank: int, count: int) -> NDArray[numpy.float32]:
    """Whole numbers, whose sum is exact."""
    return numpy.random.default_rng(rank).integers(1, 1000, count).astype(numpy.float32)


def be_rank(rank: int, peer: Connection, parent: Connection) -> None:
    os.environ.update(SETTINGS, CCL_LOCAL_RANK=str(rank))
    library = ctypes.CDLL("libccl.so.2")

    def call(function: str, *arguments: object) -> None:
        if result := getattr(library, function)(*arguments):
            raise RuntimeError(f"{function} gave {result}")

    queue = dpctl.SyclQueue(f"level_zero:gpu:{rank}", property="in_order")
    unique_id, communicator = UniqueId(), c_void_p()
    if rank == 0:
        call("onecclGetUniqueId", byref(unique_id))
        peer.send(bytes(unique_id))
    else:
        unique_id = UniqueId.from_buffer_copy(peer.recv())
    call("onecclSetDevice", rank)
    call("onecclCommInitRank", byref(communicator), c_size_t(RANKS), unique_id, rank)
    sums, stream = [], c_void_p(queue.addressof_ref())
    memory = [dpctl.memory.MemoryUSMDevice(4 * max(COUNTS), queue=queue) for _ in range(2)]
    pointers = [c_void_p(each.__sycl_usm_array_interface__["data"][0]) for each in memory]
    for count in COUNTS:
        memory[0].copy_from_host(values(rank, count).view(numpy.uint8))
        call("onecclAllReduce", *pointers, c_size_t(count), FLOAT32, SUM, communicator, stream)
        queue.wait()
        sums.append(memory[1].copy_to_host().view(numpy.float32)[:count])
    call("onecclCommDestroy", communicator)
    parent.send((sums, loaded_adapters()))


def allreduce() -> str:
    # Each rank inherits this choice of adapter, which the report names.
    dpctl.SyclDevice(f"level_zero:gpu:{RANKS - 1}")
    spawn = multiprocessing.get_context("spawn")
    ranks = {}
    for rank, peer in enumerate(spawn.Pipe()):
        answer, parent = spawn.Pipe(duplex=False)
        ranks[answer] = spawn.Process(target=be_rank, args=(rank, peer, parent), daemon=True)
        ranks[answer].start()
        parent.close()
    # As they come, since a rank waits for ever for one that has crashed, which raises here.
    pending, results = list(ranks), []
    while pending:
        ready = wait(pending)
        results += [answer.recv() for answer in pending if answer in ready]
        pending = [answer for answer in pending if answer not in ready]
    for process in ranks.values():
        process.join()
        if process.exitcode:
            raise RuntimeError(f"a rank ended with {process.exitcode}")
    for sums, adapters in results:
        require(adapters == loaded_adapters(), f"a rank loaded {adapters}")
        for actual, count in zip(sums, COUNTS, strict=True):
            close(actual, numpy.sum([values(rank, count) for rank in range(RANKS)], axis=0), 0)
    return f"both ranks have the exact sums of {' and '.join(map(str, COUNTS))} values"


if __name__ == "__main__":
    run({"allreduce": allreduce}, need_launches=False)
