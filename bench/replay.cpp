// A library that stands between SYCL and the UR loader of oneAPI 2025.3. It records the calls of one token
// of llama.cpp, and makes them again without llama.cpp and SYCL. `UR_LOG_TRACING` shows that a token of
// the pinned llama.cpp calls just these functions.

#include <dlfcn.h>
#include <unordered_map>
#include <ur_api.h>

#include "measure.hpp"

#define LOADERS(name)                                                                              \
  static auto loaders = (decltype(&name))dlsym(dlopen("libur_loader.so.0", RTLD_LAZY), #name)

namespace {

bool is_recording;
std::vector<std::function<void()>> calls;

// A token also uses events of the token before, so a call names an event by how many have come since.
constexpr size_t OLDEST = 4096;
ur_event_handle_t events[OLDEST];
size_t event_count;
std::unordered_map<ur_event_handle_t, size_t> numbers;

size_t age_of(ur_event_handle_t event) {
  size_t age = event_count - numbers.at(event);
  CHECK(age >= OLDEST);
  return age;
}

ur_event_handle_t &event_of(size_t age) { return events[(event_count - age) % OLDEST]; }

template <class Call> ur_result_t pass_on(Call call) {
  if (is_recording)
    calls.push_back([=] { CHECK(call()); });
  return call();
}

// For a command, which SYCL gives an event and, on an in-order queue, no wait list.
template <class Call> ur_result_t enqueue(uint32_t wait_count, ur_event_handle_t *event, Call call) {
  CHECK(is_recording && (wait_count != 0 || event == nullptr));
  auto numbered = [=] { return event_count++, call(&event_of(0)); };
  if (is_recording)
    calls.push_back([=] { CHECK(numbered()); });
  auto result = event ? numbered() : call(nullptr);
  if (event)
    numbers[*event = event_of(0)] = event_count;
  return result;
}

// A launch's offset or size, kept for as long as the call is.
struct Range {
  size_t values[3];
  bool is_given;

  Range(const size_t *given, uint32_t dimensions) : is_given(given) {
    std::copy_n(given, is_given ? dimensions : 0, values);
  }
  operator const size_t *() const { return is_given ? values : nullptr; }
};

// The program's own events that a first replay releases, by their ages when the recording ends.
std::vector<size_t> inherited;
size_t first_recorded, launches;

} // namespace

extern "C" {

ur_result_t urKernelSetArgValue(ur_kernel_handle_t kernel, uint32_t index, size_t size,
                                const ur_kernel_arg_value_properties_t *, const void *value) {
  LOADERS(urKernelSetArgValue);
  std::string bytes((const char *)value, size);
  return pass_on([=] { return loaders(kernel, index, size, nullptr, bytes.data()); });
}

ur_result_t urKernelSetArgPointer(ur_kernel_handle_t kernel, uint32_t index,
                                  const ur_kernel_arg_pointer_properties_t *, const void *value) {
  LOADERS(urKernelSetArgPointer);
  return pass_on([=] { return loaders(kernel, index, nullptr, value); });
}

ur_result_t urKernelSetArgLocal(ur_kernel_handle_t kernel, uint32_t index, size_t size,
                                const ur_kernel_arg_local_properties_t *) {
  LOADERS(urKernelSetArgLocal);
  return pass_on([=] { return loaders(kernel, index, size, nullptr); });
}

ur_result_t urEnqueueKernelLaunch(ur_queue_handle_t queue, ur_kernel_handle_t kernel,
                                  uint32_t dimensions, const size_t *offset, const size_t *global,
                                  const size_t *local, uint32_t property_count,
                                  const ur_kernel_launch_property_t *properties, uint32_t wait_count,
                                  const ur_event_handle_t *waits, ur_event_handle_t *event) {
  LOADERS(urEnqueueKernelLaunch);
  CHECK(is_recording && property_count != 0);
  launches += is_recording;
  Range offsets(offset, dimensions), globals(global, dimensions), locals(local, dimensions);
  return enqueue(wait_count, event, [=](ur_event_handle_t *signal) {
    return loaders(queue, kernel, dimensions, offsets, globals, locals, property_count, properties,
                   wait_count, waits, signal);
  });
}

// llama.cpp copies through pinned memory that lives as long as its context.
ur_result_t urEnqueueUSMMemcpy(ur_queue_handle_t queue, bool is_blocking, void *to, const void *from,
                               size_t size, uint32_t wait_count, const ur_event_handle_t *waits,
                               ur_event_handle_t *event) {
  LOADERS(urEnqueueUSMMemcpy);
  return enqueue(wait_count, event, [=](ur_event_handle_t *signal) {
    return loaders(queue, is_blocking, to, from, size, wait_count, waits, signal);
  });
}

ur_result_t urQueueFinish(ur_queue_handle_t queue) {
  LOADERS(urQueueFinish);
  return pass_on([=] { return loaders(queue); });
}

ur_result_t urEventWait(uint32_t count, const ur_event_handle_t *waits) {
  LOADERS(urEventWait);
  if (!is_recording)
    return loaders(count, waits);
  CHECK(count != 1);
  return pass_on([age = age_of(*waits)] { return loaders(1, &event_of(age)); });
}

ur_result_t urEventRelease(ur_event_handle_t event) {
  LOADERS(urEventRelease);
  if (!is_recording)
    return loaders(event);
  if (numbers.at(event) <= first_recorded)
    inherited.push_back(first_recorded - numbers.at(event));
  return pass_on([age = age_of(event)] { return loaders(event_of(age)); });
}

void start_recording() { is_recording = true, first_recorded = event_count; }

// Prints the time of the recorded calls as a case.
void replay(const char *name) {
  LOADERS(urEventRetain);
  // Otherwise SYCL has launched through a function that isn't recorded.
  CHECK(launches < 500);
  is_recording = false, case_name = name;
  for (size_t age : inherited)
    CHECK(loaders(event_of(age)));
  measure_bursts(1, [] {
    for (auto &call : calls)
      call();
  }, 200);
}
}
