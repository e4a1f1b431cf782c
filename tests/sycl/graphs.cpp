// Graphs: built, recorded, nested and updated.

#include "kernels.hpp"

using Graph = ext::command_graph<>;
using Command = std::function<void(sycl::handler &)>;
using ext::property::node::depends_on;
const ext::property::graph::updatable updatable;

static Command shifting(Usm<int> &numbers, int digit, size_t count = 1) {
  return [=, data = numbers.data](sycl::handler &handler) { handler.parallel_for(sycl::range{count}, ShiftIn{data, digit}); };
}

static Graph chain(sycl::queue &queue, const std::vector<Command> &commands) {
  NEEDS(queue.get_device().has(sycl::aspect::ext_oneapi_limited_graph));
  Graph graph{queue};
  std::optional<ext::node> last;
  for (auto &command : commands)
    last = last ? graph.add(command, {depends_on(*last)}) : graph.add(command);
  return graph;
}

// `command` stands between two kernels.
static void check_node(sycl::queue &queue, Command command, const sycl::property_list &properties = {}) {
  Usm<int> number{queue, {0}};
  auto graph = chain(queue, {shifting(number, 1), command, shifting(number, 2)}).finalize(properties);
  CHECK_SAME(number.read({queue.ext_oneapi_graph(graph)}), {12});
}

static void needs_updates(sycl::queue &queue) { NEEDS(queue.get_device().has(sycl::aspect::ext_oneapi_graph)); }

QUEUE_CASE(an_empty_graph_keeps_the_order) {
  auto graph = chain(queue, {}).finalize();
  check_order(queue, [&](auto after) { return queue.ext_oneapi_graph(graph, after); });
}

QUEUE_CASE(a_graph_runs_between_other_commands) {
  Usm<int> number{queue, {0}};
  auto graph = chain(queue, {shifting(number, 2), shifting(number, 3)}).finalize();
  auto ran = queue.ext_oneapi_graph(graph, shift_in(queue, number, 1));
  CHECK_SAME(number.read({shift_in(queue, number, 4, {ran})}), {1234});
}

QUEUE_CASE(runs_of_one_graph_follow_each_other) {
  Usm<int> number{queue, {0}};
  auto graph = chain(queue, {shifting(number, 1), shifting(number, 2)}).finalize();
  auto other = cases::queue();
  queue.ext_oneapi_graph(graph);
  other.ext_oneapi_graph(graph);
  CHECK_SAME(number.read({queue.ext_oneapi_graph(graph)}), {121212});
}

QUEUE_CASE(a_graph_is_destroyed_before_it_has_run) {
  Usm<int> number{queue, {0}};
  auto ran = queue.ext_oneapi_graph(chain(queue, {shifting(number, 1), shifting(number, 2)}).finalize());
  CHECK_SAME(number.read({ran}), {12});
}

QUEUE_CASE(a_recorded_diamond_of_fills_copies_and_kernels) {
  Usm<int> a{queue, std::vector<int>(7)}, b{queue, std::vector<int>(7)};
  std::vector<int> out(14);
  auto graph = chain(queue, {});
  graph.begin_recording(queue);
  auto copied = queue.copy(a.data, b.data, 5, queue.fill(a.data, 1, 7));
  std::vector sides{shift_in(queue, a, 2, {copied}), shift_in(queue, b, 3, {copied})};
  queue.copy(a.data, &out[0], 7, sides);
  queue.copy(b.data, &out[7], 7, sides);
  graph.end_recording();
  CHECK_SAME(a.read(), std::vector<int>(7));
  queue.ext_oneapi_graph(graph.finalize()).wait();
  CHECK_SAME(out, {12, 12, 12, 12, 12, 12, 12, 13, 13, 13, 13, 13, 3, 3});
}

QUEUE_CASE(a_graph_holds_a_host_task_and_a_graph) {
  Usm<int> number{queue, {0}, alloc::host};
  auto inner = chain(queue, {shifting(number, 3)}).finalize();
  Command on_host = [&](sycl::handler &handler) { handler.host_task([&] { *number.data = *number.data * 10 + 2; }); };
  Command nested = [&](sycl::handler &handler) { handler.ext_oneapi_graph(inner); };
  auto graph = chain(queue, {shifting(number, 1), on_host, nested}).finalize();
  for (int round = 0; round < 2; round++)
    queue.ext_oneapi_graph(graph).wait();
  CHECK(*number.data == 123123);
}

QUEUE_CASE(a_graph_uses_buffers) {
  NEEDS(queue.get_device().has(sycl::aspect::ext_oneapi_limited_graph));
  std::vector<int> zeros(6), out(2);
  sycl::buffer<int, 2> buffer{zeros.data(), {2, 3}};
  buffer.set_write_back(false);
  Graph graph{queue, {ext::property::graph::assume_buffer_outlives_graph{}}};
  graph.add([&](sycl::handler &handler) { handler.fill(sycl::accessor{buffer, handler}, 5); });
  graph.add([&](sycl::handler &handler) {
    sycl::accessor numbers{buffer, handler};
    handler.parallel_for(buffer.get_range(), [=](sycl::item<2> i) { numbers[i] += i.get_linear_id(); });
  });
  graph.add([&](sycl::handler &handler) {
    handler.copy(sycl::accessor{buffer, handler, sycl::range{2, 1}, sycl::id{0, 2}}, out.data());
  });
  queue.ext_oneapi_graph(graph.finalize()).wait();
  CHECK_SAME(out, {7, 10});
}

