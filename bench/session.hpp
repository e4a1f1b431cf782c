// What the cases that go through UR's loader share: a device, a context, and kernels to launch.
#pragma once

#include <unified-runtime/ur_api.h>

#include "measure.hpp"

constexpr ur_queue_flags_t IN_ORDER = 0, OUT_OF_ORDER = UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE;

struct Session {
  ur_device_handle_t device;
  ur_context_handle_t context;

  Session() {
    ur_adapter_handle_t adapter;
    ur_platform_handle_t platform;
    uint32_t adapters = 0;
    CHECK(urLoaderInit(0, nullptr));
    CHECK(urAdapterGet(0, nullptr, &adapters));
    CHECK(adapters != 1);
    CHECK(urAdapterGet(1, &adapter, nullptr));
    CHECK(urPlatformGet(adapter, 1, &platform, nullptr));
    CHECK(urDeviceGet(platform, UR_DEVICE_TYPE_GPU, 1, &device, nullptr));
    CHECK(urContextCreate(1, &device, nullptr, &context));
  }

  void *allocate(size_t size) {
    void *memory;
    CHECK(urUSMDeviceAlloc(context, device, nullptr, nullptr, size, &memory));
    return memory;
  }

  void free(void *memory) { CHECK(urUSMFree(context, memory)); }
};

inline Session &session() {
  static Session session;
  return session;
}

struct Queue {
  ur_queue_handle_t handle;

  explicit Queue(ur_queue_flags_t flags = IN_ORDER) {
    ur_queue_properties_t properties{UR_STRUCTURE_TYPE_QUEUE_PROPERTIES, nullptr, flags};
    CHECK(urQueueCreate(session().context, session().device, &properties, &handle));
  }
  Queue(const Queue &) = delete;
  ~Queue() { urQueueRelease(handle); }

  operator ur_queue_handle_t() const { return handle; }
  void finish() const { CHECK(urQueueFinish(handle)); }

  template <class Operation> void measure(Operation operation, int burst = BURST) const {
    ::measure(operation, [&] { finish(); }, burst);
  }
};

// A kernel of pointers and integers, as `pattern` spells them.
struct Kernel {
  ur_kernel_handle_t handle;
  std::vector<ur_exp_kernel_arg_properties_t> arguments;
  int value = 7;

  explicit Kernel(const char *name = "four", const std::string &pattern = "ppii") {
    ur_program_handle_t program;
    auto context = session().context;
    CHECK(urProgramCreateWithIL(context, kernels.data(), kernels.size(), nullptr, &program));
    CHECK(urProgramBuild(context, program, nullptr));
    CHECK(urKernelCreate(program, name, &handle));
    void *memory = session().allocate(GLOBAL * sizeof(int));
    for (uint32_t index = 0; index < pattern.size(); index++) {
      bool is_pointer = pattern[index] == 'p';
      arguments.push_back({UR_STRUCTURE_TYPE_EXP_KERNEL_ARG_PROPERTIES,
                           nullptr,
                           is_pointer ? UR_EXP_KERNEL_ARG_TYPE_POINTER : UR_EXP_KERNEL_ARG_TYPE_VALUE,
                           index,
                           is_pointer ? sizeof memory : sizeof value,
                           {is_pointer ? memory : &value}});
    }
  }

  void launch(ur_queue_handle_t queue, const size_t *local = &LOCAL, uint32_t wait_count = 0,
              const ur_event_handle_t *waits = nullptr, ur_event_handle_t *event = nullptr) const {
    CHECK(urEnqueueKernelLaunchWithArgsExp(queue, handle, 1, nullptr, &GLOBAL, local,
                                           arguments.size(), arguments.data(), nullptr, wait_count,
                                           waits, event));
  }

  ur_event_handle_t launch_with_event(ur_queue_handle_t queue) const {
    ur_event_handle_t event;
    launch(queue, &LOCAL, 0, nullptr, &event);
    return event;
  }
};
