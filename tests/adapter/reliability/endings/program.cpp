// Uses the adapter, and ends in the way that its first argument names. With a second, a SPIR-V
// file, it also launches a kernel. It prints how many signs of teardown Level Zero's loader has.

#include <cxxabi.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>

#include <unified-runtime/ur_api.h>

#define UR(name) reinterpret_cast<decltype(&name)>(dlsym(loader, #name))
#define OK(name, ...) REQUIRE(UR(name)(__VA_ARGS__) == UR_RESULT_SUCCESS)
#define REQUIRE(condition)                                   \
  do {                                                       \
    if (!(condition)) {                                      \
      fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
      _exit(1);                                              \
    }                                                        \
  } while (false)

namespace {

const unsigned SECONDS_UNTIL_HUNG = 120;

// Plain data, so that all of it is still there for the very last handler.
const char *ending, *spirv_file;
void *loader;
ur_adapter_handle_t adapter;
ur_context_handle_t context;
ur_queue_handle_t queue;
ur_mem_handle_t buffer;
ur_program_handle_t program;
ur_kernel_handle_t kernel;
ur_event_handle_t event;
int *number;

bool is(const char *name) { return strcmp(ending, name) == 0; }

void *symbol_in(const char *library, const char *name) {
  void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  REQUIRE(handle);
  void *symbol = dlsym(handle, name);
  dlclose(handle);
  return symbol;
}

ur_platform_handle_t start_adapter() {
  loader = loader ? loader : dlopen("libur_loader.so.0", RTLD_LAZY);
  REQUIRE(loader);
  ur_platform_handle_t platform = nullptr;
  OK(urLoaderInit, 0, nullptr);
  OK(urAdapterGet, 1, &adapter, nullptr);
  OK(urPlatformGet, adapter, 1, &platform, nullptr);
  return platform;
}

void launch() {
  std::ifstream file(spirv_file, std::ios::binary);
  std::string code(std::istreambuf_iterator<char>(file), {});
  OK(urProgramCreateWithIL, context, code.data(), code.size(), nullptr, &program);
  OK(urProgramBuild, context, program, nullptr);
  OK(urKernelCreate, program, "seven", &kernel);
  ur_exp_kernel_arg_properties_t argument = {};
  argument.stype = UR_STRUCTURE_TYPE_EXP_KERNEL_ARG_PROPERTIES;
  argument.type = UR_EXP_KERNEL_ARG_TYPE_POINTER;
  argument.size = sizeof number;
  argument.value.pointer = number;
  size_t one = 1;
  OK(urEnqueueKernelLaunchWithArgsExp, queue, kernel, 1, nullptr, &one, nullptr, 1, &argument,
     nullptr, 0, nullptr, nullptr);
  // The software GPU can't run a kernel that it gets only during the exit.
  OK(urQueueFlush, queue);
}

// Leaves commands in flight that put a 7 in `number`.
void start_work() {
  ur_device_handle_t device;
  ur_platform_handle_t platform = start_adapter();
  OK(urDeviceGet, platform, UR_DEVICE_TYPE_GPU, 1, &device, nullptr);
  OK(urContextCreate, 1, &device, nullptr, &context);
  OK(urQueueCreate, context, device, nullptr, &queue);
  OK(urMemBufferCreate, context, 0, sizeof(int), nullptr, &buffer);
  OK(urUSMHostAlloc, context, nullptr, nullptr, sizeof(int), reinterpret_cast<void **>(&number));
  int seven = 7;
  *number = 0;
  if (spirv_file) launch();
  OK(urEnqueueMemBufferFill, queue, buffer, &seven, sizeof seven, 0, sizeof seven, 0, nullptr,
     nullptr);
  OK(urEnqueueMemBufferRead, queue, buffer, false, 0, sizeof seven, number, 0, nullptr, &event);
}

void finish_work() {
  OK(urQueueFinish, queue);
  REQUIRE(*number == 7);
}

void release_adapter() {
  OK(urAdapterRelease, adapter);
  OK(urLoaderTearDown);
}

void release_all() {
  OK(urEventRelease, event);
  if (spirv_file) {
    OK(urKernelRelease, kernel);
    OK(urProgramRelease, program);
  }
  OK(urMemRelease, buffer);
  OK(urUSMFree, context, number);
  OK(urQueueRelease, queue);
  OK(urContextRelease, context);
  release_adapter();
}

void close_loader() {
  REQUIRE(dlclose(loader) == 0);
  loader = nullptr;
}

uint64_t (*driver_calls)(const char *);

void release_after_teardown(void *) {
  uint64_t before = driver_calls(nullptr);
  release_all();
  REQUIRE(driver_calls(nullptr) == before);
}

// A handler that is registered now runs after the finalizers of all libraries.
__attribute__((destructor)) void finalize() {
  if (is("after_teardown")) abi::__cxa_atexit(release_after_teardown, nullptr, nullptr);
}

struct Releaser {
  bool is_armed = false;
  ~Releaser() {
    if (is_armed) release_all();
  }
};
Releaser static_releaser;
thread_local Releaser thread_releaser;

// The other thread is nearly always inside the adapter, and often holds the queue's lock.
void fork_beside_a_busy_thread() {
  std::atomic<int> rounds{0};
  std::atomic<bool> is_over{false};
  auto finish = UR(urQueueFinish);
  auto mark = UR(urEnqueueEventsWait);
  std::thread busy([&] {
    for (; !is_over; rounds++) {
      REQUIRE(mark(queue, 0, nullptr, nullptr) == UR_RESULT_SUCCESS);
      REQUIRE(finish(queue) == UR_RESULT_SUCCESS);
    }
  });
  while (rounds == 0) std::this_thread::yield();
  pid_t child = fork();
  if (child == 0) {
    alarm(SECONDS_UNTIL_HUNG);
    const char *message;
    int32_t code;
    REQUIRE(finish(queue) == UR_RESULT_ERROR_UNINITIALIZED);
    OK(urAdapterGetLastError, adapter, &message, &code);
    REQUIRE(strstr(message, "forked"));
    release_all();
    exit(0);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  is_over = true;
  busy.join();
}

void end() {
  if (is("exit_handler_from_before_the_start")) atexit(release_all);
  start_work();
  driver_calls = reinterpret_cast<decltype(driver_calls)>(
      symbol_in(getenv("ZE_ENABLE_ALT_DRIVERS"), "softGpuCallCount"));

  if (is("exit_handler_from_after_the_start")) {
    atexit(release_all);
  } else if (is("static_destructor")) {
    static_releaser.is_armed = true;
  } else if (is("thread_local_destructor")) {
    thread_releaser.is_armed = true;
  } else if (is("work_in_flight")) {
    auto ignore = [](ur_event_handle_t, ur_execution_info_t, void *) {};
    OK(urEventSetCallback, event, UR_EXECUTION_INFO_COMPLETE, ignore, nullptr);
  } else if (is("dlclose")) {
    release_all();
    close_loader();
    start_work();
    finish_work();
    close_loader();
  } else if (is("second_start")) {
    release_adapter();
    start_work();
    finish_work();
    release_all();
  } else if (is("fork")) {
    fork_beside_a_busy_thread();
    finish_work();
    release_all();
  } else {
    REQUIRE(is("exit_handler_from_before_the_start") || is("after_teardown"));
  }
}

} // namespace

int main(int, char **arguments) {
  alarm(SECONDS_UNTIL_HUNG);
  ending = arguments[1];
  spirv_file = arguments[2];
  if (is("dlclose_without_a_gpu")) {
    REQUIRE(!start_adapter());
    release_adapter();
    close_loader();
  } else {
    end();
  }
  int signs = 0;
  for (auto name : {"zelRegisterTeardownCallback", "zelCheckIsLoaderInTearDown"})
    signs += symbol_in("libze_loader.so.1", name) != nullptr;
  printf("%d", signs);
}
