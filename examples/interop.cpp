// Native interop as oneDNN does it: a module is created through Level Zero from a native binary,
// handed over to SYCL with its kernel, and launched on an ordinary queue.

#include <cstring>
#include <iostream>
#include <numeric>

#include <level_zero/ze_api.h>
#include <level_zero/ze_intel_gpu.h>
#include <sycl/ext/oneapi/backend/level_zero.hpp>
#include <sycl/sycl.hpp>

#include "spirv.hpp"

constexpr auto level_zero = sycl::backend::ext_oneapi_level_zero;
constexpr auto transfer = sycl::ext::oneapi::level_zero::ownership::transfer;
namespace intel = sycl::ext::intel::info::device;

constexpr auto source = R"(
  kernel void scale(global int *data, int factor) { data[get_global_id(0)] *= factor; })";

#define CHECK(condition) ((condition) ? void() : throw std::runtime_error("failed: " #condition))
#define ZE(call) CHECK(call == ZE_RESULT_SUCCESS)

ze_module_handle_t create_module(ze_context_handle_t context, ze_device_handle_t device,
                                 ze_module_format_t format, const std::vector<uint8_t> &code) {
  ze_module_desc_t desc{ZE_STRUCTURE_TYPE_MODULE_DESC, nullptr, format, code.size(), code.data()};
  ze_module_handle_t module;
  ZE(zeModuleCreate(context, device, &desc, &module, nullptr));
  return module;
}

// oneDNN generates its machine code. Here the driver does.
std::vector<uint8_t> native_binary(ze_context_handle_t context, ze_device_handle_t device) {
  auto module = create_module(context, device, ZE_MODULE_FORMAT_IL_SPIRV, spirv(source));
  size_t size = 0;
  ZE(zeModuleGetNativeBinary(module, &size, nullptr));
  std::vector<uint8_t> binary(size);
  ZE(zeModuleGetNativeBinary(module, &size, binary.data()));
  ZE(zeModuleDestroy(module));
  return binary;
}

// The handles work with the program's own Level Zero, and both describe the same device.
void check_handles(const sycl::queue &queue) {
  auto device = queue.get_device();
  auto native = sycl::get_native<level_zero>(device);
  CHECK(sycl::make_device<level_zero>(native) == device);

  ze_api_version_t version;
  ZE(zeDriverGetApiVersion(sycl::get_native<level_zero>(device.get_platform()), &version));

  ze_device_properties_t properties{ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
  ZE(zeDeviceGetProperties(native, &properties));
  CHECK(!std::memcmp(device.get_info<intel::uuid>().data(), properties.uuid.id, 16));

  ze_intel_device_module_dp_exp_properties_t products{};
  products.stype = ZE_STRUCTURE_INTEL_DEVICE_MODULE_DP_EXP_PROPERTIES;
  ze_device_module_properties_t module{ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES, &products};
  ZE(zeDeviceGetModuleProperties(native, &module));
  bool has_matrix_engines = products.flags & ZE_INTEL_DEVICE_MODULE_EXP_FLAG_DPAS;
  CHECK(device.has(sycl::aspect::ext_intel_matrix) == has_matrix_engines);

  auto native_queue = sycl::get_native<level_zero>(queue);
  if (auto *list = std::get_if<ze_command_list_handle_t>(&native_queue))
    ZE(zeCommandListHostSynchronize(*list, UINT64_MAX));
  else
    ZE(zeCommandQueueSynchronize(std::get<ze_command_queue_handle_t>(native_queue), UINT64_MAX));
}

// SYCL destroys the module and the kernel from here on.
sycl::kernel native_kernel(const sycl::queue &queue) {
  auto context = sycl::get_native<level_zero>(queue.get_context());
  auto device = sycl::get_native<level_zero>(queue.get_device());
  auto module =
      create_module(context, device, ZE_MODULE_FORMAT_NATIVE, native_binary(context, device));
  auto bundle = sycl::make_kernel_bundle<level_zero, sycl::bundle_state::executable>(
      {module, transfer}, queue.get_context());

  ze_kernel_desc_t desc{ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, "scale"};
  ze_kernel_handle_t kernel;
  ZE(zeKernelCreate(module, &desc, &kernel));
  return sycl::make_kernel<level_zero>({bundle, kernel, transfer}, queue.get_context());
}

int main() {
  sycl::device device{sycl::gpu_selector_v};
  sycl::queue queue{sycl::context{device}, device};
  check_handles(queue);
  auto scale = native_kernel(queue);

  std::vector<int> values(1024);
  std::iota(values.begin(), values.end(), 0);
  int *data = sycl::malloc_device<int>(values.size(), queue);
  auto written = queue.copy(values.data(), data, values.size());
  auto scaled = queue.submit([&](sycl::handler &handler) {
    handler.depends_on(written);
    handler.set_args(data, 3);
    handler.parallel_for(sycl::nd_range<1>{values.size(), 64}, scale);
  });
  queue.copy(data, values.data(), values.size(), scaled).wait();
  sycl::free(data, queue);

  for (size_t i = 0; i < values.size(); i++)
    CHECK(values[i] == int(3 * i));
  std::cout << "ok: a native kernel ran on " << device.get_info<sycl::info::device::name>() << '\n';
}
