// The paths that SYCL takes from 2026.0 on when an adapter claims what Intel's v1 doesn't.
//
// `RELEASE` is the oneAPI release, such as 202601. The argument, if any, picks one case.

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <iostream>
#include <thread>

#include <sycl/sycl.hpp>

namespace ext = sycl::ext::oneapi::experimental;
constexpr size_t count = 1024;

#define CHECK(condition) ((condition) ? void() : throw std::runtime_error("failed: " #condition))

bool all_are(const int *data, int value) { return std::count(data, data + count, value) == count; }

// Two queues, a block of device memory and one of host memory.
struct Rig {
  int errors = 0;
  sycl::device device{sycl::gpu_selector_v};
  sycl::context context{device};
  sycl::queue queue, other;
  int *far = sycl::malloc_device<int>(count, queue), *near = sycl::malloc_host<int>(count, queue);

  explicit Rig(const sycl::property_list &properties)
      : queue{context, device, [this](auto list) { errors += list.size(); }, properties},
        other{context, device, properties} {
    std::fill_n(near, count, 0);
  }

  ~Rig() {
    sycl::free(far, context);
    sycl::free(near, context);
  }

  // Brings `value` to `near` by way of the device.
  sycl::event send(sycl::queue &through, int value) {
    return through.copy(far, near, count, through.fill(far, value, count));
  }
};

void device_wait(Rig &rig) {
  CHECK(rig.device.has(sycl::aspect::ext_oneapi_device_wait));
  for (int round = 1; round <= 3; round++) {
    rig.other.copy(rig.far, rig.near, count, rig.queue.fill(rig.far, round, count));
    rig.device.ext_oneapi_wait();
    CHECK(all_are(rig.near, round));
  }
}

#if RELEASE >= 202601
template <typename Task> sycl::event host_task(sycl::queue &queue, sycl::event after, Task task) {
  return ext::submit_with_event(queue, [&](sycl::handler &handler) {
    handler.depends_on(after);
    ext::host_task(handler, task);
  });
}

void host_task_in_order(Rig &rig) {
  bool was_right = false;
  auto done = host_task(rig.queue, rig.send(rig.queue, 5), [&] {
    was_right = all_are(rig.near, 5);
    std::fill_n(rig.near, count, 6);
  });
  std::vector<int> seen(count);
  rig.queue.copy(rig.far, seen.data(), count, rig.queue.copy(rig.near, rig.far, count, done)).wait();
  CHECK(was_right && all_are(seen.data(), 6));
}

void host_task_starts_unasked(Rig &rig) {
  std::atomic<bool> has_run{false};
  host_task(rig.queue, rig.send(rig.queue, 5), [&] { has_run = true; });
  while (!has_run)
    std::this_thread::yield();
  rig.queue.wait();
}

void host_task_throws(Rig &rig) {
  host_task(rig.queue, rig.send(rig.queue, 5), [] { throw std::runtime_error("from the task"); });
  rig.queue.wait_and_throw();
  CHECK(rig.errors == 1);
}

void host_task_frees(Rig &rig) {
  int *scratch = sycl::malloc_shared<int>(count, rig.queue);
  host_task(rig.queue, rig.queue.fill(scratch, 1, count), [&] { sycl::free(scratch, rig.context); });
  rig.queue.wait();
  CHECK(sycl::get_pointer_type(scratch, rig.context) == sycl::usm::alloc::unknown);
}

void host_task_uses_another_queue(Rig &rig) {
  host_task(rig.queue, rig.send(rig.queue, 5), [&] { rig.send(rig.other, 7).wait(); });
  rig.queue.wait();
  CHECK(all_are(rig.near, 7));
}
#endif

#if RELEASE >= 202602
void reusable_event(Rig &rig) {
  auto event = ext::make_event(rig.context);
  ext::enqueue_wait_event(rig.other, event);
  for (int round = 1; round <= 3; round++) {
    rig.queue.fill(rig.far, round, count);
    ext::enqueue_signal_event(rig.queue, event);
    ext::enqueue_wait_event(rig.other, event);
    rig.other.copy(rig.far, rig.near, count).wait();
    CHECK(all_are(rig.near, round));
    rig.send(rig.queue, -round);
    ext::enqueue_signal_event(rig.queue, event);
    event.wait();
    CHECK(all_are(rig.near, -round));
  }
}

void profiled_event(Rig &rig) {
  CHECK(rig.device.has(sycl::aspect::ext_oneapi_per_event_profiling));
  auto event = ext::make_event(rig.context, ext::properties{ext::enable_profiling{}});
  uint64_t last = 0;
  for (int round = 1; round <= 3; round++) {
    rig.send(rig.queue, round);
    ext::enqueue_signal_event(rig.queue, event);
    event.wait();
    uint64_t end = event.get_profiling_info<sycl::info::event_profiling::command_end>();
    CHECK(end > last && all_are(rig.near, round));
    last = end;
  }
}

void registered_memory(Rig &rig) {
  if (!rig.device.has(sycl::aspect::ext_oneapi_register_host_memory))
    return void(std::cout << "no registration\n");
  constexpr size_t page = count * sizeof(int);
  int *own = static_cast<int *>(std::aligned_alloc(page, page));
  ext::register_host_memory(own, page, rig.context);
  CHECK(sycl::get_pointer_type(own, rig.context) == sycl::usm::alloc::host);
  rig.queue.fill(own, 9, count).wait();
  ext::unregister_host_memory(own, rig.context);
  CHECK(all_are(own, 9) && sycl::get_pointer_type(own, rig.context) == sycl::usm::alloc::unknown);
  std::free(own);
}

void shared_physical_memory(Rig &rig) {
  CHECK(rig.device.has(sycl::aspect::ext_oneapi_ipc_physical_memory));
  size_t size = ext::get_mem_granularity(rig.device, rig.context);
  ext::physical_mem memory{rig.device, rig.context, size, ext::properties{ext::enable_ipc{}}};
  uintptr_t range = ext::reserve_virtual_mem(size, rig.context);
  auto through = [&](const ext::physical_mem &mapped, auto use) {
    use(static_cast<int *>(mapped.map(range, size, ext::address_access_mode::read_write))).wait();
    ext::unmap(reinterpret_cast<void *>(range), size, rig.context);
  };
  through(memory, [&](int *data) { return rig.queue.fill(data, 4, count); });
  auto handle = ext::ipc::physical_memory::get(memory);
  through(ext::ipc::physical_memory::open(handle.data(), rig.context, rig.device),
          [&](int *data) { return rig.queue.copy(data, rig.near, count); });
  ext::ipc::physical_memory::put(handle, rig.context);
  ext::free_virtual_mem(range, size, rig.context);
  CHECK(all_are(rig.near, 4));
}
#endif

#define CASE(name) {#name, name}
const std::pair<std::string, void (*)(Rig &)> cases[] = {
    CASE(device_wait),
#if RELEASE >= 202601
    CASE(host_task_in_order), CASE(host_task_starts_unasked),     CASE(host_task_throws),
    CASE(host_task_frees),    CASE(host_task_uses_another_queue),
#endif
#if RELEASE >= 202602
    CASE(reusable_event),     CASE(profiled_event),               CASE(registered_memory),
    CASE(shared_physical_memory),
#endif
};

int main(int given, char **arguments) {
  for (auto &[name, body] : cases) {
    if (given > 1 && name != arguments[1])
      continue;
    std::cout << name << std::endl;
    for (auto properties : {sycl::property_list{sycl::property::queue::in_order{}}, {}}) {
      Rig rig{properties};
      body(rig);
    }
  }
  std::cout << "ok\n";
}
