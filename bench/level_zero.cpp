// The floor: the same work with no adapter, where Level Zero has it as one call.

#include <level_zero/ze_api.h>

#include "measure.hpp"

struct List {
  ze_device_handle_t device;
  ze_context_handle_t context;
  ze_command_list_handle_t handle;

  List() {
    ze_init_driver_type_desc_t gpus{ZE_STRUCTURE_TYPE_INIT_DRIVER_TYPE_DESC, nullptr,
                                    ZE_INIT_DRIVER_TYPE_FLAG_GPU};
    ze_driver_handle_t driver;
    uint32_t one = 1;
    CHECK(zeInitDrivers(&one, &driver, &gpus));
    CHECK(zeDeviceGet(driver, &one, &device));
    ze_context_desc_t plain{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    CHECK(zeContextCreate(driver, &plain, &context));
    ze_command_queue_desc_t in_order{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC};
    in_order.flags = ZE_COMMAND_QUEUE_FLAG_IN_ORDER;
    in_order.mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS;
    CHECK(zeCommandListCreateImmediate(context, device, &in_order, &handle));
  }

  void *allocate(size_t size) const {
    ze_device_mem_alloc_desc_t description{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    void *memory;
    CHECK(zeMemAllocDevice(context, &description, size, 0, device, &memory));
    return memory;
  }

  template <class Operation> void measure(Operation operation) const {
    ::measure(operation, [&] { CHECK(zeCommandListHostSynchronize(handle, UINT64_MAX)); });
  }
};

void launch(bool signals) {
  List list;
  ze_module_desc_t code{ZE_STRUCTURE_TYPE_MODULE_DESC, nullptr, ZE_MODULE_FORMAT_IL_SPIRV,
                        kernels.size(), kernels.data()};
  ze_module_handle_t module;
  CHECK(zeModuleCreate(list.context, list.device, &code, &module, nullptr));
  ze_kernel_desc_t name{ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, "four"};
  ze_kernel_handle_t kernel;
  CHECK(zeKernelCreate(module, &name, &kernel));

  ze_event_counter_based_desc_t counter{ZE_STRUCTURE_TYPE_EVENT_COUNTER_BASED_DESC};
  counter.flags = ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE | ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE;
  counter.signal = ZE_EVENT_SCOPE_FLAG_HOST;
  ze_event_handle_t event = nullptr;
  if (signals)
    CHECK(zeEventCounterBasedCreate(list.context, list.device, &counter, &event));

  void *memory = list.allocate(GLOBAL * sizeof(int));
  int value = 7;
  void *arguments[] = {&memory, &memory, &value, &value};
  list.measure([&] {
    CHECK(zeCommandListAppendLaunchKernelWithArguments(list.handle, kernel, {GLOBAL / LOCAL, 1, 1},
                                                       {LOCAL, 1, 1}, arguments, nullptr, event, 0,
                                                       nullptr));
  });
}

void copy() {
  List list;
  void *to = list.allocate(1024), *from = list.allocate(1024);
  list.measure([&] {
    CHECK(zeCommandListAppendMemoryCopy(list.handle, to, from, 1024, nullptr, 0, nullptr));
  });
}

int main(int count, char **arguments) {
  return run({{"launch", [] { launch(false); }},
              {"launch_with_event", [] { launch(true); }},
              {"chain", [] { launch(true); }},
              {"copy", copy}},
             count, arguments);
}
