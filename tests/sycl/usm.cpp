// Copies, fills and hints on USM.
// compilers: icpx g++

#include "cases.hpp"

template <size_t size> using Bytes = std::array<uint8_t, size>;

// An element whose bytes all differ from those of its neighbours.
template <typename T> T element(size_t seed) {
  T value;
  for (size_t i = 0; i < sizeof(T); i++)
    reinterpret_cast<uint8_t *>(&value)[i] = (seed * 7 + i) % 113 + 1;
  return value;
}

template <typename T> std::vector<T> elements(size_t count, size_t first = 0) {
  std::vector<T> values;
  for (size_t i = 0; i < count; i++)
    values.push_back(element<T>(first + i));
  return values;
}

// Checks that `command` runs after the event that it is given, and that its own event says so.
static void check_order(sycl::queue &queue, const std::function<sycl::event(sycl::event)> &command) {
  Usm<int> numbers{queue, {0, 0}};
  auto between = command(queue.memset(numbers.data, 7, 1));
  CHECK_SAME(numbers.read({queue.copy(numbers.data, numbers.data + 1, 1, between)}), {7, 7});
}

QUEUE_CASE(copies_of_odd_sizes_between_all_kinds) {
  for (auto from_kind : usm_kinds)
    for (auto to_kind : usm_kinds)
      for (size_t size : {1, 3, 4097}) {
        auto in = elements<uint8_t>(size + 1), right = std::vector<uint8_t>(size + 5);
        Usm<uint8_t> from{queue, in, from_kind}, to{queue, right, to_kind};
        std::copy_n(&in[1], size, &right[3]);
        CHECK_SAME(to.read({queue.memcpy(to.data + 3, from.data + 1, size)}), right);
      }
}

QUEUE_CASE(a_copy_from_read_only_memory_and_between_plain_memory) {
  static const int constants[] = {1, 2, 3};
  std::vector<int> plain(3);
  Usm<int> numbers{queue, plain};
  CHECK_SAME(numbers.read({queue.copy(constants, numbers.data, 3)}), {1, 2, 3});
  queue.copy(constants, plain.data(), 3).wait();
  CHECK_SAME(plain, {1, 2, 3});
}

QUEUE_CASE(memset_takes_the_low_byte) {
  Usm<uint8_t> bytes{queue, {1, 1, 1, 1, 1}};
  CHECK_SAME(bytes.read({queue.memset(bytes.data + 1, 0x1fe, 3)}), {1, 0xfe, 0xfe, 0xfe, 1});
}

QUEUE_CASE(an_empty_copy_or_memset_keeps_the_order) {
  Usm<int> numbers{queue, {1, 2}};
  check_order(queue, [&](auto after) { return queue.copy(numbers.data, numbers.data + 1, 0, after); });
  check_order(queue, [&](auto after) { return queue.memset(numbers.data, 0, 0, after); });
  check_order(queue, [&](auto after) { return queue.memcpy(nullptr, nullptr, 0, after); });
  CHECK_SAME(numbers.read(), {1, 2});
}

QUEUE_CASE(a_prefetch_keeps_the_order) {
  for (auto kind : usm_kinds) {
    Usm<int> numbers{queue, {1, 2, 3}, kind};
    check_order(queue, [&](auto after) { return queue.prefetch(numbers.data + 1, 5, after); });
    CHECK_SAME(numbers.read(), {1, 2, 3});
  }
}

QUEUE_CASE(an_empty_prefetch_keeps_the_order) {
  Usm<int> number{queue, {1}, alloc::shared};
  check_order(queue, [&](auto after) { return queue.prefetch(number.data, 0, after); });
}

// SYCL gives `urEnqueueUSMAdvise` no events to wait for, so only an in-order queue keeps its order.
CASE(advice_keeps_the_order) {
  auto queue = cases::queue(sycl::property::queue::in_order{});
  Usm<int> numbers{queue, {1, 2, 3}, alloc::shared};
  for (int advice : {0, 1 << 1, 1 << 2, 1 << 3, 1 << 4})
    check_order(queue, [&](auto after) { return queue.mem_advise(numbers.data + 1, 5, advice, after); });
  CHECK_SAME(numbers.read(), {1, 2, 3});
}

CASE(empty_advice_keeps_the_order) {
  auto queue = cases::queue(sycl::property::queue::in_order{});
  Usm<int> number{queue, {1}, alloc::shared};
  check_order(queue, [&](auto after) { return queue.mem_advise(number.data, 0, 0, after); });
}

static void check_round_trip(sycl::queue &queue, std::vector<int> &plain) {
  auto right = plain;
  Usm<int> memory{queue, plain};
  std::fill(plain.begin(), plain.end(), -1);
  queue.copy(memory.data, plain.data(), plain.size()).wait();
  CHECK_SAME(plain, right);
}

