// Launches, local memory and bundles.
// flags: -fsycl-device-code-split=per_kernel

#include "kernels.hpp"

using state = sycl::bundle_state;

template <int dimensions> void check_each_item_runs_once(sycl::queue &queue, sycl::range<dimensions> range) {
  Usm<int> numbers{queue, std::vector<int>(range.size() + 1)};
  auto ran = queue.parallel_for(range, [data = numbers.data](sycl::item<dimensions> item) {
    data[item.get_linear_id()] += 1 + item.get_linear_id();
  });
  auto right = counting(range.size(), 1);
  right.push_back(0);
  CHECK_SAME(numbers.read({ran}), right);
}

QUEUE_CASE(odd_ranges_in_each_dimension) {
  for (size_t count : {1, 13, 1031, 65537})
    check_each_item_runs_once(queue, sycl::range{count});
  check_each_item_runs_once(queue, sycl::range{1031, 3});
  check_each_item_runs_once(queue, sycl::range{7, 1, 13});
}

struct Reverse {
  int *numbers;
  sycl::local_accessor<int> first, second;
  void operator()(sycl::nd_item<1> item) const {
    size_t local = item.get_local_id(0), mirror = item.get_local_range(0) - 1 - local;
    first[local] = numbers[item.get_global_id(0)];
    second[local] = 10 * first[local];
    sycl::group_barrier(item.get_group());
    numbers[item.get_global_id(0)] = first[mirror] + second[mirror];
  }
};

static void check_reverse(sycl::queue &queue, size_t first_bytes, size_t second_bytes) {
  Usm<int> numbers{queue, counting(6)};
  auto ran = queue.submit([&](sycl::handler &handler) {
    Reverse kernel{numbers.data, {first_bytes / sizeof(int), handler}, {second_bytes / sizeof(int), handler}};
    handler.parallel_for(sycl::nd_range<1>{6, 3}, kernel);
  });
  CHECK_SAME(numbers.read({ran}), {22, 11, 0, 55, 44, 33});
}

static size_t local_limit(sycl::queue &queue) { return queue.get_device().get_info<sycl::info::device::local_mem_size>(); }

QUEUE_CASE(local_memory_grows_to_the_limit_and_shrinks) {
  check_reverse(queue, 12, 12);
  check_reverse(queue, local_limit(queue) / 4 * 3, local_limit(queue) / 4);
  check_reverse(queue, 12, local_limit(queue) / 2);
}

QUEUE_CASE(the_limit_of_local_memory_holds_for_the_sum) {
  auto error = thrown_by([&] { check_reverse(queue, local_limit(queue) / 4 * 3, local_limit(queue) / 4 * 3); });
  CHECK(error);
  CHECK(std::string{error->what()}.find("OUT_OF_RESOURCES") != std::string::npos);
  check_reverse(queue, 12, 12);
}

CASE(the_cooperative_group_count_ignores_earlier_launches) {
  auto queue = cases::queue();
  auto kernel = sycl::get_kernel_bundle<Reverse, state::executable>(queue.get_context()).get_kernel<Reverse>();
  auto count = [&] {
    return kernel.ext_oneapi_get_info<ext::info::kernel_queue_specific::max_num_work_groups>(queue, sycl::range{3}, 0);
  };
  size_t before = count();
  check_reverse(queue, local_limit(queue) / 2, local_limit(queue) / 2);
  CHECK(before > 0 && count() == before);
}

QUEUE_CASE(a_group_too_large_or_uneven_is_refused) {
  size_t limit = queue.get_device().get_info<sycl::info::device::max_work_group_size>();
  Usm<int> groups{queue, {0}};
  auto launch = [&](size_t global, size_t local) {
    return queue.parallel_for(sycl::nd_range<1>{global, local}, [data = groups.data](sycl::nd_item<1> item) {
      if (item.get_global_id(0) == 0)
        *data = item.get_group_range(0);
    });
  };
  for (auto error : {thrown_by([&] { launch(2 * limit, 2 * limit); }), thrown_by([&] { launch(7, 2); })})
    CHECK(error && error->code() == sycl::errc::nd_range);
  CHECK_SAME(groups.read({launch(2 * limit, limit)}), {2});
}

