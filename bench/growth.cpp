// Makes N and then 10 N objects of one kind, and has callgrind count calls beside them. It takes a
// folder, the name of a scene of crates/xtask/src/bench/growth/scenes.rs, and 10 N.
//
// For each profile, in their order, it prints `counted OBJECTS OPERATIONS CALL`.

#include <cstdlib>
#include <deque>
#include <future>
#include <optional>

#include "gate.hpp"

using Step = std::function<void()>;
using Calls = std::vector<std::pair<const char *, Step>>;

// Each call is counted in two windows. A table that doubles falls in only one of them.
constexpr int WINDOW = 256;
constexpr size_t SMALL = 64, UNPOOLED = 64 << 20;
const int PATTERN = 1;

int most_objects;

// Ends the process, since the gate stays shut and a release might wait for it.
[[noreturn]] void count_beside(const Step &add_object, const Calls &calls,
                               const std::function<void(int)> &prepare = [](int) {}) {
  int objects = 0;
  for (int wanted : {most_objects / 10, most_objects}) {
    for (; objects < wanted; objects++)
      add_object();
    prepare(objects);
    // What one call leaves behind may slow another, which must then show at both sizes.
    for (auto &[name, call] : calls)
      call();
    CALLGRIND_START_INSTRUMENTATION;
    for (auto &[name, call] : calls)
      for (int window = 0; window < 2; window++) {
        CALLGRIND_ZERO_STATS;
        for (int i = 0; i < WINDOW; i++)
          call();
        CALLGRIND_DUMP_STATS;
        std::printf("counted %d %d %s\n", objects, WINDOW, name);
        std::fflush(stdout);
      }
    CALLGRIND_STOP_INSTRUMENTATION;
  }
  std::_Exit(0);
}

void fill(const Queue &queue, void *memory, const ur_event_handle_t *after = nullptr,
          ur_event_handle_t *event = nullptr) {
  CHECK(urEnqueueUSMFill(queue, memory, sizeof PATTERN, &PATTERN, SMALL, after ? 1 : 0, after,
                         event));
}

ur_mem_handle_t new_buffer(size_t size = SMALL) {
  ur_mem_handle_t buffer;
  CHECK(urMemBufferCreate(session().context, UR_MEM_FLAG_READ_WRITE, size, nullptr, &buffer));
  return buffer;
}

ur_mem_handle_t filled_buffer(const Queue &queue) {
  auto buffer = new_buffer();
  CHECK(urEnqueueMemBufferFill(queue, buffer, &PATTERN, sizeof PATTERN, 0, SMALL, 0, nullptr,
                               nullptr));
  return buffer;
}

void *map(const Queue &queue, ur_mem_handle_t buffer, size_t offset = 0) {
  void *mapped;
  CHECK(urEnqueueMemBufferMap(queue, buffer, false, UR_MAP_FLAG_READ | UR_MAP_FLAG_WRITE, offset,
                              SMALL, 0, nullptr, nullptr, &mapped));
  return mapped;
}

void unmap(const Queue &queue, ur_mem_handle_t buffer, void *mapped) {
  CHECK(urEnqueueMemUnmap(queue, buffer, mapped, 0, nullptr, nullptr));
}

ur_context_handle_t new_context() {
  ur_context_handle_t context;
  CHECK(urContextCreate(1, &session().device, nullptr, &context));
  return context;
}

// A queue that is held behind a gate, and one that runs freely.
struct Scene {
  Gate gate;
  Queue blocked, running;
  void *memory = session().allocate(SMALL);

  explicit Scene(ur_queue_flags_t flags = IN_ORDER) : blocked(flags) { block(blocked); }

  void block(const Queue &queue) const { fill(queue, memory, &gate.event); }

  void flush(const Queue &queue) const {
    block(queue);
    CHECK(urQueueFlush(queue));
  }

  ur_event_handle_t event_of(const Queue &queue) const {
    ur_event_handle_t event;
    fill(queue, memory, &queue == &blocked ? &gate.event : nullptr, &event);
    return event;
  }

  void free_in_use() const {
    void *used = session().allocate(SMALL);
    fill(blocked, used, &gate.event);
    session().free(used);
  }

  void query() const {
    ur_event_status_t status;
    auto event = event_of(blocked);
    CHECK(urEventGetInfo(event, UR_EVENT_INFO_COMMAND_EXECUTION_STATUS, sizeof status, &status,
                         nullptr));
    CHECK(status == UR_EVENT_STATUS_COMPLETE);
    CHECK(urEventRelease(event));
  }

