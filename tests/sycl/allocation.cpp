// Asynchronous allocation and virtual memory. SYCL fills with a kernel, which g++ can't build, so these use memset.
// compilers: icpx g++

#include "cases.hpp"

#include <sycl/ext/oneapi/experimental/async_alloc/async_alloc.hpp>
#include <sycl/ext/oneapi/experimental/async_alloc/memory_pool.hpp>

using rights = ext::address_access_mode;

// `async_malloc` gives no event, so only a barrier orders it on an out-of-order queue.
static void check_usable(sycl::queue &queue, void *memory, size_t size) {
  CHECK(memory);
  std::vector<uint8_t> in = counting<uint8_t>(size, size), out(size);
  auto written = queue.memcpy(memory, in.data(), size, queue.ext_oneapi_submit_barrier());
  queue.memcpy(out.data(), memory, size, written).wait();
  CHECK_SAME(out, in);
}

static void needs_pools(sycl::queue &queue) { NEEDS(queue.get_device().has(sycl::aspect::ext_oneapi_async_memory_alloc)); }

QUEUE_CASE(odd_sizes_are_allocated_asynchronously) {
  needs_pools(queue);
  for (size_t size : {1, 4097, 3000001}) {
    void *memory = ext::async_malloc(queue, alloc::device, size);
    check_usable(queue, memory, size);
    CHECK(sycl::get_pointer_type(memory, queue.get_context()) == alloc::device);
    ext::async_free(queue, memory);
  }
}

QUEUE_CASE(nothing_is_allocated_asynchronously) {
  needs_pools(queue);
  Usm<int> number{queue, {0}};
  auto filled = queue.memset(number.data, 1, 1);
  void *memory = nullptr;
  auto allocated = queue.submit([&](sycl::handler &handler) {
    handler.depends_on(filled);
    memory = ext::async_malloc(handler, alloc::device, 0);
  });
  CHECK_SAME(number.read({filled, allocated}), {1});
  if (memory)
    ext::async_free(queue, memory);
}

CASE(freed_memory_is_not_reused_while_another_queue_reads_it) {
  sycl::queue queues[] = {cases::queue(sycl::property::queue::in_order{}), cases::queue(sycl::property::queue::in_order{})};
  needs_pools(queues[0]);
  Usm<uint8_t> out{queues[0], std::vector<uint8_t>(20)};
  for (int i = 0; i < 20; i++) {
    auto &queue = queues[i % 2];
    auto *scratch = static_cast<uint8_t *>(ext::async_malloc(queue, alloc::device, 4096));
    queue.memset(scratch, i, 4096);
    queue.copy(scratch + 4095, out.data + i, 1);
    ext::async_free(queue, scratch);
  }
  queues[1].wait();
  CHECK_SAME(out.read(), counting<uint8_t>(20));
}

QUEUE_CASE(a_pool_counts_its_memory) {
  needs_pools(queue);
  ext::memory_pool pool{queue, alloc::device};
  CHECK(pool.get_used_size_current() == 0);
  void *memory = ext::async_malloc_from_pool(queue, 5001, pool);
  check_usable(queue, memory, 5001);
  CHECK(5001 <= pool.get_used_size_current() && pool.get_used_size_current() <= pool.get_reserved_size_current());
  ext::async_free(queue, memory);
  queue.wait();
  CHECK(pool.get_used_size_current() == 0);
}

CASE(a_pools_threshold_rises) {
  auto queue = cases::queue();
  needs_pools(queue);
  ext::memory_pool pool{queue, alloc::device, ext::properties{ext::initial_threshold{1 << 20}}};
  CHECK(pool.get_threshold() == 1 << 20);
  pool.increase_threshold_to(1 << 22);
  CHECK(pool.get_threshold() == 1 << 22);
}

CASE(a_graph_allocates_and_frees) {
  auto queue = cases::queue(sycl::property::queue::in_order{});
  needs_pools(queue);
  NEEDS(queue.get_device().has(sycl::aspect::ext_oneapi_limited_graph));
  // SYCL would make the allocation depend on an earlier command of `queue`, which a graph refuses.
  Usm<uint8_t> out{cases::queue(), {0, 0}};
  ext::command_graph graph{queue};
  graph.begin_recording(queue);
  for (int i : {0, 1}) {
    auto *scratch = static_cast<uint8_t *>(ext::async_malloc(queue, alloc::device, 3));
    queue.memset(scratch, i + 5, 3);
    queue.copy(scratch + 2, out.data + i, 1);
    ext::async_free(queue, scratch);
  }
  graph.end_recording();
  auto executable = graph.finalize();
  CHECK_SAME(out.read({queue.ext_oneapi_graph(executable)}), {5, 6});
}

// Three pages of addresses.
struct Reservation {
  sycl::context context;
  size_t page;
  uintptr_t start;

  Reservation(sycl::queue &queue) : context{queue.get_context()} {
    NEEDS(queue.get_device().has(sycl::aspect::ext_oneapi_virtual_mem));
    page = ext::get_mem_granularity(queue.get_device(), context);
    start = ext::reserve_virtual_mem(3 * page, context);
  }
  ~Reservation() { ext::free_virtual_mem(start, 3 * page, context); }

  void *map(const ext::physical_mem &memory, size_t index) { return memory.map(start + index * page, page, rights::read_write); }
};

CASE(the_granularities_fit_each_other) {
  auto queue = cases::queue();
  Reservation range{queue};
  size_t minimum = ext::get_mem_granularity(range.context, ext::granularity_mode::minimum);
  CHECK(minimum > 0 && range.page % minimum == 0 && range.start % minimum == 0);
}

QUEUE_CASE(a_copy_spans_two_mappings) {
  Reservation range{queue};
  ext::physical_mem a{queue, range.page}, b{queue, range.page};
  void *first = range.map(a, 1), *second = range.map(b, 2);
  check_usable(queue, static_cast<char *>(second) - 3, 7);
  for (void *mapping : {first, second})
    ext::unmap(mapping, range.page, range.context);
}

QUEUE_CASE(physical_memory_keeps_its_bytes_at_another_address) {
  Reservation range{queue};
  ext::physical_mem memory{queue, range.page};
  void *mapping = range.map(memory, 0);
  queue.memset(mapping, 7, range.page).wait();
  ext::unmap(mapping, range.page, range.context);
  mapping = range.map(memory, 2);
  char last = 0;
  queue.memcpy(&last, static_cast<char *>(mapping) + range.page - sizeof last, sizeof last).wait();
  CHECK(last == 7);
  ext::unmap(mapping, range.page, range.context);
}

CASE(the_rights_of_a_mapping_change) {
  auto queue = cases::queue();
  Reservation range{queue};
  ext::physical_mem memory{queue, range.page};
  void *mapping = range.map(memory, 0);
  for (auto mode : {rights::read, rights::none, rights::read_write}) {
    ext::set_access_mode(mapping, range.page, mode, range.context);
    CHECK(ext::get_access_mode(mapping, range.page, range.context) == mode);
  }
  check_usable(queue, mapping, 1);
  ext::unmap(mapping, range.page, range.context);
}
