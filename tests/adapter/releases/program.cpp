// A SYCL program that checks its own results, and that every oneAPI release can build.
//
// A SYCL compiler builds its kernels from this source. With g++ they come from the SPIR-V file in
// the first argument, and what needs device code in C++ is left out.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <numeric>

#include <sycl/sycl.hpp>

namespace ext = sycl::ext::oneapi::experimental;
constexpr size_t count = 256, group = 64;
const sycl::nd_range<1> everything{count, group};

#define CHECK(condition) ((condition) ? void() : throw std::runtime_error("failed: " #condition))

#ifdef __INTEL_LLVM_COMPILER
struct Kernels {
  Kernels(const sycl::context &, const char *) {}

  void add(sycl::handler &handler, int *data, int amount) {
    handler.parallel_for(everything, [=](auto item) { data[item.get_global_id(0)] += amount; });
  }

  void reverse(sycl::handler &handler, sycl::accessor<int> data, sycl::local_accessor<int> scratch) {
    handler.parallel_for(everything, [=](sycl::nd_item<1> item) {
      size_t local = item.get_local_id(0), global = item.get_global_id(0);
      scratch[local] = data[global];
      sycl::group_barrier(item.get_group());
      data[global] = scratch[group - 1 - local];
    });
  }
};
#else
struct Kernels {
  sycl::kernel_bundle<sycl::bundle_state::executable> bundle;
  sycl::kernel adding = bundle.ext_oneapi_get_kernel("add");
  sycl::kernel reversing = bundle.ext_oneapi_get_kernel("reverse");

  static auto read(const char *path) {
    std::ifstream file{path, std::ios::binary};
    std::vector<std::byte> code;
    for (char byte; file.get(byte);)
      code.push_back(std::byte(byte));
    return code;
  }

  static auto build(const sycl::context &context, const char *path) {
    auto source = ext::create_kernel_bundle_from_source(context, ext::source_language::spirv, read(path));
    return ext::build(source);
  }

  Kernels(const sycl::context &context, const char *path) : bundle{build(context, path)} {}

  void add(sycl::handler &handler, int *data, int amount) {
    handler.set_args(data, amount);
    handler.parallel_for(everything, adding);
  }

  void reverse(sycl::handler &handler, sycl::accessor<int> data, sycl::local_accessor<int> scratch) {
    handler.set_args(data, scratch);
    handler.parallel_for(everything, reversing);
  }
};
#endif

bool all_are(const int *data, int value) { return std::count(data, data + count, value) == count; }

// The test compares this line between the releases.
void describe(const sycl::device &device) {
  using namespace sycl::info::device;
  auto platform = device.get_platform();
  std::cout << "device: " << platform.get_info<sycl::info::platform::name>() << ' '
            << platform.get_info<sycl::info::platform::version>();
  auto show = [&](auto... queries) {
    ((std::cout << ", " << device.get_info<decltype(queries)>()), ...);
  };
  show(name{}, vendor{}, vendor_id{}, version{}, driver_version{}, max_compute_units{},
       max_work_group_size{}, max_num_sub_groups{}, global_mem_size{}, local_mem_size{},
       max_mem_alloc_size{}, max_parameter_size{}, native_vector_width_long{}, image2d_max_width{},
       profiling_timer_resolution{}, partition_max_sub_devices{});
  std::cout << ", " << uint64_t(device.get_info<ext::info::device::architecture>()) << '\n';
  // Up to 2026.1, SYCL lowers the adapter's answer to this.
  CHECK(device.get_info<ext::info::device::max_work_groups<3>>()[0] >= 0x7fffffff);
#ifdef __SYCL_ANY_DEVICE_HAS_ext_intel_xe_stack_count__
  // UR renumbered these queries.
  namespace xe = sycl::ext::intel::info::device;
  if (device.has(sycl::aspect::ext_intel_xe_stack_count))
    CHECK(device.get_info<xe::xe_stack_count>() * device.get_info<xe::xe_regions_per_stack>() *
              device.get_info<xe::xe_clusters_per_region>() *
              device.get_info<xe::xe_cores_per_cluster>() * device.get_info<xe::eus_per_xe_core>() ==
          device.get_info<xe::gpu_eu_count>());
#endif
  // SYCL throws if the query behind an aspect fails.
  CHECK(device.get_info<aspects>().size() > 10 && device.has(sycl::aspect::usm_shared_allocations));
}

void buffers_and_local_memory(sycl::queue &queue, Kernels &kernels) {
  std::vector<int> data(count);
  std::iota(data.begin(), data.end(), 0);
  {
    sycl::buffer<int> buffer{data.data(), count};
    for (int round = 0; round < 3; round++)
      queue.submit([&](sycl::handler &handler) {
        kernels.reverse(handler, {buffer, handler}, {group, handler});
      });
    sycl::host_accessor seen{buffer};
    CHECK(seen[0] == group - 1);
    seen[0] = -1;
  }
  CHECK(data[0] == -1);
  for (size_t i = 1; i < count; i++)
    CHECK(size_t(data[i]) == i / group * group + group - 1 - i % group);
}

