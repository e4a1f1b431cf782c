"""Times one token of llama.cpp, and prints it as `measure.hpp` prints a case."""

import os
import statistics
import time
from pathlib import Path

from cyllama.llama import llama_cpp as llama

WARM_UP = 20
TOKENS = 200
ANY_TOKEN = 504


def nanoseconds_of_our_threads() -> int:
    tasks = Path("/proc/self/task").iterdir()
    ours = (task for task in tasks if (task / "comm").read_text().startswith("ur-l0-"))
    return sum(int((task / "schedstat").read_text().split()[0]) for task in ours)


def main() -> None:
    llama.disable_logging()
    llama.ggml_backend_load_all()
    model_options, context_options = llama.LlamaModelParams(), llama.LlamaContextParams()
    model_options.n_gpu_layers, context_options.n_ctx = 99, 256
    model = llama.LlamaModel(str(Path(os.environ["MODELS"], "Q4_0.gguf")), model_options)
    context = llama.LlamaContext(model, context_options)

    def decode(position: int) -> int:
        start = time.perf_counter_ns()
        context.decode(llama.llama_batch_get_one([ANY_TOKEN], position))
        context.synchronize()
        return time.perf_counter_ns() - start

    for position in range(WARM_UP):
        decode(position)
    before = nanoseconds_of_our_threads()
    median = statistics.median(decode(WARM_UP + index) for index in range(TOKENS))
    aside = (nanoseconds_of_our_threads() - before) / TOKENS
    resident_kib = 4 * int(Path("/proc/self/statm").read_text().split()[1])
    print("token", median + aside, resident_kib)


if __name__ == "__main__":
    main()