// SYCL's own code divides by the size of the range, so none is empty.
QUEUE_CASE(a_reduction_of_an_odd_range) {
  for (int count : {1, 1031}) {
    Usm<int> sum{queue, {5}};
    auto ran = queue.parallel_for(sycl::range(count), sycl::reduction(sum.data, sycl::plus<>()),
                                  [](sycl::id<1> i, auto &total) { total += i; });
    CHECK_SAME(sum.read({ran}), {5 + count * (count - 1) / 2});
  }
}

QUEUE_CASE(a_large_argument_and_a_pointer_in_memory) {
  std::array<int, 301> table;
  std::iota(table.begin(), table.end(), 0);
  Usm<int> number{queue, {0}};
  Usm<int *> pointer{queue, {number.data}};
  CHECK_SAME(number.read({queue.single_task([table, to = pointer.data] { **to = table[**to + 300]; })}), {300});
}

constexpr sycl::specialization_id<int> factor{2};
constexpr sycl::specialization_id<char> addend{1};

struct Scale {
  int *number;
  void operator()(sycl::kernel_handler constants) const {
    *number = *number * constants.get_specialization_constant<factor>() + constants.get_specialization_constant<addend>();
  }
};

static int scale_ten(sycl::queue &queue, const std::function<void(sycl::handler &)> &prepare) {
  Usm<int> number{queue, {10}};
  return number.read({queue.submit([&](sycl::handler &handler) {
    prepare(handler);
    handler.single_task(Scale{number.data});
  })})[0];
}

static int scale_ten(sycl::queue &queue, const sycl::kernel_bundle<state::executable> &bundle) {
  return scale_ten(queue, [&](sycl::handler &handler) { handler.use_kernel_bundle(bundle); });
}

template <typename Kernel> auto input(sycl::queue &queue) {
  return sycl::get_kernel_bundle<Kernel, state::input>(queue.get_context());
}

CASE(specialization_constants_change_between_launches) {
  auto queue = cases::queue();
  CHECK(scale_ten(queue, [](sycl::handler &) {}) == 21);
  CHECK(scale_ten(queue, [](sycl::handler &handler) { handler.set_specialization_constant<factor>(3); }) == 31);
  CHECK(scale_ten(queue, [](sycl::handler &handler) { handler.set_specialization_constant<addend>(5); }) == 25);
}

CASE(a_bundle_is_built) {
  auto queue = cases::queue();
  auto bundle = input<Scale>(queue);
  bundle.set_specialization_constant<factor>(7);
  CHECK(scale_ten(queue, sycl::build(bundle)) == 71);
}

CASE(two_bundles_are_compiled_and_linked) {
  auto queue = cases::queue();
  auto bundle = input<Scale>(queue);
  bundle.set_specialization_constant<factor>(8);
  auto linked = sycl::link({sycl::compile(bundle), sycl::compile(input<ShiftIn>(queue))});
  CHECK(linked.has_kernel<ShiftIn>() && scale_ten(queue, linked) == 81);
}

CASE(an_empty_bundle_is_built) {
  auto queue = cases::queue();
  CHECK(sycl::build(sycl::get_kernel_bundle<state::input>(queue.get_context(), [](const auto &) { return false; })).empty());
}

CASE(a_kernel_describes_itself) {
  namespace info = sycl::info::kernel_device_specific;
  auto queue = cases::queue();
  auto device = queue.get_device();
  auto kernel = sycl::get_kernel_bundle<ShiftIn, state::executable>(queue.get_context()).get_kernel<ShiftIn>();
  size_t largest = kernel.get_info<info::work_group_size>(device);
  CHECK(0 < largest && largest <= device.get_info<sycl::info::device::max_work_group_size>());
  CHECK(kernel.get_info<info::preferred_work_group_size_multiple>(device) > 0);
  CHECK(kernel.get_info<info::compile_work_group_size>(device).size() == 0);
  CHECK(kernel.get_context() == queue.get_context());
}