void usm_and_events(sycl::queue &queue, Kernels &kernels) {
  int *on_device = sycl::malloc_device<int>(count, queue);
  int *shared = sycl::malloc_shared<int>(count, queue);
  std::fill_n(shared, count, 5);
  auto last = queue.copy(shared, on_device, count);
  for (int amount : {10, 200})
    last = queue.submit([&](sycl::handler &handler) {
      handler.depends_on(last);
      kernels.add(handler, on_device, amount);
    });
  queue.prefetch(shared, count * sizeof(int));
  auto copied = queue.copy(on_device, shared, count, queue.ext_oneapi_submit_barrier());
  bool was_right = false;
  queue.submit([&](sycl::handler &handler) {
    handler.depends_on(copied);
    handler.host_task([&] { was_right = all_are(shared, 215); });
  });
  queue.wait_and_throw();
  CHECK(was_right);
  using namespace sycl::info::event_profiling;
  CHECK(last.get_profiling_info<command_start>() <= last.get_profiling_info<command_end>());
  sycl::free(on_device, queue);
  sycl::free(shared, queue);
}

void graphs(sycl::queue &queue, Kernels &kernels) {
  int *first = sycl::malloc_host<int>(2 * count, queue), *second = first + count;
  std::fill_n(first, 2 * count, 0);
  auto record = [&](int *data, int amount) {
    ext::command_graph graph{queue.get_context(), queue.get_device()};
    auto start = graph.add([&](sycl::handler &handler) { kernels.add(handler, data, amount); });
    graph.add([&](sycl::handler &handler) { kernels.add(handler, data, 1); },
              {ext::property::node::depends_on(start)});
    return graph;
  };
  bool can_update = queue.get_device().has(sycl::aspect::ext_oneapi_graph);
  auto recorded = record(first, 10);
  auto graph = can_update ? recorded.finalize(ext::property::graph::updatable{}) : recorded.finalize();
  queue.ext_oneapi_graph(graph);
  queue.ext_oneapi_graph(graph).wait();
  CHECK(all_are(first, 22) && all_are(second, 0));
  if (can_update) {
    graph.update(record(second, 100));
    queue.ext_oneapi_graph(graph).wait();
    CHECK(all_are(first, 22) && all_are(second, 101));
    std::cout << "updated a graph\n";
  }
  sycl::free(first, queue);
}

constexpr size_t side = 16;
const sycl::range<3> whole{side, side, 1}, part{3, 2, 1};
sycl::range<3> at(size_t x, size_t y) { return {x, y, 0}; }

// Whether `out` is zero but for the part of `in` at (1, 2), which it has at (5, 4).
bool has_part(const std::vector<int> &out, const std::vector<int> &in) {
  for (size_t i = 0; i < count; i++) {
    size_t x = i % side - 5, y = i / side - 4;
    if (out[i] != (x < 3 && y < 2 ? in[(y + 2) * side + x + 1] : 0))
      return false;
  }
  return true;
}

// The host's rows are packed, whatever the pitch on the device.
void pitched_copies(sycl::queue &queue) {
  ext::image_descriptor shape{{side, side}, 1, sycl::image_channel_type::signed_int32};
  std::vector<int> in(count), out(count), raw(2 * count);
  std::iota(in.begin(), in.end(), 0);
  size_t pitch = 2 * side * sizeof(int);
  int *wide = sycl::malloc_device<int>(2 * count, queue);
  queue.ext_oneapi_copy(in.data(), wide, shape, pitch).wait();
  queue.copy(wide, raw.data(), 2 * count).wait();
  for (size_t i = 0; i < count; i++)
    CHECK(raw[i / side * 2 * side + i % side] == in[i]);
  queue.ext_oneapi_copy(wide, out.data(), shape, pitch).wait();
  CHECK(out == in);

  std::fill(out.begin(), out.end(), 0);
  queue.ext_oneapi_copy(in.data(), at(1, 2), wide, at(9, 3), shape, pitch, whole, part).wait();
  queue.ext_oneapi_copy(wide, at(9, 3), out.data(), at(5, 4), shape, pitch, whole, part).wait();
  CHECK(has_part(out, in));
  sycl::free(wide, queue);
}