QUEUE_CASE(a_graph_fills_with_an_odd_pattern) {
  using Pixel = std::array<char, 3>;
  Usm<Pixel> pixels{queue, std::vector<Pixel>(3)};
  check_node(queue, [&](sycl::handler &handler) { handler.fill(pixels.data, Pixel{1, 2, 3}, 2); });
  CHECK_SAME(pixels.read(), {{1, 2, 3}, {1, 2, 3}, {}});
}

QUEUE_CASE(a_graph_holds_hints) {
  Usm<int> numbers{queue, {1, 2}, alloc::shared};
  check_node(queue, [&](sycl::handler &handler) { handler.prefetch(numbers.data, 5); });
  check_node(queue, [&](sycl::handler &handler) { handler.mem_advise(numbers.data, 5, 0); });
}

QUEUE_CASE(a_graph_holds_empty_hints) {
  Usm<int> numbers{queue, {1, 2}, alloc::shared};
  check_node(queue, [&](sycl::handler &handler) { handler.prefetch(numbers.data, 0); });
  check_node(queue, [&](sycl::handler &handler) { handler.mem_advise(numbers.data, 0, 0); });
}

QUEUE_CASE(a_graph_holds_an_empty_copy_and_memset) {
  Usm<int> numbers{queue, {1, 2}};
  check_node(queue, [&](sycl::handler &handler) { handler.memcpy(numbers.data, numbers.data + 1, 0); });
  check_node(queue, [&](sycl::handler &handler) { handler.memset(numbers.data, 9, 0); });
  CHECK_SAME(numbers.read(), {1, 2});
}

QUEUE_CASE(a_graph_holds_an_empty_range) {
  Usm<int> number{queue, {1}};
  check_node(queue, shifting(number, 9, 0));
  CHECK_SAME(number.read(), {1});
}

QUEUE_CASE(an_updatable_graph_holds_an_empty_range) {
  needs_updates(queue);
  Usm<int> number{queue, {1}};
  check_node(queue, shifting(number, 9, 0), updatable);
  CHECK_SAME(number.read(), {1});
}

QUEUE_CASE(a_whole_graph_is_updated_between_runs) {
  needs_updates(queue);
  Usm<int> a{queue, {0, 0}}, b{queue, {0, 0}};
  auto graph = chain(queue, {shifting(a, 1), shifting(a, 2)}).finalize(updatable);
  auto before = queue.ext_oneapi_graph(graph);
  graph.update(chain(queue, {shifting(b, 3, 2), shifting(b, 4)}));
  auto after = queue.ext_oneapi_graph(graph);
  CHECK_SAME(a.read({before}), {12, 0});
  CHECK_SAME(b.read({after}), {34, 3});
}

static void check_ranges(sycl::queue &queue, std::vector<size_t> counts, std::vector<int> right) {
  needs_updates(queue);
  Usm<int> numbers{queue, std::vector<int>(3)};
  Graph graph{queue};
  auto node = graph.add(shifting(numbers, 1, counts[0]));
  auto executable = graph.finalize(updatable);
  for (size_t count : counts) {
    node.update_range(sycl::range{count});
    executable.update(node);
    queue.ext_oneapi_graph(executable).wait();
  }
  CHECK_SAME(numbers.read(), right);
}

QUEUE_CASE(a_range_is_updated) { check_ranges(queue, {2, 3, 1}, {111, 11, 1}); }
QUEUE_CASE(a_range_is_updated_to_empty_and_back) { check_ranges(queue, {2, 0, 1}, {11, 1, 0}); }
QUEUE_CASE(an_empty_range_is_updated) { check_ranges(queue, {0, 2}, {1, 1, 0}); }

QUEUE_CASE(a_node_changes_its_kernel) {
  needs_updates(queue);
  Usm<int> number{queue, {0}};
  Graph graph{queue};
  Command doubling = [data = number.data](sycl::handler &handler) {
    handler.parallel_for(sycl::range{1}, [=](sycl::id<1>) { *data *= 2; });
  };
  ext::dynamic_command_group choices{graph, {shifting(number, 3), doubling}};
  auto node = graph.add(choices);
  auto executable = graph.finalize(updatable);
  for (size_t choice : {0, 1, 0}) {
    choices.set_active_index(choice);
    executable.update(node);
    queue.ext_oneapi_graph(executable).wait();
  }
  CHECK_SAME(number.read(), {63});
}

CASE(a_graph_is_timed) {
  using namespace sycl::info::event_profiling;
  auto queue = cases::queue(sycl::property::queue::enable_profiling{});
  Usm<int> number{queue, {0}};
  auto graph = chain(queue, {shifting(number, 1), shifting(number, 2)}).finalize(ext::property::graph::enable_profiling{});
  auto ran = queue.ext_oneapi_graph(graph);
  CHECK(0 < ran.get_profiling_info<command_submit>());
  CHECK(ran.get_profiling_info<command_submit>() <= ran.get_profiling_info<command_start>());
  CHECK(ran.get_profiling_info<command_start>() <= ran.get_profiling_info<command_end>());
  CHECK_SAME(number.read(), {12});
}