  void wait() const {
    auto event = event_of(running);
    CHECK(urEventWait(1, &event));
    CHECK(urEventRelease(event));
  }

  void free_finished() const {
    void *used = session().allocate(SMALL);
    fill(running, used);
    running.finish();
    session().free(used);
  }

  void free_in_order() const {
    void *used;
    CHECK(urEnqueueUSMDeviceAllocExp(blocked, nullptr, SMALL, nullptr, 0, nullptr, &used, nullptr));
    CHECK(urEnqueueUSMFreeExp(blocked, nullptr, used, 1, &gate.event, nullptr));
  }

  void use_new_queue() const {
    Queue queue;
    fill(queue, memory);
    queue.finish();
  }

  void use_new_buffer() const {
    auto buffer = filled_buffer(running);
    unmap(running, buffer, map(running, buffer));
    running.finish();
    CHECK(urMemRelease(buffer));
  }

  [[noreturn]] void count_common_calls_beside(const Step &add_object) const {
    count_beside(add_object,
                 {{"fill", [&] { block(blocked); }},
                  {"flush", [&] { flush(blocked); }},
                  {"event query", [&] { query(); }},
                  {"event wait", [&] { wait(); }},
                  {"free in use", [&] { free_in_use(); }},
                  {"free after a finish", [&] { free_finished(); }},
                  {"unpooled free", [] { session().free(session().allocate(UNPOOLED)); }},
                  {"asynchronous free", [&] { free_in_order(); }},
                  {"new queue", [&] { use_new_queue(); }},
                  {"new buffer", [&] { use_new_buffer(); }},
                  {"new context", [] { CHECK(urContextRelease(new_context())); }}});
  }
};

void commands(ur_queue_flags_t flags) {
  Scene scene(flags);
  scene.count_common_calls_beside([&] { scene.free_in_use(); });
}

// Only this scene builds a kernel for a driver that works, which takes valgrind many seconds.
void launches() {
  Scene scene;
  Kernel kernel;
  auto launch = [&] { kernel.launch(scene.blocked); };
  auto free_in_use = [&] {
    void *used = session().allocate(SMALL);
    launch();
    session().free(used);
  };
  count_beside(free_in_use, {{"launch", launch},
                             {"free in use", free_in_use},
                             {"free after a finish", [&] { scene.free_finished(); }}});
}

void queues() {
  Scene scene;
  std::deque<Queue> queues;
  scene.count_common_calls_beside([&] { scene.flush(queues.emplace_back()); });
}

void buffers() {
  Scene scene;
  std::deque<ur_mem_handle_t> buffers;
  auto add = [&] { buffers.push_back(filled_buffer(scene.blocked)); };
  auto replace = [&] {
    CHECK(urMemRelease(buffers.front()));
    buffers.pop_front();
    add();
  };
  count_beside(add, {{"release in use", replace}, {"new buffer", [&] { scene.use_new_buffer(); }}});
}

void mappings() {
  Scene scene;
  auto buffer = new_buffer(most_objects * SMALL);
  std::deque<void *> mapped;
  size_t maps = 0;
  auto add = [&] { mapped.push_back(map(scene.blocked, buffer, maps++ % most_objects * SMALL)); };
  auto replace = [&] {
    unmap(scene.blocked, buffer, mapped.front());
    mapped.pop_front();
    add();
  };
  count_beside(add, {{"unmap and map", replace}});
}

void callbacks() {
  Scene scene;
  auto call_back = [&](const Queue &queue, ur_event_callback_t callback, void *data) {
    auto event = scene.event_of(queue);
    CHECK(urEventSetCallback(event, UR_EXECUTION_INFO_COMPLETE, callback, data));
    CHECK(urEventRelease(event));
  };
  auto add = [&] { call_back(scene.blocked, [](auto, auto, void *) { std::abort(); }, nullptr); };
  std::deque<std::promise<void>> calls;
  auto await_one = [&] {
    auto keep = [](auto, auto, void *call) { static_cast<std::promise<void> *>(call)->set_value(); };
    auto called = calls.emplace_back().get_future();
    call_back(scene.running, keep, &calls.back());
    called.wait();
  };
  count_beside(add, {{"registration", add}, {"delivery", await_one}});
}

void contexts() {
  count_beside(new_context, {{"new context", [] { CHECK(urContextRelease(new_context())); }}});
}

