// Level Zero's handles, taken from SYCL's objects and wrapped in them.

#include <level_zero/ze_api.h>

#include "kernels.hpp"

#include <sycl/ext/oneapi/backend/level_zero.hpp>

#define ZE(...) CHECK((__VA_ARGS__) == ZE_RESULT_SUCCESS)

constexpr auto level_zero = sycl::backend::ext_oneapi_level_zero;
using sycl::ext::oneapi::level_zero::ownership;
using sycl::property::queue::in_order;

template <typename T> auto native(const T &object) { return sycl::get_native<level_zero>(object); }

static sycl::queue immediate_queue() {
  return cases::queue({in_order{}, sycl::ext::intel::property::queue::immediate_command_list{}});
}

static ze_command_list_handle_t immediate_list(sycl::queue &queue) {
  ze_command_queue_desc_t desc{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC};
  desc.flags = ZE_COMMAND_QUEUE_FLAG_IN_ORDER;
  desc.mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS;
  ze_command_list_handle_t list;
  ZE(zeCommandListCreateImmediate(native(queue.get_context()), native(queue.get_device()), &desc, &list));
  return list;
}

static void fill(ze_command_list_handle_t list, int *number, int value) {
  ZE(zeCommandListAppendMemoryFill(list, number, &value, sizeof value, sizeof value, nullptr, 0, nullptr));
}

// An event that the host signals.
struct Gate {
  ze_event_pool_handle_t pool;
  ze_event_handle_t handle;
  std::optional<sycl::event> event;

  Gate(sycl::queue &queue) {
    ze_event_pool_desc_t of_pool{ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, nullptr, ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1};
    ZE(zeEventPoolCreate(native(queue.get_context()), &of_pool, 0, nullptr, &pool));
    ze_event_desc_t desc{ZE_STRUCTURE_TYPE_EVENT_DESC, nullptr, 0, ZE_EVENT_SCOPE_FLAG_HOST, ZE_EVENT_SCOPE_FLAG_HOST};
    ZE(zeEventCreate(pool, &desc, &handle));
    event = sycl::make_event<level_zero>({handle, ownership::keep}, queue.get_context());
  }
  ~Gate() {
    event.reset();
    ZE(zeEventDestroy(handle));
    ZE(zeEventPoolDestroy(pool));
  }
  void open() { ZE(zeEventHostSignal(handle)); }
};

CASE(a_platform_and_a_device_come_back_from_their_handles) {
  auto device = cases::queue().get_device();
  CHECK(sycl::make_platform<level_zero>(native(device.get_platform())) == device.get_platform());
  CHECK(sycl::make_device<level_zero>(native(device)) == device);
}