CASE(prepared_memory_is_copied) {
  auto queue = cases::queue();
  auto plain = counting(5001);
  ext::prepare_for_device_copy(&plain[1], 4999 * sizeof(int), queue);
  check_round_trip(queue, plain);
  ext::release_from_device_copy(&plain[1], queue);
  check_round_trip(queue, plain);
}

CASE(nothing_is_prepared) {
  auto queue = cases::queue();
  auto plain = counting(3);
  ext::prepare_for_device_copy(plain.data(), 0, queue);
  check_round_trip(queue, plain);
  ext::release_from_device_copy(plain.data(), queue);
}

CASE(unprepared_memory_is_released) {
  auto queue = cases::queue();
  auto plain = counting(3);
  ext::release_from_device_copy(plain.data(), queue);
  check_round_trip(queue, plain);
}

CASE(overlapping_ranges_are_prepared) {
  auto queue = cases::queue();
  auto plain = counting(9000);
  for (size_t start : {0, 2000, 0})
    ext::prepare_for_device_copy(&plain[start], 6000 * sizeof(int), queue);
  check_round_trip(queue, plain);
  for (size_t start : {0, 2000, 0})
    ext::release_from_device_copy(&plain[start], queue);
  check_round_trip(queue, plain);
}

CASE(an_allocation_is_aligned_and_knows_its_kind) {
  auto queue = cases::queue();
  auto context = queue.get_context();
  for (auto kind : usm_kinds)
    for (size_t alignment : {1, 64, 4096, 65536}) {
      auto *start = static_cast<char *>(sycl::aligned_alloc(alignment, 33, queue, kind));
      CHECK(start && uintptr_t(start) % alignment == 0);
      CHECK(sycl::get_pointer_type(start + 32, context) == kind);
      CHECK(sycl::get_pointer_device(start + 32, context) == queue.get_device());
      sycl::free(start, queue);
    }
  CHECK(sycl::get_pointer_type(&queue, context) == alloc::unknown);
}

CASE(an_impossible_allocation_gives_null) {
  auto queue = cases::queue();
  for (auto kind : usm_kinds) {
    CHECK(!sycl::malloc(size_t(1) << 60, queue, kind));
    CHECK(!sycl::aligned_alloc(3, 64, queue, kind));
    sycl::free(sycl::malloc(0, queue, kind), queue);
  }
}

CASE(free_memory_falls_by_an_allocation) {
  auto queue = cases::queue();
  NEEDS(queue.get_device().has(sycl::aspect::ext_intel_free_memory));
  auto free = [&] { return queue.get_device().get_info<sycl::ext::intel::info::device::free_memory>(); };
  size_t before = free(), size = 64 << 20;
  void *memory = sycl::malloc_device(size, queue);
  CHECK(memory && free() + size <= before);
  sycl::free(memory, queue);
}

// Only its two ends are touched, so this takes addresses but no memory.
CASE(shared_memory_above_the_largest_allocation) {
  auto queue = cases::queue();
  auto device = queue.get_device();
  size_t size = device.get_info<sycl::info::device::max_mem_alloc_size>() + 65536;
  NEEDS(size < device.get_info<sycl::info::device::global_mem_size>() && size < size_t(5) << 30);
  auto *start = sycl::malloc_shared<char>(size, queue);
  CHECK(start);
  char last = 0;
  queue.copy(start + size - 1, &last, 1, queue.copy(start, start + size - 1, 1, queue.memset(start, 7, 1))).wait();
  CHECK(last == 7);
  sycl::free(start, queue);
}

struct Rectangle {
  size_t pitch, width, height;
};

constexpr Rectangle rectangles[] = {{8, 4, 3}, {5, 5, 3}, {7, 1, 5}, {9, 3, 1}};

template <typename T> void check_copy2d(sycl::queue &queue) {
  for (auto kind : usm_kinds)
    for (auto [pitch, width, height] : rectangles) {
      auto in = elements<T>(64), right = elements<T>(64, 70), plain = right;
      Usm<T> from{queue, in}, to{queue, right, kind};
      for (size_t y = 0; y < height; y++)
        std::copy_n(&in[1 + y * 11], width, &right[2 + y * pitch]);
      CHECK_SAME(to.read({queue.ext_oneapi_copy2d(from.data + 1, 11, to.data + 2, pitch, width, height)}), right);
      queue.ext_oneapi_copy2d(to.data + 2, pitch, &plain[2], pitch, width, height).wait();
      CHECK_SAME(plain, right);
    }
}

QUEUE_CASE(copy2d_of_each_type) {
  check_copy2d<uint8_t>(queue);
  check_copy2d<int>(queue);
  check_copy2d<int64_t>(queue);
  check_copy2d<Bytes<3>>(queue);
}

