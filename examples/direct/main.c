// A runtime that links to the adapter, with no UR loader: it fills device memory and reads it back.

#include <stdbool.h> // ur_api.h uses it without including it.
#include <stdio.h>
#include <stdlib.h>
#include <unified-runtime/ur_api.h>
#include <ur_adapter_level_zero_rs.h>

enum { COUNT = 1024 };

static ur_adapter_handle_t adapter;

static void fail(const char *what) {
  const char *why = "";
  int32_t driver_result;
  urAdapterGetLastError(adapter, &why, &driver_result);
  fprintf(stderr, "%s failed: %s\n", what, why);
  exit(EXIT_FAILURE);
}

#define CHECK(call) ((call) == UR_RESULT_SUCCESS ? (void)0 : fail(#call))

int main(void) {
  ur_platform_handle_t platform;
  uint32_t platforms;
  CHECK(urAdapterGet(1, &adapter, NULL));
  CHECK(urPlatformGet(adapter, 1, &platform, &platforms));
  if (platforms == 0)
    fail("finding a GPU");

  ur_device_handle_t device;
  ur_context_handle_t context;
  ur_queue_handle_t queue;
  CHECK(urDeviceGet(platform, UR_DEVICE_TYPE_GPU, 1, &device, NULL));
  CHECK(urContextCreate(1, &device, NULL, &context));
  CHECK(urQueueCreate(context, device, NULL, &queue));

  void *memory;
  int pattern = 42, found[COUNT] = {0};
  CHECK(urUSMDeviceAlloc(context, device, NULL, NULL, sizeof found, &memory));
  CHECK(urEnqueueUSMFill(queue, memory, sizeof pattern, &pattern, sizeof found, 0, NULL, NULL));
  CHECK(urEnqueueUSMMemcpy(queue, true, found, memory, sizeof found, 0, NULL, NULL));

  CHECK(urUSMFree(context, memory));
  CHECK(urQueueRelease(queue));
  CHECK(urContextRelease(context));
  CHECK(urAdapterRelease(adapter));

  for (int index = 0; index < COUNT; index++) {
    if (found[index] != pattern) {
      fprintf(stderr, "element %d is %d\n", index, found[index]);
      return EXIT_FAILURE;
    }
  }
  printf("ok, with version %s of the adapter\n", ur_l0_rs_version());
  return EXIT_SUCCESS;
}
