// Queues, events, profiling and host tasks.

#include "kernels.hpp"

using namespace sycl::property::queue;
using namespace sycl::info::event_profiling;

static bool is_complete(sycl::event event) {
  return event.get_info<sycl::info::event::command_execution_status>() == sycl::info::event_command_status::complete;
}

static sycl::event host_task(sycl::queue &queue, std::vector<sycl::event> after, std::function<void()> task) {
  return queue.submit([&](sycl::handler &handler) {
    handler.depends_on(after);
    handler.host_task(task);
  });
}

QUEUE_CASE(an_unused_queue_is_empty) {
  queue.wait();
  CHECK(queue.ext_oneapi_empty());
  auto barrier = queue.ext_oneapi_submit_barrier();
  barrier.wait();
  CHECK(is_complete(barrier));
}

QUEUE_CASE(a_chain_of_events_is_kept) {
  Usm<int> numbers{queue, std::vector<int>(67)};
  sycl::event last;
  for (int digit = 1; digit <= 7; digit++)
    last = shift_in(queue, numbers, digit, {last, last});
  CHECK_SAME(numbers.read({last}), std::vector<int>(67, 1234567));
  queue.wait();
  CHECK(queue.ext_oneapi_empty() && is_complete(last));
}

CASE(an_in_order_queue_orders_kernels_copies_and_host_tasks) {
  auto queue = cases::queue(in_order{});
  Usm<int> number{queue, {0}};
  int on_host = 0;
  for (int round = 0; round < 3; round++) {
    ext::parallel_for(queue, sycl::range{1}, ShiftIn{number.data, 1});
    ext::memcpy(queue, &on_host, number.data, sizeof(int));
    host_task(queue, {}, [&] { on_host = on_host * 10 + 2; });
    ext::memcpy(queue, number.data, &on_host, sizeof(int));
  }
  CHECK_SAME(number.read(), {121212});
}

QUEUE_CASE(a_barrier_waits_for_all_earlier_commands) {
  Usm<int> a{queue, {0}}, b{queue, {0}};
  for (int digit : {1, 2, 3}) {
    shift_in(queue, a, digit);
    shift_in(queue, b, digit + 3);
    queue.ext_oneapi_submit_barrier();
  }
  CHECK_SAME(a.read(), {123});
  CHECK_SAME(b.read(), {456});
}

QUEUE_CASE(a_barrier_waits_for_the_events_of_another_queue) {
  auto other = cases::queue();
  Usm<int> number{queue, {0}};
  queue.ext_oneapi_submit_barrier({shift_in(other, number, 1), sycl::event{}});
  CHECK_SAME(number.read({shift_in(queue, number, 2)}), {12});
}

QUEUE_CASE(an_empty_range_runs_nothing_and_keeps_the_order) {
  check_order(queue, [&](auto after) { return queue.parallel_for(sycl::range{0}, after, ShiftIn{nullptr, 9}); });
  check_order(queue, [&](auto after) {
    int *nowhere = nullptr;
    return queue.parallel_for(sycl::nd_range<2>{{4, 0}, {2, 1}}, after, [=](sycl::nd_item<2>) { *nowhere = 9; });
  });
}

QUEUE_CASE(an_empty_command_group_keeps_the_order) {
  check_order(queue, [&](auto after) { return queue.submit([&](sycl::handler &handler) { handler.depends_on(after); }); });
}

QUEUE_CASE(many_events_are_awaited_at_once) {
  constexpr int count = 301;
  Usm<int> numbers{queue, std::vector<int>(count)};
  std::vector<sycl::event> events;
  for (int i = 0; i < count; i++)
    events.push_back(queue.fill(numbers.data + i, i, 1));
  CHECK_SAME(numbers.read(events), counting(count));
}

CASE(queues_of_every_priority_wait_for_each_other) {
  namespace priority = sycl::ext::oneapi::property::queue;
  namespace mode = sycl::ext::intel::property::queue;
  sycl::queue queues[] = {cases::queue(priority::priority_low{}), cases::queue({priority::priority_high{}, in_order{}}),
                          cases::queue(mode::immediate_command_list{}), cases::queue(mode::no_immediate_command_list{})};
  Usm<int> number{queues[0], {0}};
  sycl::event last;
  for (int i = 0; i < 8; i++)
    last = shift_in(queues[i % 4], number, i + 1, {last});
  CHECK_SAME(number.read({last}), {12345678});
}

QUEUE_CASE(an_event_of_another_context_is_awaited) {
  sycl::queue other{sycl::context{queue.get_device()}, queue.get_device()};
  Usm<int> here{queue, {0}}, there{other, {4}};
  int on_host = 0;
  auto fetched = other.copy(there.data, &on_host, 1, shift_in(other, there, 2));
  CHECK_SAME(here.read({queue.copy(&on_host, here.data, 1, fetched)}), {42});
}

QUEUE_CASE(polling_an_event_sees_it_complete) {
  Usm<int> number{queue, {0}, alloc::host};
  for (auto event = shift_in(queue, number, 5); !is_complete(event);)
    std::this_thread::yield();
  CHECK(*number.data == 5);
}

QUEUE_CASE(an_event_outlives_its_queue) {
  Usm<int> number{queue, {0}};
  sycl::event last;
  for (int digit : {1, 2, 3, 4}) {
    auto brief = digit % 2 ? cases::queue(in_order{}) : cases::queue();
    last = shift_in(brief, number, digit, {last});
  }
  CHECK_SAME(number.read({last}), {1234});
  CHECK(is_complete(last));
}

