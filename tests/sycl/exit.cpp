// Objects that outlive `main`. A fault here shows as a crash after the last case.

#include "cases.hpp"

static void add_one(sycl::queue &queue, sycl::buffer<int> &buffer) {
  queue.submit([&](sycl::handler &handler) {
    sycl::accessor data{buffer, handler};
    handler.parallel_for(buffer.get_range(), [=](size_t index) { data[index] += 1; });
  });
}

struct Values {
  std::vector<int> all = counting(64);
  ~Values() {
    if (all != counting(64, 1))
      std::abort();
  }
};

// The buffer is older than the software GPU's OpenCL runtime, and so is destroyed after it. A kernel that is
// still in an open batch by then can't run.
CASE(a_static_buffer_waits_for_its_kernel_and_writes_back) {
  static auto queue = cases::queue();
  static Values values;
  static sycl::buffer<int> buffer{values.all.data(), values.all.size()};
  add_one(queue, buffer);
  CHECK(buffer.size() == 64);
}
