"""Times one token of llama.cpp, and prints it as `measure.hpp` prints a case.

It takes the arguments of the other programs. The case `token_calls` times `replay.cpp`'s replay.
"""

import ctypes
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

WARM_UP = 20
TOKENS = 200
ANY_TOKEN = 504


def nanoseconds_of_our_threads() -> int:
    tasks = Path("/proc/self/task").iterdir()
    ours = (task for task in tasks if (task / "comm").read_text().startswith("ur-l0-"))
    return sum(int((task / "schedstat").read_text().split()[0]) for task in ours)


def warm_decoder() -> Callable[[], int]:
    """Returns a function that decodes the next token, and gives the nanoseconds that it took."""
    # Not before now, since SYCL must be loaded after the library that records its calls.
    from cyllama.llama import llama_cpp as llama

    llama.disable_logging()
    llama.ggml_backend_load_all()
    model_options, context_options = llama.LlamaModelParams(), llama.LlamaContextParams()
    model_options.n_gpu_layers, context_options.n_ctx = 99, 256
    model = llama.LlamaModel(str(Path(os.environ["MODELS"], "Q4_0.gguf")), model_options)
    context = llama.LlamaContext(model, context_options)
    positions = iter(range(context_options.n_ctx))

    def decode() -> int:
        start = time.perf_counter_ns()
        context.decode(llama.llama_batch_get_one([ANY_TOKEN], next(positions)))
        context.synchronize()
        return time.perf_counter_ns() - start

    for _ in range(WARM_UP):
        decode()
    return decode


def run(case: str) -> None:
    decode = warm_decoder()
    before = nanoseconds_of_our_threads()
    median = statistics.median(decode() for _ in range(TOKENS))
    aside = (nanoseconds_of_our_threads() - before) / TOKENS
    resident_kib = 4 * int(Path("/proc/self/statm").read_text().split()[1])
    print(case, median + aside, resident_kib)


def replay(case: str, folder: Path) -> None:
    recorder = ctypes.CDLL(str(folder / "replay"), ctypes.RTLD_GLOBAL)
    decode = warm_decoder()
    recorder.start_recording()
    decode()
    recorder.replay(case.encode())


def main() -> None:
    _mode, folder, case = sys.argv[1:]
    if case == "token_calls":
        replay(case, Path(folder))
    else:
        run(case)


if __name__ == "__main__":
    main()
