// Buffers, sub-buffers and accessors.

#include "cases.hpp"

template <int dimensions>
void shift_in(sycl::queue &queue, sycl::buffer<int, dimensions> &buffer, int digit) {
  queue.submit([&](sycl::handler &handler) {
    sycl::accessor numbers{buffer, handler};
    handler.parallel_for(buffer.get_range(), [=](sycl::id<dimensions> i) { numbers[i] = numbers[i] * 10 + digit; });
  });
}

template <typename T, int dimensions> auto read(sycl::buffer<T, dimensions> &buffer) {
  sycl::host_accessor seen{buffer, sycl::read_only};
  return std::vector<std::remove_const_t<T>>(seen.begin(), seen.end());
}

template <typename T> std::vector<int> read_by_kernel(sycl::queue &queue, sycl::buffer<T> &buffer) {
  sycl::buffer<int> copy{buffer.get_range()};
  queue.submit([&](sycl::handler &handler) {
    sycl::accessor from{buffer, handler, sycl::read_only};
    sycl::accessor to{copy, handler, sycl::write_only, sycl::no_init};
    handler.parallel_for(buffer.get_range(), [=](sycl::id<1> i) { to[i] = from[i]; });
  });
  return read(copy);
}

// A sub-buffer starts at a multiple of this many `int`s.
static size_t step(sycl::queue &queue) {
  return std::max<size_t>(queue.get_device().get_info<sycl::info::device::mem_base_addr_align>() / 8, 64);
}

QUEUE_CASE(odd_sizes_are_written_back) {
  for (size_t count : {1, 3, 1025}) {
    std::vector<int> values(count + 2, 1), right(count + 2, 123);
    right.front() = right.back() = 1;
    {
      sycl::buffer<int> buffer{&values[1], count};
      shift_in(queue, buffer, 2);
      shift_in(queue, buffer, 3);
    }
    CHECK_SAME(values, right);
  }
}

QUEUE_CASE(the_host_and_kernels_take_turns) {
  int number = 0;
  for (auto properties : {sycl::property_list{}, sycl::property_list{sycl::property::buffer::use_host_ptr{}}}) {
    number = 0;
    {
      sycl::buffer<int> buffer{&number, 1, properties};
      for (int round = 0; round < 3; round++) {
        shift_in(queue, buffer, 1);
        sycl::host_accessor seen{buffer};
        seen[0] = seen[0] * 10 + 2;
      }
      shift_in(queue, buffer, 3);
    }
    CHECK(number == 1212123);
  }
}

QUEUE_CASE(a_host_task_has_an_accessor) {
  std::vector<int> values{0};
  sycl::buffer buffer{values};
  shift_in(queue, buffer, 1);
  queue.submit([&](sycl::handler &handler) {
    sycl::accessor number{buffer, handler, sycl::read_write_host_task};
    handler.host_task([=] { number[0] = number[0] * 10 + 2; });
  });
  shift_in(queue, buffer, 3);
  CHECK_SAME(read(buffer), {123});
}

// SYCL itself crashes on fills and copies of an empty accessor, so there are none here.
QUEUE_CASE(an_empty_buffer_and_an_empty_accessor_are_arguments) {
  sycl::buffer<int> empty{sycl::range{0}}, sizes{sycl::range{3}};
  queue.submit([&](sycl::handler &handler) {
    sycl::accessor nothing{empty, handler}, out{sizes, handler};
    sycl::accessor<int> unbound;
    sycl::local_accessor<int> no_scratch{0, handler};
    handler.parallel_for(sycl::nd_range<1>{1, 1}, [=](sycl::nd_item<1>) {
      out[0] = 1 + nothing.size(), out[1] = 2 + unbound.size(), out[2] = 3 + no_scratch.size();
    });
  });
  CHECK_SAME(read(sizes), {1, 2, 3});
}

QUEUE_CASE(const_data_is_read_and_never_written) {
  alignas(4096) static const int constants[] = {1, 2, 3};
  sycl::buffer<const int> read_only{constants, 3};
  CHECK_SAME(read_by_kernel(queue, read_only), {1, 2, 3});
  {
    sycl::buffer<int> writable{constants, 3};
    shift_in(queue, writable, 4);
    CHECK_SAME(read(writable), {14, 24, 34});
  }
  CHECK(*static_cast<const volatile int *>(constants) == 1);
}

QUEUE_CASE(final_data_goes_where_it_is_told) {
  std::vector<int> in{1, 2}, out(2);
  {
    sycl::buffer<int> buffer{in.begin(), in.end()};
    buffer.set_final_data(out.data());
    shift_in(queue, buffer, 3);
  }
  CHECK_SAME(in, {1, 2});
  CHECK_SAME(out, {13, 23});
}

QUEUE_CASE(a_reinterpreted_buffer_shares_its_bytes) {
  std::vector<int> values{0, 0};
  sycl::buffer buffer{values};
  auto bytes = buffer.reinterpret<uint8_t>();
  queue.submit([&](sycl::handler &handler) {
    handler.fill(sycl::accessor{bytes, handler, sycl::range{3}, sycl::id{3}}, uint8_t(1));
  });
  CHECK_SAME(read_by_kernel(queue, buffer), {0x01000000, 0x0101});
}

template <typename T> void check_fill(sycl::queue &queue, T pattern) {
  std::vector<T> right(13);
  sycl::buffer<T> buffer{right.begin(), right.end()};
  queue.submit([&](sycl::handler &handler) {
    handler.fill(sycl::accessor{buffer, handler, sycl::range{7}, sycl::id{3}}, pattern);
  });
  std::fill_n(&right[3], 7, pattern);
  CHECK_SAME(read(buffer), right);
}