QUEUE_CASE(threads_share_a_queue) {
  auto work = [&](int digit) {
    Usm<int> numbers{queue, std::vector<int>(5)};
    sycl::event last;
    for (int round = 0; round < 6; round++)
      last = shift_in(queue, numbers, digit, {last});
    CHECK_SAME(numbers.read({last}), std::vector<int>(5, 111111 * digit));
  };
  std::vector<std::future<void>> threads;
  for (int digit : {1, 2, 3, 4})
    threads.push_back(std::async(std::launch::async, work, digit));
  for (auto &thread : threads)
    thread.get();
}

CASE(the_last_event_and_an_external_event_order_two_queues) {
  auto first = cases::queue(in_order{}), second = cases::queue(in_order{});
  Usm<int> number{first, {0}};
  ext::parallel_for(first, sycl::range{1}, ShiftIn{number.data, 1});
  second.ext_oneapi_set_external_event(*first.ext_oneapi_get_last_event());
  CHECK_SAME(number.read({shift_in(second, number, 2)}), {12});
}

QUEUE_CASE(a_host_task_runs_between_two_kernels) {
  Usm<int> number{queue, {0}, alloc::shared};
  auto task = host_task(queue, {shift_in(queue, number, 1)}, [&] { *number.data = *number.data * 10 + 2; });
  CHECK_SAME(number.read({shift_in(queue, number, 3, {task})}), {123});
}

QUEUE_CASE(a_blocked_host_task_holds_up_only_what_depends_on_it) {
  auto other = cases::queue();
  Usm<int> held{queue, {0}}, free{other, {0}};
  std::promise<void> gate;
  auto later = shift_in(queue, held, 1, {host_task(queue, {}, [&] { gate.get_future().wait(); })});
  CHECK_SAME(free.read({shift_in(other, free, 2)}), {2});
  CHECK(!is_complete(later));
  gate.set_value();
  CHECK_SAME(held.read({later}), {1});
}

QUEUE_CASE(the_queue_works_after_a_host_task_throws) {
  host_task(queue, {}, [] { throw sycl::exception{sycl::errc::accessor}; });
  auto error = thrown_by([&] { queue.wait_and_throw(); });
  CHECK(error && error->code() == sycl::errc::accessor);
  check_order(queue, [](auto event) { return event; });
}

static void check_times(sycl::event event) {
  CHECK(0 < event.get_profiling_info<command_submit>());
  CHECK(event.get_profiling_info<command_submit>() <= event.get_profiling_info<command_start>());
  CHECK(event.get_profiling_info<command_start>() <= event.get_profiling_info<command_end>());
}

CASE(kernels_copies_and_fills_are_timed_in_order) {
  for (auto queue : {cases::queue(enable_profiling{}), cases::queue({enable_profiling{}, in_order{}})}) {
    Usm<int> a{queue, counting(1001)}, b{queue, counting(1001)};
    std::vector<sycl::event> events{queue.fill(a.data, 1, a.count)};
    events.push_back(shift_in(queue, a, 2, {events.back()}));
    events.push_back(queue.copy(a.data, b.data, a.count, events.back()));
    CHECK_SAME(b.read(events), std::vector<int>(1001, 12));
    std::for_each(events.begin(), events.end(), check_times);
    for (size_t i = 1; i < events.size(); i++)
      CHECK(events[i - 1].get_profiling_info<command_end>() <= events[i].get_profiling_info<command_end>());
  }
}

CASE(a_barrier_is_timed) {
  for (auto queue : {cases::queue(enable_profiling{}), cases::queue({enable_profiling{}, in_order{}})}) {
    Usm<int> number{queue, {0}};
    shift_in(queue, number, 1);
    check_times(queue.ext_oneapi_submit_barrier());
  }
}

CASE(an_empty_copy_is_timed) {
  auto queue = cases::queue(enable_profiling{});
  Usm<int> numbers{queue, {0, 0}};
  auto event = queue.memcpy(numbers.data, numbers.data + 1, 0);
  CHECK(event.get_profiling_info<command_start>() <= event.get_profiling_info<command_end>());
}

CASE(times_outlive_the_queue) {
  auto queue = cases::queue();
  Usm<int> number{queue, {0}};
  auto event = [&] {
    auto brief = cases::queue(enable_profiling{});
    return shift_in(brief, number, 1);
  }();
  auto successor = cases::queue();
  check_times(event);
}

QUEUE_CASE(profiling_tags_enclose_a_kernel) {
  NEEDS(queue.get_device().has(sycl::aspect::ext_oneapi_queue_profiling_tag));
  Usm<int> number{queue, {0}, alloc::host};
  auto before = ext::submit_profiling_tag(queue);
  shift_in(queue, number, 1);
  auto after = ext::submit_profiling_tag(queue);
  after.wait();
  CHECK(*number.data == 1);
  CHECK(before.get_profiling_info<command_end>() <= after.get_profiling_info<command_end>());
  CHECK(before.get_profiling_info<command_submit>() <= after.get_profiling_info<command_submit>());
}

QUEUE_CASE(an_untimed_event_has_no_times) {
  Usm<int> number{queue, {0}};
  auto error = thrown_by([&] { shift_in(queue, number, 1).get_profiling_info<command_end>(); });
  CHECK(error && error->code() == sycl::errc::invalid);
}
