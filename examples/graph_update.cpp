// Records a SYCL graph, replays it, points it at other data with an update, and replays it again.

#include <algorithm>
#include <iostream>

#include <level_zero/ze_api.h>
#include <sycl/ext/oneapi/backend/level_zero.hpp>
#include <sycl/sycl.hpp>

#include "spirv.hpp"

namespace graphs = sycl::ext::oneapi::experimental;
constexpr auto level_zero = sycl::backend::ext_oneapi_level_zero;
constexpr size_t count = 256;

constexpr auto source = R"(
  kernel void advance(global int *data, int amount) {
    data[get_global_id(0)] = 2 * data[get_global_id(0)] + amount;
  })";

#define CHECK(condition) ((condition) ? void() : throw std::runtime_error("failed: " #condition))

sycl::kernel build_kernel(const sycl::queue &queue) {
  constexpr auto transfer = sycl::ext::oneapi::level_zero::ownership::transfer;
  auto context = queue.get_context();
  auto code = spirv(source);
  ze_module_desc_t module_desc{ZE_STRUCTURE_TYPE_MODULE_DESC, nullptr, ZE_MODULE_FORMAT_IL_SPIRV,
                               code.size(), code.data()};
  ze_module_handle_t module;
  CHECK(!zeModuleCreate(sycl::get_native<level_zero>(context),
                        sycl::get_native<level_zero>(queue.get_device()), &module_desc, &module,
                        nullptr));
  auto bundle = sycl::make_kernel_bundle<level_zero, sycl::bundle_state::executable>(
      {module, transfer}, context);

  ze_kernel_desc_t kernel_desc{ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, "advance"};
  ze_kernel_handle_t kernel;
  CHECK(!zeKernelCreate(module, &kernel_desc, &kernel));
  return sycl::make_kernel<level_zero>({bundle, kernel, transfer}, context);
}

// Two launches, of which the second needs the first: x becomes 4x + 2 * amount + 1.
auto record(sycl::queue &queue, const sycl::kernel &advance, int *data, int amount) {
  graphs::command_graph graph{queue.get_context(), queue.get_device()};
  auto launch = [&](int added, std::vector<sycl::event> after) {
    return queue.submit([&](sycl::handler &handler) {
      handler.depends_on(after);
      handler.set_args(data, added);
      handler.parallel_for(sycl::nd_range<1>{count, 64}, advance);
    });
  };
  graph.begin_recording(queue);
  launch(1, {launch(amount, {})});
  graph.end_recording();
  return graph;
}

bool all_are(const int *data, int value) { return std::count(data, data + count, value) == count; }

int main() {
  sycl::device device{sycl::gpu_selector_v};
  sycl::queue queue{sycl::context{device}, device};
  auto advance = build_kernel(queue);
  int *first = sycl::malloc_host<int>(2 * count, queue), *second = first + count;
  std::fill_n(first, 2 * count, 0);

  // Every device can replay a graph, but only some can update one.
  bool can_update = device.has(sycl::aspect::ext_oneapi_graph);
  auto recorded = record(queue, advance, first, 3);
  auto executable =
      can_update ? recorded.finalize(graphs::property::graph::updatable{}) : recorded.finalize();
  queue.ext_oneapi_graph(executable);
  queue.ext_oneapi_graph(executable).wait();
  CHECK(all_are(first, 4 * 7 + 7) && all_are(second, 0));

  if (can_update) {
    executable.update(record(queue, advance, second, 10));
    queue.ext_oneapi_graph(executable).wait();
    CHECK(all_are(first, 35) && all_are(second, 21));
  }
  sycl::free(first, queue);
  std::cout << (can_update ? "ok: a graph was replayed and updated on "
                           : "unsupported: a graph was replayed, but can't be updated on ")
            << device.get_info<sycl::info::device::name>() << '\n';
}