CASE(a_native_context_is_kept_or_transferred) {
  auto device = cases::queue().get_device();
  for (auto owner : {ownership::keep, ownership::transfer}) {
    ze_context_desc_t desc{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_context_handle_t handle;
    ZE(zeContextCreate(native(device.get_platform()), &desc, &handle));
    {
      sycl::queue queue{sycl::make_context<level_zero>({handle, {device}, owner}), device};
      CHECK(native(queue.get_context()) == handle);
      Usm<int> numbers{queue, {1, 2}};
      CHECK_SAME(numbers.read({queue.fill(numbers.data, 3, 1)}), {3, 2});
    }
    if (owner == ownership::keep)
      ZE(zeContextDestroy(handle));
  }
}

CASE(a_native_list_becomes_a_queue) {
  auto queue = cases::queue();
  Usm<int> number{queue, {0}};
  auto list = immediate_list(queue);
  {
    auto wrapped = sycl::make_queue<level_zero>({list, queue.get_device(), ownership::keep, in_order{}}, queue.get_context());
    fill(list, number.data, 1);
    shift_in(wrapped, number, 2).wait();
  }
  ZE(zeCommandListHostSynchronize(list, UINT64_MAX));
  ZE(zeCommandListDestroy(list));
  CHECK_SAME(number.read(), {12});
}

CASE(a_native_command_queue_becomes_a_queue) {
  auto queue = cases::queue();
  ze_command_queue_desc_t desc{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC};
  ze_command_queue_handle_t handle;
  ZE(zeCommandQueueCreate(native(queue.get_context()), native(queue.get_device()), &desc, &handle));
  auto wrapped = sycl::make_queue<level_zero>({handle, queue.get_device(), ownership::transfer}, queue.get_context());
  check_order(wrapped, [](auto event) { return event; });
}

CASE(the_program_appends_to_a_queues_list) {
  auto queue = immediate_queue();
  Usm<int> number{queue, {0}};
  auto list = std::get<ze_command_list_handle_t>(native(queue));
  fill(list, number.data, 1);
  ZE(zeCommandListHostSynchronize(list, UINT64_MAX));
  CHECK_SAME(number.read({shift_in(queue, number, 2)}), {12});
}

// The software GPU reports a breach if the adapter calls into the list during an append.
CASE(allocations_leave_a_list_alone_that_the_program_holds) {
  auto queue = immediate_queue();
  Usm<int> number{queue, {0}};
  auto list = std::get<ze_command_list_handle_t>(native(queue));
  std::atomic<bool> is_done = false;
  std::thread allocator{[&, context = queue.get_context(), device = queue.get_device()] {
    while (!is_done)
      sycl::free(sycl::malloc_device(1 << 20, device, context), context);
  }};
  for (int value = 1; value <= 1000; value++)
    fill(list, number.data, value);
  is_done = true;
  allocator.join();
  ZE(zeCommandListHostSynchronize(list, UINT64_MAX));
  CHECK_SAME(number.read(), {1000});
}

QUEUE_CASE(a_native_event_holds_up_a_kernel) {
  Gate gate{queue};
  Usm<int> number{queue, {0}, alloc::host};
  auto later = shift_in(queue, number, 2, {*gate.event});
  *number.data = 1;
  gate.open();
  CHECK_SAME(number.read({later}), {12});
}

CASE(the_submission_time_of_a_pending_command_comes_at_once) {
  using namespace sycl::info::event_profiling;
  auto queue = cases::queue({sycl::property::queue::enable_profiling{}, in_order{}});
  Gate gate{queue};
  Usm<int> number{queue, {0}};
  auto pending = shift_in(queue, number, 1, {*gate.event});
  auto submitted = pending.get_profiling_info<command_submit>();
  gate.open();
  CHECK(0 < submitted && submitted <= pending.get_profiling_info<command_start>());
}

CASE(so_does_that_of_a_pending_tag_and_graph) {
  using namespace sycl::info::event_profiling;
  auto queue = cases::queue({sycl::property::queue::enable_profiling{}, in_order{}});
  // Intel's v2 hangs.
  NEEDS(!is_battlemage(queue) && queue.get_device().has(sycl::aspect::ext_oneapi_limited_graph));
  Gate gate{queue};
  Usm<int> number{queue, {0}};
  ext::command_graph graph{queue};
  graph.add([&](sycl::handler &handler) { handler.parallel_for(sycl::range{1}, ShiftIn{number.data, 2}); });
  auto executable = graph.finalize(ext::property::graph::enable_profiling{});
  shift_in(queue, number, 1, {*gate.event});
  for (auto pending : {ext::submit_profiling_tag(queue), queue.ext_oneapi_graph(executable)})
    CHECK(0 < pending.get_profiling_info<command_submit>());
  gate.open();
  CHECK_SAME(number.read(), {12});
}

QUEUE_CASE(the_host_waits_for_an_events_handle) {
  Usm<int> number{queue, {1}, alloc::host};
  auto event = shift_in(queue, number, 2);
  ZE(zeEventHostSynchronize(native(event), UINT64_MAX));
  CHECK(*number.data == 12);
}

QUEUE_CASE(native_memory_is_usm_and_becomes_a_buffer) {
  auto context = queue.get_context();
  ze_device_mem_alloc_desc_t desc{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  void *memory;
  ZE(zeMemAllocDevice(native(context), &desc, 3 * sizeof(int), 0, native(queue.get_device()), &memory));
  CHECK(sycl::get_pointer_type(memory, context) == alloc::device);
  queue.fill(memory, 4, 3).wait();
  auto buffer = sycl::make_buffer<level_zero, int, 1>({memory, ownership::transfer}, context);
  queue.submit([&](sycl::handler &handler) {
    sycl::accessor numbers{buffer, handler};
    handler.single_task([=] { numbers[2] += numbers[0]; });
  });
  sycl::host_accessor seen{buffer, sycl::read_only};
  CHECK_SAME(std::vector<int>(seen.begin(), seen.end()), {4, 4, 8});
}

QUEUE_CASE(a_host_task_writes_a_buffers_native_memory) {
  std::vector<int> values{1, 2};
  auto list = immediate_list(queue);
  {
    sycl::buffer buffer{values};
    queue.submit([&](sycl::handler &handler) {
      sycl::accessor numbers{buffer, handler};
      handler.host_task([=](sycl::interop_handle interop) {
        fill(list, static_cast<int *>(interop.get_native_mem<level_zero>(numbers)), 7);
        ZE(zeCommandListHostSynchronize(list, UINT64_MAX));
      });
    });
  }
  ZE(zeCommandListDestroy(list));
  CHECK_SAME(values, {7, 2});
}

QUEUE_CASE(an_interop_tasks_exception_is_reported) {
  queue.submit([](sycl::handler &handler) {
    handler.host_task([](sycl::interop_handle) { throw sycl::exception{sycl::errc::accessor}; });
  });
  auto error = thrown_by([&] { queue.wait_and_throw(); });
  CHECK(error && error->code() == sycl::errc::accessor);
}

extern "C" SYCL_EXTERNAL SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((ext::nd_range_kernel<1>)) void add(int *number, int amount) {
  *number += amount;
}

// A kernel of a module that Level Zero makes from the binary of SYCL's own.
static std::pair<sycl::kernel, ze_kernel_handle_t> native_add(sycl::queue &queue) {
  auto context = queue.get_context();
  auto own = ext::get_kernel_bundle<add, sycl::bundle_state::executable>(context);
  auto own_module = native(own).at(0);
  size_t size = 0;
  ZE(zeModuleGetNativeBinary(own_module, &size, nullptr));
  std::vector<uint8_t> binary(size);
  ZE(zeModuleGetNativeBinary(own_module, &size, binary.data()));

  ze_module_desc_t of_module{ZE_STRUCTURE_TYPE_MODULE_DESC, nullptr, ZE_MODULE_FORMAT_NATIVE, size, binary.data()};
  ze_module_handle_t module;
  ZE(zeModuleCreate(native(context), native(queue.get_device()), &of_module, &module, nullptr));
  ze_kernel_desc_t desc{ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, ext::get_kernel_id<add>().get_name()};
  ze_kernel_handle_t kernel;
  ZE(zeKernelCreate(module, &desc, &kernel));
  auto bundle = sycl::make_kernel_bundle<level_zero, sycl::bundle_state::executable>({module, ownership::transfer}, context);
  return {sycl::make_kernel<level_zero>({bundle, kernel, ownership::transfer}, context), kernel};
}

QUEUE_CASE(a_native_kernel_takes_sycls_arguments) {
  Usm<int> number{queue, {1}};
  auto kernel = native_add(queue).first;
  auto ran = queue.submit([&](sycl::handler &handler) {
    handler.set_args(number.data, 2);
    handler.parallel_for(sycl::nd_range<1>{1, 1}, kernel);
  });
  CHECK_SAME(number.read({ran}), {3});
}

QUEUE_CASE(a_native_kernel_keeps_its_native_arguments) {
  Usm<int> number{queue, {1}};
  auto kernel = native_add(queue);
  int amount = 4;
  ZE(zeKernelSetArgumentValue(kernel.second, 0, sizeof number.data, &number.data));
  ZE(zeKernelSetArgumentValue(kernel.second, 1, sizeof amount, &amount));
  auto ran = queue.submit([&](sycl::handler &handler) { handler.parallel_for(sycl::nd_range<1>{1, 1}, kernel.first); });
  CHECK_SAME(number.read({ran}), {5});
}
