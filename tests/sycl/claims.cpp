// The paths that SYCL takes for capabilities which Intel's v1 adapter doesn't claim. There is no device code here.
// compilers: g++

#include "cases.hpp"

using sycl::aspect;
// One page.
constexpr size_t count = 4096;

static bool all_are(const char *data, char value) { return std::count(data, data + count, value) == count; }

// A second queue of the same kind, a block of device memory and one of host memory.
struct Rig {
  sycl::queue other;
  sycl::device device;
  sycl::context context;
  Usm<char> far, near;

  Rig(sycl::queue &queue)
      : other{queue.is_in_order() ? cases::queue(sycl::property::queue::in_order{}) : cases::queue()},
        device{queue.get_device()}, context{queue.get_context()}, far{queue, std::vector<char>(count)},
        near{queue, std::vector<char>(count), alloc::host} {}

  // Brings `value` to `near` by way of the device.
  sycl::event send(sycl::queue &through, int value) {
    return through.copy(far.data, near.data, count, through.memset(far.data, value, count));
  }
};

QUEUE_CASE(a_device_waits_for_all_its_queues) {
  Rig rig{queue};
  NEEDS(rig.device.has(aspect::ext_oneapi_device_wait));
  for (int round = 1; round <= 3; round++) {
    rig.other.copy(rig.far.data, rig.near.data, count, queue.memset(rig.far.data, round, count));
    rig.device.ext_oneapi_wait();
    CHECK(all_are(rig.near.data, round));
  }
}

// With the claim of host tasks, the driver runs `task`. Without it, a thread of SYCL's does.
template <typename Task> sycl::event host_task(sycl::queue &queue, sycl::event after, Task task) {
  return ext::submit_with_event(queue, [&](sycl::handler &handler) {
    handler.depends_on(after);
    ext::host_task(handler, task);
  });
}

QUEUE_CASE(a_host_task_keeps_the_order) {
  Rig rig{queue};
  bool was_right = false;
  auto done = host_task(queue, rig.send(queue, 5), [&] {
    was_right = all_are(rig.near.data, 5);
    std::fill_n(rig.near.data, count, 6);
  });
  CHECK_SAME(rig.far.read({queue.copy(rig.near.data, rig.far.data, count, done)}), std::vector<char>(count, 6));
  CHECK(was_right);
}

QUEUE_CASE(a_host_task_starts_without_a_wait) {
  Rig rig{queue};
  std::promise<bool> was_right;
  host_task(queue, rig.send(queue, 5), [&] { was_right.set_value(all_are(rig.near.data, 5)); });
  CHECK(was_right.get_future().get());
  queue.wait();
}

// From Battlemage on, Intel's adapter too gives a host task to the driver, where it may not throw or call SYCL.
QUEUE_CASE(a_host_tasks_exception_is_reported) {
  Rig rig{queue};
  NEEDS(!is_battlemage(queue));
  host_task(queue, rig.send(queue, 5), [] { throw sycl::exception{sycl::errc::accessor}; });
  auto error = thrown_by([&] { queue.wait_and_throw(); });
  CHECK(error && error->code() == sycl::errc::accessor);
}

QUEUE_CASE(a_host_task_frees_memory_and_uses_another_queue) {
  Rig rig{queue};
  NEEDS(!is_battlemage(queue));
  char *scratch = sycl::malloc_shared<char>(count, queue);
  host_task(queue, queue.memset(scratch, 1, count), [&] {
    sycl::free(scratch, rig.context);
    rig.send(rig.other, 7).wait();
  }).wait();
  CHECK(all_are(rig.near.data, 7));
}

QUEUE_CASE(a_reusable_event_orders_two_queues_and_the_host) {
  Rig rig{queue};
  auto event = ext::make_event(rig.context);
  ext::enqueue_wait_event(rig.other, event);
  for (int round = 1; round <= 3; round++) {
    queue.memset(rig.far.data, round, count);
    ext::enqueue_signal_event(queue, event);
    ext::enqueue_wait_event(rig.other, event);
    rig.other.copy(rig.far.data, rig.near.data, count).wait();
    CHECK(all_are(rig.near.data, round));
    rig.send(queue, -round);
    ext::enqueue_signal_event(queue, event);
    event.wait();
    CHECK(all_are(rig.near.data, -round));
  }
}

QUEUE_CASE(a_reusable_event_is_timed_on_an_untimed_queue) {
  Rig rig{queue};
  NEEDS(rig.device.has(aspect::ext_oneapi_per_event_profiling));
  auto event = ext::make_event(rig.context, ext::properties{ext::enable_profiling{}});
  uint64_t last = 0;
  for (int round = 1; round <= 3; round++) {
    rig.send(queue, round);
    ext::enqueue_signal_event(queue, event);
    event.wait();
    uint64_t end = event.get_profiling_info<sycl::info::event_profiling::command_end>();
    CHECK(end > last && all_are(rig.near.data, round));
    last = end;
  }
}

QUEUE_CASE(registered_memory_is_host_usm) {
  Rig rig{queue};
  NEEDS(rig.device.has(aspect::ext_oneapi_register_host_memory));
  char *own = static_cast<char *>(std::aligned_alloc(count, count));
  ext::register_host_memory(own, count, rig.context);
  CHECK(sycl::get_pointer_type(own, rig.context) == alloc::host);
  queue.memset(own, 9, count).wait();
  ext::unregister_host_memory(own, rig.context);
  CHECK(all_are(own, 9) && sycl::get_pointer_type(own, rig.context) == alloc::unknown);
  std::free(own);
}

QUEUE_CASE(physical_memory_is_opened_from_its_handle) {
  Rig rig{queue};
  NEEDS(rig.device.has(aspect::ext_oneapi_ipc_physical_memory));
  size_t size = ext::get_mem_granularity(rig.device, rig.context);
  ext::physical_mem memory{rig.device, rig.context, size, ext::properties{ext::enable_ipc{}}};
  uintptr_t range = ext::reserve_virtual_mem(size, rig.context);
  auto through = [&](const ext::physical_mem &mapped, auto use) {
    use(static_cast<char *>(mapped.map(range, size, ext::address_access_mode::read_write))).wait();
    ext::unmap(reinterpret_cast<void *>(range), size, rig.context);
  };
  through(memory, [&](char *data) { return queue.memset(data, 4, count); });
  auto handle = ext::ipc::physical_memory::get(memory);
  through(ext::ipc::physical_memory::open(handle.data(), rig.context, rig.device),
          [&](char *data) { return queue.copy(data, rig.near.data, count); });
  ext::ipc::physical_memory::put(handle, rig.context);
  ext::free_virtual_mem(range, size, rig.context);
  CHECK(all_are(rig.near.data, 4));
}

CASE(the_driver_records_a_graph) {
  namespace mode = sycl::ext::intel::property::queue;
  auto queue = cases::queue({sycl::property::queue::in_order{}, mode::immediate_command_list{}});
  Rig rig{queue};
  std::optional<ext::command_graph<>> graph;
  auto refusal = thrown_by([&] { graph.emplace(queue, sycl::property_list{ext::property::graph::enable_native_recording{}}); });
  NEEDS(!refusal);
  graph->begin_recording(queue);
  ext::memcpy(queue, rig.far.data, rig.near.data, 1);
  ext::memcpy(queue, rig.near.data + 1, rig.far.data, 1);
  graph->end_recording();
  auto executable = graph->finalize();
  for (int round = 1; round <= 3; round++) {
    rig.near.data[0] = round;
    queue.ext_oneapi_graph(executable).wait();
    CHECK(rig.near.data[1] == round);
  }
}