// A rectangle goes from the host through pitched memory and two images, and back.
void bindless_copies(sycl::queue &queue) {
  pitched_copies(queue);
  ext::image_descriptor shape{{side, side}, 1, sycl::image_channel_type::signed_int32};
  std::vector<int> in(count), out(count);
  std::iota(in.begin(), in.end(), 0);
  ext::image_mem first{shape, queue}, second{shape, queue};
  auto a = first.get_handle(), b = second.get_handle();
#ifdef ONEAPI_2025_1
  // It can't copy between pitched memory and an image.
  queue.ext_oneapi_copy(in.data(), a, shape).wait();
  queue.ext_oneapi_copy(a, b, shape).wait();
  queue.ext_oneapi_copy(b, out.data(), shape).wait();
  CHECK(out == in);

  queue.ext_oneapi_copy(in.data(), at(1, 2), whole, b, at(9, 3), shape, part).wait();
  queue.ext_oneapi_copy(b, at(9, 3), shape, a, at(12, 12), shape, part).wait();
#else
  size_t pitch;
  void *near = ext::pitched_alloc_device(&pitch, shape, queue);
  void *far = ext::pitched_alloc_device(&pitch, shape, queue);

  queue.ext_oneapi_copy(in.data(), near, shape, pitch).wait();
  queue.ext_oneapi_copy(near, shape, pitch, a, shape).wait();
  queue.ext_oneapi_copy(a, shape, b, shape).wait();
  queue.ext_oneapi_copy(b, shape, far, shape, pitch).wait();
  queue.ext_oneapi_copy(far, out.data(), shape, pitch).wait();
  CHECK(out == in);

  queue.ext_oneapi_copy(in.data(), at(1, 2), whole, a, at(9, 3), shape, part).wait();
  queue.ext_oneapi_copy(a, at(9, 3), shape, b, at(4, 7), shape, part).wait();
  queue.ext_oneapi_copy(b, at(4, 7), shape, near, at(6, 1), shape, pitch, part).wait();
  queue.ext_oneapi_copy(near, at(6, 1), shape, pitch, far, at(2, 9), shape, pitch, part).wait();
  queue.ext_oneapi_copy(far, at(2, 9), shape, pitch, a, at(12, 12), shape, part).wait();
  sycl::free(near, queue);
  sycl::free(far, queue);
#endif
  std::fill(out.begin(), out.end(), 0);
  queue.ext_oneapi_copy(a, at(12, 12), shape, out.data(), at(5, 4), whole, part).wait();
  CHECK(has_part(out, in));
  std::cout << "copied bindless images\n";
}

#ifdef __INTEL_LLVM_COMPILER
constexpr sycl::specialization_id<int> factor{1};
class Scale;

void single_source(sycl::queue &queue) {
  int *data = sycl::malloc_shared<int>(count + 1, queue), *sum = data + count;
  std::fill_n(data, count + 1, 3);

  // Compiled and linked in two steps, with a constant.
  auto input = sycl::get_kernel_bundle<Scale, sycl::bundle_state::input>(queue.get_context());
  input.set_specialization_constant<factor>(7);
  auto linked = sycl::link(sycl::compile(input));
  queue.submit([&](sycl::handler &handler) {
    handler.use_kernel_bundle(linked);
    handler.parallel_for<Scale>(count, [=](sycl::id<1> i, sycl::kernel_handler constants) {
      data[i] *= constants.get_specialization_constant<factor>();
    });
  }).wait();
  CHECK(all_are(data, 21));

  auto total = sycl::reduction(sum, sycl::plus<>());
  queue.parallel_for(everything, total, [=](auto item, auto &to) { to += data[item.get_global_id(0)]; }).wait();
  CHECK(*sum == 3 + 21 * count);

  // A launch property.
  queue.submit([&](sycl::handler &handler) {
    ext::launch_config config{sycl::nd_range<1>{1, 1}, ext::properties{ext::use_root_sync}};
    ext::nd_launch(handler, config, [=](sycl::nd_item<1>) { *sum = -1; });
  }).wait();
  CHECK(*sum == -1);
  sycl::free(data, queue);
  std::cout << "ran single-source kernels\n";
}
#endif

int main(int, char **arguments) {
  sycl::device device{sycl::gpu_selector_v};
  CHECK(device.get_backend() == sycl::backend::ext_oneapi_level_zero);
  describe(device);
  sycl::context context{device};
  Kernels kernels{context, arguments[1]};
  using namespace sycl::property::queue;
  sycl::queue ordered{context, device, {in_order{}, enable_profiling{}}};
  for (auto queue : {ordered, sycl::queue{context, device, enable_profiling{}}}) {
    buffers_and_local_memory(queue, kernels);
    usm_and_events(queue, kernels);
  }
  sycl::queue queue{context, device};
  graphs(queue, kernels);
  if (device.has(sycl::aspect::ext_oneapi_bindless_images))
    bindless_copies(queue);
#ifdef __INTEL_LLVM_COMPILER
  single_source(queue);
#endif
  std::cout << "ok\n";
}
