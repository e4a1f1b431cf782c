// The cases that go through UR's loader. crates/xtask/src/bench/cases.rs describes each.

#include <deque>
#include <random>

#include "session.hpp"

constexpr int MILLION = 1000000;

void start_up() {
  measure_once([] { new Queue; });
}

void first_kernel() {
  measure_once([] {
    auto queue = new Queue;
    Kernel().launch(*queue);
    queue->finish();
  });
}

void launch(const Kernel &kernel, const size_t *local, int burst = BURST) {
  Queue queue;
  queue.measure([&] { kernel.launch(queue, local); }, burst);
}

void many_arguments() {
  std::string pattern;
  while (pattern.size() < 32)
    pattern += "pi";
  launch(Kernel("many", pattern), &LOCAL);
}

void launch_with_event(int live_events) {
  Kernel kernel;
  Queue queue;
  std::vector<ur_event_handle_t> live;
  for (int i = 0; i < live_events; i++)
    live.push_back(kernel.launch_with_event(queue));
  queue.measure([&] { CHECK(urEventRelease(kernel.launch_with_event(queue))); });
  for (auto event : live)
    CHECK(urEventRelease(event));
}

void chain() {
  Kernel kernel;
  Queue queue(OUT_OF_ORDER);
  auto last = kernel.launch_with_event(queue);
  queue.measure([&] {
    auto before = last;
    kernel.launch(queue, &LOCAL, 1, &before, &last);
    CHECK(urEventRelease(before));
  });
  CHECK(urEventRelease(last));
}

// The other queues signal the events in turn.
void wait_list(int other_queues) {
  Kernel kernel;
  Queue queue;
  std::deque<Queue> others(other_queues);
  ur_event_handle_t waits[64];
  for (int i = 0; i < 64; i++)
    waits[i] = kernel.launch_with_event(others[i % other_queues]);
  queue.measure([&] { kernel.launch(queue, &LOCAL, 64, waits); });
  for (auto event : waits)
    CHECK(urEventRelease(event));
}

void two_threads() {
  Kernel kernel;
  Queue queues[2];
  measure_two_threads([&](int thread, int bursts) {
    for (int burst = 0; burst < bursts; burst++) {
      for (int i = 0; i < BURST; i++)
        kernel.launch(queues[thread]);
      queues[thread].finish();
    }
  });
}

// Each of the queues gets a burst in its turn, while the others are busy.
void launch_among_queues() {
  Kernel kernel;
  std::deque<Queue> queues(1000);
  for (auto &queue : queues)
    kernel.launch(queue);
  size_t turn = 0;
  measure([&] { kernel.launch(queues[turn]); },
          [&] {
            queues[turn].finish();
            kernel.launch(queues[turn]);
            turn = (turn + 1) % queues.size();
          });
}

void copy() {
  Queue queue;
  void *to = session().allocate(1024), *from = session().allocate(1024);
  queue.measure(
      [&] { CHECK(urEnqueueUSMMemcpy(queue, false, to, from, 1024, 0, nullptr, nullptr)); });
}

void fill() {
  Queue queue;
  const int pattern[] = {1, 2, 3};
  const size_t size = 1024 * sizeof pattern;
  void *to = session().allocate(size);
  queue.measure([&] {
    CHECK(urEnqueueUSMFill(queue, to, sizeof pattern, pattern, size, 0, nullptr, nullptr));
  });
}

void allocate() {
  auto &session = ::session();
  measure([&] { CHECK(urUSMFree(session.context, session.allocate(1024))); }, [] {});
}

// A random one of the live allocations is freed, and another takes its place.
void replace_allocations(int count) {
  auto &session = ::session();
  std::vector<void *> live(count);
  for (auto &memory : live)
    memory = session.allocate(1024);
  std::minstd_rand random;
  measure(
      [&] {
        auto &memory = live[random() % count];
        CHECK(urUSMFree(session.context, memory));
        memory = session.allocate(1024);
      },
      [] {});
  for (auto memory : live)
    CHECK(urUSMFree(session.context, memory));
}

// The free comes while the launch may still be running, and other queues may be too.
void allocate_beside_work(int other_queues, size_t size = 1024) {
  Kernel kernel;
  Queue queue;
  std::deque<Queue> others(other_queues);
  auto &session = ::session();
  // Enough to include the rare free that asks every queue.
  const int operations = BURST + 15 * other_queues;
  measure_bursts(operations, [&] {
    for (auto &other : others)
      kernel.launch(other);
    for (int i = 0; i < operations; i++) {
      void *memory = session.allocate(size);
      kernel.launch(queue);
      CHECK(urUSMFree(session.context, memory));
    }
    queue.finish();
  });
}

