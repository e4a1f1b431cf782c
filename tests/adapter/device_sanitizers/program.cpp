// Kernels for the device sanitizers. With no argument every access is right, and the results are
// checked. An argument names one mistake to make. `unchecked` is for a driver that executes nothing.
#include <sycl/sycl.hpp>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

constexpr size_t COUNT = 100, GROUP = 20;
bool is_checked;

template <class F> void expect(const char *step, const int *values, F right) {
  for (size_t i = 0; is_checked && i < COUNT; i++) {
    if (values[i] != int(right(i))) {
      std::printf("%s: element %zu is %d, not %d\n", step, i, values[i], int(right(i)));
      std::exit(2);
    }
  }
  std::printf("%s\n", step);
  std::fflush(stdout);
}

void count_up(sycl::queue &queue, int *values, size_t count) {
  queue.parallel_for(sycl::range(count), [=](sycl::id<1> i) { values[i] = i; }).wait();
}

void reverse_groups(sycl::queue &queue, int *values, size_t local_count) {
  queue.submit([&](sycl::handler &handler) {
    sycl::local_accessor<int> local(local_count, handler);
    handler.parallel_for(sycl::nd_range<1>(COUNT, GROUP), [=](sycl::nd_item<1> item) {
      local[item.get_local_id(0)] = values[item.get_global_id(0)];
      sycl::group_barrier(item.get_group());
      values[item.get_global_id(0)] = local[GROUP - 1 - item.get_local_id(0)];
    });
  }).wait();
}

void double_buffer(sycl::queue &queue, int *values, size_t count) {
  sycl::buffer<int> buffer(values, COUNT);
  queue.submit([&](sycl::handler &handler) {
    sycl::accessor access(buffer, handler);
    handler.parallel_for(sycl::range(count), [=](sycl::id<1> i) { access[i] *= 2; });
  });
}

int main(int argc, char **argv) {
  const std::string mistake = argc > 1 ? argv[1] : "";
  is_checked = mistake != "unchecked";
  sycl::queue queue(sycl::gpu_selector_v);
  std::vector<int> host(COUNT);

  for (auto kind : {sycl::usm::alloc::device, sycl::usm::alloc::shared, sycl::usm::alloc::host}) {
    int *values = sycl::malloc<int>(COUNT, queue, kind);
    count_up(queue, values, COUNT + (mistake == "usm"));
    queue.copy(values, host.data(), COUNT).wait();
    expect("no local size", host.data(), [](size_t i) { return i; });

    reverse_groups(queue, values, GROUP - (mistake == "local"));
    queue.copy(values, host.data(), COUNT).wait();
    expect("local memory", host.data(), [](size_t i) { return i + GROUP - 1 - 2 * (i % GROUP); });

    sycl::free(values, queue);
    if (mistake == "freed") count_up(queue, values, COUNT);
  }

  std::iota(host.begin(), host.end(), 0);
  double_buffer(queue, host.data(), COUNT + (mistake == "buffer"));
  expect("buffer", host.data(), [](size_t i) { return 2 * i; });
  std::puts("ok");
}