// Each of its launches has a buffer of its own.
struct CommandBuffer {
  ur_exp_command_buffer_handle_t handle;
  ur_exp_command_buffer_command_handle_t last;

  CommandBuffer() {
    ur_exp_command_buffer_desc_t updatable{UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC, nullptr, true,
                                           true, false};
    CHECK(urCommandBufferCreateExp(session().context, session().device, &updatable, &handle));
  }

  void append(Kernel kernel) {
    auto &argument = kernel.arguments[0];
    argument.type = UR_EXP_KERNEL_ARG_TYPE_MEM_OBJ;
    argument.value.memObjTuple = {new_buffer(GLOBAL * sizeof(int)), UR_MEM_FLAG_READ_WRITE};
    const size_t offset = 0;
    CHECK(urCommandBufferAppendKernelLaunchWithArgsExp(
        handle, kernel.handle, 1, &offset, &GLOBAL, &LOCAL, kernel.arguments.size(),
        kernel.arguments.data(), 0, nullptr, 0, nullptr, 0, nullptr, nullptr, nullptr, &last));
  }

  void update(ur_mem_handle_t buffer) const {
    ur_exp_command_buffer_update_memobj_arg_desc_t argument{
        UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_MEMOBJ_ARG_DESC, nullptr, 0, nullptr, buffer};
    ur_exp_command_buffer_update_kernel_launch_desc_t change{};
    change.stype = UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_KERNEL_LAUNCH_DESC;
    change.hCommand = last;
    change.newWorkDim = change.numNewMemObjArgs = 1;
    change.pNewMemObjArgList = &argument;
    CHECK(urCommandBufferUpdateKernelLaunchExp(handle, 1, &change));
  }
};

void nodes() {
  Kernel kernel;
  Queue queue;
  CommandBuffer open;
  std::optional<CommandBuffer> finalized;
  auto add = [&] { open.append(kernel); };
  // A finalized command buffer can't grow, so each size has its own.
  auto record = [&](int launches) {
    finalized.emplace();
    for (int i = 0; i < launches; i++)
      finalized->append(kernel);
    CHECK(urCommandBufferFinalizeExp(finalized->handle));
  };
  auto update = [&] {
    auto buffer = new_buffer(GLOBAL * sizeof(int));
    finalized->update(buffer);
    CHECK(urMemRelease(buffer));
  };
  auto enqueue = [&] {
    CHECK(urEnqueueCommandBufferExp(queue, finalized->handle, 0, nullptr, nullptr));
  };
  Calls calls{{"append", add}, {"enqueue", enqueue}};
  ur_device_command_buffer_update_capability_flags_t updates;
  CHECK(urDeviceGetInfo(session().device, UR_DEVICE_INFO_COMMAND_BUFFER_UPDATE_CAPABILITIES_EXP,
                        sizeof updates, &updates, nullptr));
  if (updates & UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_KERNEL_ARGUMENTS)
    calls.emplace_back("update", update);
  count_beside(add, calls, record);
}

void captured() {
  Queue queue;
  void *memory = session().allocate(SMALL);
  CHECK(urQueueBeginGraphCaptureExp(queue));
  ur_event_handle_t last;
  fill(queue, memory, nullptr, &last);
  auto add = [&] {
    auto before = last;
    fill(queue, memory, &before, &last);
    CHECK(urEventRelease(before));
  };
  count_beside(add, {{"capture", add}});
}

// Each queue joins a capture by waiting for one of its events.
void forks() {
  std::deque<Queue> queues(1);
  void *memory = session().allocate(SMALL);
  CHECK(urQueueBeginGraphCaptureExp(queues[0]));
  ur_event_handle_t origin;
  fill(queues[0], memory, nullptr, &origin);
  count_beside([&] { fill(queues.emplace_back(), memory, &origin); },
               {{"capture", [&] { fill(queues.back(), memory); }}});
}

int main(int, char **arguments) {
  read_kernels(arguments[1]);
  most_objects = std::stoi(arguments[3]);
  Cases{{"commands", [] { commands(IN_ORDER); }},
        {"unordered_commands", [] { commands(OUT_OF_ORDER); }},
        {"launches", launches},
        {"queues", queues},
        {"buffers", buffers},
        {"mappings", mappings},
        {"callbacks", callbacks},
        {"contexts", contexts},
        {"nodes", nodes},
        {"captured", captured},
        {"forks", forks}}
      .at(arguments[2])();
}