QUEUE_CASE(a_range_is_filled_with_each_type) {
  check_fill<short>(queue, -2);
  check_fill<int64_t>(queue, 0x0102030405060708);
  check_fill<std::array<char, 3>>(queue, {1, 2, 3});
  check_fill<std::array<int, 32>>(queue, {1, 2, 3});
}

QUEUE_CASE(a_rectangle_goes_from_the_host_through_two_buffers_and_back) {
  std::vector<int> a(5 * 7), b(4 * 9), in = counting(6, 1), out(6), right = b;
  sycl::buffer<int, 2> first{a.data(), {5, 7}}, second{b.data(), {4, 9}};
  auto part = [](auto &buffer, sycl::handler &handler, sycl::id<2> at) {
    return sycl::accessor{buffer, handler, sycl::range{2, 3}, at};
  };
  queue.submit([&](sycl::handler &handler) { handler.copy(in.data(), part(first, handler, {3, 4})); });
  queue.submit([&](sycl::handler &handler) { handler.copy(part(first, handler, {3, 4}), part(second, handler, {1, 5})); });
  queue.submit([&](sycl::handler &handler) { handler.copy(part(second, handler, {1, 5}), out.data()); }).wait();
  CHECK_SAME(out, in);
  for (size_t i = 0; i < 6; i++)
    right[(1 + i / 3) * 9 + 5 + i % 3] = in[i];
  CHECK_SAME(read(second), right);
}

QUEUE_CASE(a_box_is_copied_and_filled) {
  std::vector<int> values = counting(3 * 4 * 5), right = values, out(2 * 2 * 3), box;
  sycl::buffer<int, 3> buffer{values.data(), {3, 4, 5}};
  auto part = [&](sycl::handler &handler) { return sycl::accessor{buffer, handler, sycl::range{2, 2, 3}, sycl::id{1, 2, 1}}; };
  queue.submit([&](sycl::handler &handler) { handler.copy(part(handler), out.data()); }).wait();
  queue.submit([&](sycl::handler &handler) { handler.fill(part(handler), -1); });
  for (size_t i = 0; i < out.size(); i++)
    box.push_back(std::exchange(right[(1 + i / 6) * 20 + (2 + i / 3 % 2) * 5 + 1 + i % 3], -1));
  CHECK_SAME(out, box);
  CHECK_SAME(read(buffer), right);
}

QUEUE_CASE(update_host_brings_the_data_back) {
  std::vector<int> values{1, 2};
  sycl::buffer buffer{values};
  shift_in(queue, buffer, 3);
  queue.submit([&](sycl::handler &handler) { handler.update_host(sycl::accessor{buffer, handler}); }).wait();
  CHECK_SAME(values, {13, 23});
}

QUEUE_CASE(a_buffer_moves_between_contexts) {
  sycl::queue other{sycl::context{queue.get_device()}, queue.get_device()};
  std::vector<int> values(3);
  sycl::buffer buffer{values};
  for (int digit : {1, 2, 3, 4})
    shift_in(digit % 2 ? queue : other, buffer, digit);
  CHECK_SAME(read(buffer), {1234, 1234, 1234});
}

QUEUE_CASE(sub_buffers_and_their_parent_see_each_others_writes) {
  size_t offset = step(queue);
  std::vector<int> values(2 * offset + 3), right(values.size(), 14);
  {
    sycl::buffer parent{values};
    sycl::buffer<int> first{parent, 0, 5}, last{parent, 2 * offset, 3};
    shift_in(queue, parent, 1);
    shift_in(queue, first, 2);
    shift_in(queue, last, 3);
    shift_in(queue, parent, 4);
    CHECK_SAME(read(last), {134, 134, 134});
  }
  std::fill_n(right.begin(), 5, 124);
  std::fill_n(right.rbegin(), 3, 134);
  CHECK_SAME(values, right);
}

QUEUE_CASE(overlapping_sub_buffers_are_ordered) {
  size_t offset = step(queue);
  std::vector<int> values(offset + 2);
  sycl::buffer parent{values};
  sycl::buffer<int> wide{parent, 0, offset + 1}, narrow{parent, offset, 2};
  shift_in(queue, wide, 1);
  shift_in(queue, narrow, 2);
  shift_in(queue, wide, 3);
  CHECK_SAME(read(narrow), {123, 2});
}

QUEUE_CASE(a_sub_buffer_is_filled_and_copied) {
  // Intel's v2 hangs on a copy within one parent.
  NEEDS(!is_battlemage(queue));
  size_t offset = step(queue);
  std::vector<int> values(2 * offset + 4), right = values;
  sycl::buffer parent{values};
  sycl::buffer<int> from{parent, offset, 3}, to{parent, 2 * offset, 3};
  queue.submit([&](sycl::handler &handler) { handler.fill(sycl::accessor{from, handler}, 5); });
  queue.submit([&](sycl::handler &handler) { handler.copy(sycl::accessor{from, handler}, sycl::accessor{to, handler}); });
  std::fill_n(&right[offset], 3, 5);
  std::fill_n(&right[2 * offset], 3, 5);
  CHECK_SAME(read(parent), right);
}

QUEUE_CASE(a_sub_buffer_of_const_data_is_read) {
  alignas(4096) static const std::array<int, 2048> constants = [] {
    std::array<int, 2048> values{};
    for (int i = 0; i < 2048; i++)
      values[i] = i;
    return values;
  }();
  sycl::buffer<int> parent{constants.data(), constants.size()}, part{parent, 1024, 3};
  CHECK_SAME(read_by_kernel(queue, part), {1024, 1025, 1026});
}