void allocate_in_order() {
  Queue queue;
  queue.measure([&] {
    void *memory;
    CHECK(urEnqueueUSMDeviceAllocExp(queue, nullptr, 1024, nullptr, 0, nullptr, &memory, nullptr));
    CHECK(urEnqueueUSMFreeExp(queue, nullptr, memory, 0, nullptr, nullptr));
  });
}

void create_queue() {
  measure([] { Queue queue; }, [] {});
}

// Ten launches, in order.
struct CommandBuffer {
  ur_exp_command_buffer_handle_t handle;
  ur_exp_command_buffer_command_handle_t last;

  CommandBuffer(const Kernel &kernel, bool is_updatable) {
    ur_exp_command_buffer_desc_t description{UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC, nullptr,
                                             is_updatable, true, false};
    CHECK(urCommandBufferCreateExp(session().context, session().device, &description, &handle));
    const size_t offset = 0;
    for (int i = 0; i < 10; i++)
      CHECK(urCommandBufferAppendKernelLaunchWithArgsExp(
          handle, kernel.handle, 1, &offset, &GLOBAL, &LOCAL, kernel.arguments.size(),
          kernel.arguments.data(), 0, nullptr, 0, nullptr, 0, nullptr, nullptr, nullptr,
          is_updatable ? &last : nullptr));
    CHECK(urCommandBufferFinalizeExp(handle));
  }
  ~CommandBuffer() { urCommandBufferReleaseExp(handle); }
};

void record() {
  Kernel kernel;
  measure_bursts(100, [&] {
    for (int i = 0; i < 100; i++)
      CommandBuffer(kernel, false);
  });
}

void update() {
  Kernel kernel;
  CommandBuffer buffer(kernel, true);
  int value = 0;
  ur_exp_command_buffer_update_value_arg_desc_t argument{
      UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_VALUE_ARG_DESC,
      nullptr,
      2,
      sizeof value,
      nullptr,
      &value};
  ur_exp_command_buffer_update_kernel_launch_desc_t change{};
  change.stype = UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_KERNEL_LAUNCH_DESC;
  change.hCommand = buffer.last;
  change.newWorkDim = change.numNewValueArgs = 1;
  change.pNewValueArgList = &argument;
  measure(
      [&] {
        value++;
        CHECK(urCommandBufferUpdateKernelLaunchExp(buffer.handle, 1, &change));
      },
      [] {});
}

void replay() {
  Kernel kernel;
  Queue queue;
  CommandBuffer buffer(kernel, false);
  queue.measure(
      [&] { CHECK(urEnqueueCommandBufferExp(queue, buffer.handle, 0, nullptr, nullptr)); });
}

int main(int count, char **arguments) {
  return run({{"start_up", start_up},
              {"launch", [] { launch(Kernel(), &LOCAL); }},
              {"first_kernel", first_kernel},
              {"burst", [] { launch(Kernel(), &LOCAL, LONG_BURST); }},
              {"one_launch", [] { launch(Kernel(), &LOCAL, 1); }},
              {"ten_launches", [] { launch(Kernel(), &LOCAL, 10); }},
              {"forty_launches", [] { launch(Kernel(), &LOCAL, 40); }},
              {"launch_with_event", [] { launch_with_event(0); }},
              {"chain", chain},
              {"copy", copy},
              {"allocate", allocate},
              {"two_threads", two_threads},
              {"no_local_size", [] { launch(Kernel(), nullptr); }},
              {"many_arguments", many_arguments},
              {"wait_list", [] { wait_list(1); }},
              {"mixed_wait_list", [] { wait_list(2); }},
              {"create_queue", create_queue},
              {"record", record},
              {"update", update},
              {"replay", replay},
              {"allocate_in_order", allocate_in_order},
              {"allocate_beside_work", [] { allocate_beside_work(0); }},
              {"allocate_large_beside_work", [] { allocate_beside_work(0, 1 << 20); }},
              {"fill", fill},
              {"replace_among_few", [] { replace_allocations(1000); }},
              {"replace_among_many", [] { replace_allocations(MILLION); }},
              {"event_among_many", [] { launch_with_event(MILLION); }},
              {"launch_among_queues", launch_among_queues},
              {"allocate_among_queues", [] { allocate_beside_work(1000); }}},
             count, arguments);
}
