// A program with options for the device's compiler and linker.
// flags: -Xsycl-target-backend -ze-opt-disable -Xsycl-target-linker -g
// presets: bmg tgllp

#include "kernels.hpp"

static void check_runs(sycl::queue &queue, const sycl::kernel_bundle<sycl::bundle_state::executable> &bundle) {
  Usm<int> number{queue, {1}};
  auto ran = queue.submit([&](sycl::handler &handler) {
    handler.use_kernel_bundle(bundle);
    handler.parallel_for(sycl::range{1}, ShiftIn{number.data, 2});
  });
  CHECK_SAME(number.read({ran}), {12});
}

CASE(a_bundle_is_built_with_options) {
  auto queue = cases::queue();
  check_runs(queue, sycl::build(sycl::get_kernel_bundle<sycl::bundle_state::input>(queue.get_context())));
}

CASE(a_bundle_is_compiled_and_linked_with_options) {
  auto queue = cases::queue();
  check_runs(queue, sycl::link(sycl::compile(sycl::get_kernel_bundle<sycl::bundle_state::input>(queue.get_context()))));
}
