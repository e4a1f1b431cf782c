"""llama.cpp generates greedy tokens with every layer on the GPU, against NumPy's forward pass.

Two right backends may part at a token whose rival is close, since each rounds activations in its
own way. So NumPy is given the tokens that llama.cpp chose, and each step's logits are compared.
"""

import hashlib
import os
import re
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy
from cyllama.llama import llama_cpp as llama

from apps.checks import require, run, say
from apps.llama_reference import Reference


class Case(NamedTuple):
    weights: str
    prompt: str
    tokens: int
    # Of the root mean square error of the logits, whose own spread is about 4.
    tolerance: float


SHORT = "The capital of France is"
LONG = "The Eiffel Tower is a tower of wrought iron. It stands in the city of"
CASES = {
    # For up to eight tokens, llama.cpp may round each product's input to 8 bits. Done in NumPy,
    # that alone gives an error of 0.12, and of 0.46 with 4-bit weights.
    "Q8_0": Case("Q8_0", SHORT, 8, 0.25),
    "Q4_0": Case("Q4_0", SHORT, 8, 0.5),
    # For more, it calls oneMKL's product of floats.
    "long prompt": Case("Q4_0", LONG, 1, 0.02),
}
# No single logit may be off by more than this many tolerances.
OUTLIER = 10
# A token may differ from NumPy's choice only if NumPy has it within this many tolerances of that.
RIVAL = 2

log: list[str] = []


def keep_log(_level: int, text: str) -> None:
    log.append(text)
    print(text, end="", flush=True)


def load(file: Path) -> Any:
    log.clear()
    model_options, context_options = llama.LlamaModelParams(), llama.LlamaContextParams()
    model_options.n_gpu_layers, context_options.n_ctx = 99, 256
    context = llama.LlamaContext(llama.LlamaModel(str(file), model_options), context_options)
    if not re.search(r"offloaded (\d+)/\1 layers", "".join(log)):
        raise RuntimeError("not every layer is offloaded")
    return context


def compare(reference: Reference, tokens: list[int], logits: Any, tolerance: float) -> str:
    """`logits` has a row for each of the last tokens."""

    def expected(lost_layer: int | None) -> Any:
        return reference.logits(tokens[:-1], lost_layer)[-len(logits) :]

    def errors(rows: Any) -> Any:
        # A shift of a whole row changes no probability.
        return logits - rows - (logits - rows).mean(axis=1, keepdims=True)

    right = expected(None)
    error, worst = errors(right).std(), abs(errors(right)).max()
    with_fault = errors(expected(reference.layers // 2)).std()
    require(error <= tolerance, f"the logits are off by {error:.3f}, above {tolerance}")
    require(worst <= OUTLIER * tolerance, f"a logit is off by {worst:.1f}")
    require(with_fault > tolerance, f"a lost layer would pass, being off by {with_fault:.2f}")
    behind = (right.max(axis=1) - right[range(len(right)), logits.argmax(axis=1)]).max()
    require(behind <= RIVAL * tolerance, f"a token is {behind:.2f} behind NumPy's choice")
    same = numpy.sum(right.argmax(axis=1) == logits.argmax(axis=1))
    return (
        f"{same} of {len(logits)} tokens are NumPy's choice, logits off by {error:.3f} "
        f"({with_fault:.2f} with a lost layer)"
    )


def generate(name: str) -> str:
    start, cpu_start = time.monotonic(), time.process_time()
    case = CASES[name]
    file = Path(os.environ["MODELS"], f"{case.weights}.gguf")
    context = load(file)
    vocabulary = context.model.get_vocab()
    tokens = vocabulary.tokenize(case.prompt, add_special=False, parse_special=False)
    decoded, steps, times = 0, [], []
    for _ in range(case.tokens):
        context.decode(llama.llama_batch_get_one(tokens[decoded:], decoded))
        decoded = len(tokens)
        steps.append(numpy.array(context.get_logits_ith(-1)))
        tokens.append(int(steps[-1].argmax()))
        times.append((time.monotonic() - start, time.process_time() - cpu_start))
    logits = numpy.array(steps)
    # Every adapter runs the same kernels, so a fault that is within the tolerance shows here.
    say("exact", f"{name}: {hashlib.sha256(logits.tobytes()).hexdigest():.16}")
    findings = compare(Reference(file), tokens, logits, case.tolerance)
    first = "first token after {:.0f} s ({:.0f} s of CPU time)".format(*times[0])
    return f"{vocabulary.detokenize(tokens)!r}, {findings}, {first}"


if __name__ == "__main__":
    llama.set_log_callback(keep_log)
    llama.ggml_backend_load_all()
    run({name: partial(generate, name) for name in CASES})
