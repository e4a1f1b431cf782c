// A submission as a SYCL program makes it.

#include <level_zero/ze_api.h>
#include <sycl/ext/oneapi/backend/level_zero.hpp>
#include <sycl/sycl.hpp>

#include "measure.hpp"

// g++ compiles no device code, so the kernel comes through Level Zero.
sycl::kernel native_kernel(const sycl::queue &queue) {
  constexpr auto level_zero = sycl::backend::ext_oneapi_level_zero;
  constexpr auto transfer = sycl::ext::oneapi::level_zero::ownership::transfer;
  auto context = queue.get_context();
  ze_module_desc_t code{ZE_STRUCTURE_TYPE_MODULE_DESC, nullptr, ZE_MODULE_FORMAT_IL_SPIRV,
                        kernels.size(), kernels.data()};
  ze_module_handle_t module;
  CHECK(zeModuleCreate(sycl::get_native<level_zero>(context),
                       sycl::get_native<level_zero>(queue.get_device()), &code, &module, nullptr));
  auto bundle = sycl::make_kernel_bundle<level_zero, sycl::bundle_state::executable>(
      {module, transfer}, context);
  ze_kernel_desc_t name{ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, "four"};
  ze_kernel_handle_t kernel;
  CHECK(zeKernelCreate(module, &name, &kernel));
  return sycl::make_kernel<level_zero>({bundle, kernel, transfer}, context);
}

void submit(int burst) {
  sycl::queue queue{sycl::gpu_selector_v, sycl::property::queue::in_order{}};
  auto kernel = native_kernel(queue);
  int *memory = sycl::malloc_device<int>(GLOBAL, queue);
  measure(
      [&] {
        queue.submit([&](sycl::handler &handler) {
          handler.set_args(memory, memory, 7, 7);
          handler.parallel_for(sycl::nd_range<1>{GLOBAL, LOCAL}, kernel);
        });
      },
      [&] { queue.wait(); }, burst);
}

int main(int count, char **arguments) {
  return run({{"submit", [] { submit(BURST); }}, {"submit_burst", [] { submit(LONG_BURST); }}},
             count, arguments);
}
