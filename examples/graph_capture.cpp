// Two queues' commands are captured into the driver's own graph, with a fork and a join, and the
// graph is replayed.

#include <algorithm>
#include <iostream>

#include <sycl/sycl.hpp>

namespace experimental = sycl::ext::oneapi::experimental;

int main() {
  sycl::device device{sycl::gpu_selector_v};
  sycl::context context{device};
  sycl::queue first{context, device, sycl::property::queue::in_order{}};
  sycl::queue second{context, device, sycl::property::queue::in_order{}};

  constexpr size_t count = 1024;
  int *input = sycl::malloc_host<int>(count, first);
  int *output = sycl::malloc_host<int>(2 * count, first);
  int *staged = sycl::malloc_device<int>(count, first);
  int wrong = 0;
  try {
    experimental::command_graph graph{
        context, device, {experimental::property::graph::enable_native_recording{}}};
    graph.begin_recording(first);
    auto fork = first.copy(input, staged, count);
    auto join = second.copy(staged, output + count, count, fork);
    first.copy(staged, output, count);
    first.ext_oneapi_submit_barrier({join});
    graph.end_recording();

    auto executable = graph.finalize();
    for (int round = 1; round <= 3; round++) {
      std::fill_n(input, count, round);
      first.ext_oneapi_graph(executable).wait();
      wrong += 2 * count - std::count(output, output + 2 * count, round);
    }
    std::cout << (wrong ? "wrong values" : "ok: three replays of a fork and a join") << '\n';
  } catch (const sycl::exception &error) {
    std::cout << "unsupported: " << error.what() << '\n';
  }
  for (int *memory : {input, output, staged})
    sycl::free(memory, context);
  return wrong != 0;
}