QUEUE_CASE(an_empty_copy2d_keeps_the_order) {
  Usm<int> from{queue, {1}}, to{queue, {2}};
  check_order(queue, [&](auto after) { return queue.ext_oneapi_copy2d(from.data, 3, to.data, 3, 0, 2, after); });
  check_order(queue, [&](auto after) { return queue.ext_oneapi_copy2d(from.data, 3, to.data, 3, 2, 0, after); });
  CHECK_SAME(to.read(), {2});
}

QUEUE_CASE(memcpy2d_from_plain_memory_keeps_the_order) {
  const uint8_t in[] = {1, 2, 3, 4, 5, 6};
  Usm<uint8_t> to{queue, std::vector<uint8_t>(7)};
  auto copied = queue.ext_oneapi_memcpy2d(to.data, 4, in, 3, 2, 2, queue.memset(to.data, 9, 7));
  CHECK_SAME(to.read({copied}), {1, 2, 9, 9, 4, 5, 9});
}

// Only two rows are touched, so this takes addresses but no memory.
CASE(memcpy2d_with_a_pitch_above_4_gib) {
  auto queue = cases::queue(sycl::property::queue::in_order{});
  size_t pitch = (size_t(1) << 32) + 8;
  NEEDS(2 * pitch < queue.get_device().get_info<sycl::info::device::global_mem_size>());
  Usm<uint8_t> from{queue, {1, 2, 3, 4}}, to{queue, {0, 0, 0, 0}};
  auto *wide = sycl::malloc_shared<uint8_t>(pitch + 2, queue);
  CHECK(wide);
  queue.ext_oneapi_memcpy2d(wide, pitch, from.data, 2, 2, 2);
  queue.ext_oneapi_memcpy2d(to.data, 2, wide, pitch, 2, 2);
  CHECK_SAME(to.read(), {1, 2, 3, 4});
  CHECK(wide[pitch + 1] == 4);
  sycl::free(wide, queue);
}

// SYCL fills with kernels of its own, which g++ can't build.
#ifdef __INTEL_LLVM_COMPILER
template <typename T> void check_fill(sycl::queue &queue) {
  for (auto kind : usm_kinds)
    for (size_t count : {1, 37}) {
      auto right = elements<T>(count + 2);
      Usm<T> memory{queue, right, kind};
      std::fill_n(&right[1], count, element<T>(99));
      CHECK_SAME(memory.read({queue.fill(memory.data + 1, element<T>(99), count)}), right);
    }
}

QUEUE_CASE(fills_of_plain_types) {
  check_fill<uint8_t>(queue);
  check_fill<short>(queue);
  check_fill<float>(queue);
  check_fill<int64_t>(queue);
}

QUEUE_CASE(fills_of_odd_patterns) {
  check_fill<Bytes<3>>(queue);
  check_fill<Bytes<12>>(queue);
}

QUEUE_CASE(fills_of_long_patterns) {
  check_fill<Bytes<32>>(queue);
  check_fill<Bytes<256>>(queue);
  check_fill<Bytes<1001>>(queue);
}

QUEUE_CASE(an_empty_fill_keeps_the_order) {
  Usm<int> number{queue, {1}};
  check_order(queue, [&](auto after) { return queue.fill(number.data, 9, 0, after); });
  CHECK_SAME(number.read(), {1});
}

// SYCL's own 2D fill divides by the width and the height, so none is empty.
template <typename T, typename Fill> void check_fill2d(sycl::queue &queue, T pattern, Fill fill) {
  for (auto kind : usm_kinds)
    for (auto [pitch, width, height] : rectangles) {
      auto right = elements<T>(40);
      Usm<T> memory{queue, right, kind};
      for (size_t y = 0; y < height; y++)
        std::fill_n(&right[1 + y * pitch], width, pattern);
      CHECK_SAME(memory.read({fill(memory.data + 1, pitch, pattern, width, height)}), right);
    }
}

template <typename T> void check_fill2d(sycl::queue &queue) {
  check_fill2d(queue, element<T>(99), [&](auto... arguments) { return queue.ext_oneapi_fill2d(arguments...); });
}

QUEUE_CASE(fill2d_of_bytes) { check_fill2d<uint8_t>(queue); }
QUEUE_CASE(fill2d_of_ints) { check_fill2d<int>(queue); }
QUEUE_CASE(fill2d_of_other_types) {
  check_fill2d<short>(queue);
  check_fill2d<int64_t>(queue);
  check_fill2d<Bytes<3>>(queue);
  check_fill2d<Bytes<16>>(queue);
}

QUEUE_CASE(memset2d) {
  check_fill2d(queue, uint8_t(200), [&](auto... arguments) { return queue.ext_oneapi_memset2d(arguments...); });
}
#endif
