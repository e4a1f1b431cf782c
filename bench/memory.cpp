// The memory traces, which crates/xtask/src/bench/memory.rs describes. It takes a folder and the
// name of one, and prints `peak BYTES`.

#include <cstdlib>
#include <future>
#include <random>

#include <dlfcn.h>
#include <pthread.h>

#include "gate.hpp"

constexpr size_t KIB = 1 << 10, MIB = 1 << 20;

void *allocate_on_device(size_t size) { return session().allocate(size); }

void *allocate_on_host(size_t size) {
  void *memory;
  CHECK(urUSMHostAlloc(session().context, nullptr, nullptr, size, &memory));
  return memory;
}

// By a kernel, which unlike a copy might reach any allocation.
void use(Kernel kernel, const Queue &queue, void *memory) {
  kernel.arguments[0].value.pointer = kernel.arguments[1].value.pointer = memory;
  kernel.launch(queue);
}

void churn(void *(*allocate)(size_t)) {
  Kernel kernel;
  Queue busy, queue;
  Gate gate;
  kernel.launch(busy, &LOCAL, 1, &gate.event);
  CHECK(urQueueFlush(busy));
  // The kernel must end by itself, since an adapter's free may wait for it inside the driver.
  std::promise<void> done;
  std::thread opener([&, end = done.get_future()] {
    end.wait_for(std::chrono::seconds(5));
    gate.open();
  });
  std::minstd_rand random;
  for (int i = 0; i < 1000; i++) {
    void *memory = allocate(4 * KIB << random() % 11);
    use(kernel, queue, memory);
    queue.finish();
    session().free(memory);
  }
  done.set_value();
  opener.join();
  busy.finish();
}

void threads() {
  constexpr int THREADS = 32;
  Kernel kernel;
  pthread_barrier_t all_hold_memory;
  pthread_barrier_init(&all_hold_memory, nullptr, THREADS);
  std::vector<std::thread> threads;
  for (int seed = 1; seed <= THREADS; seed++)
    threads.emplace_back([&, seed] {
      Queue queue;
      std::mt19937 random(seed);
      for (int i = 0; i < 80; i++) {
        void *memory = session().allocate((1 + random() % 4) * MIB);
        // Or else the number of cores would decide how much is live at once.
        pthread_barrier_wait(&all_hold_memory);
        use(kernel, queue, memory);
        queue.finish();
        session().free(memory);
      }
    });
  for (auto &thread : threads)
    thread.join();
}

void fragmentation() {
  std::vector<void *> pieces(200 * MIB / (4 * KIB));
  for (auto &piece : pieces)
    piece = session().allocate(4 * KIB);
  std::shuffle(pieces.begin(), pieces.end(), std::minstd_rand());
  for (size_t i = pieces.size() / 100; i < pieces.size(); i++)
    session().free(pieces[i]);
  session().allocate(128 * MIB);
}

void images() {
  constexpr size_t SIDE = 2048;
  Queue queue;
  void *row = allocate_on_host(4 * SIDE);
  ur_image_format_t format{UR_IMAGE_CHANNEL_ORDER_RGBA, UR_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8};
  ur_image_desc_t shape{UR_STRUCTURE_TYPE_IMAGE_DESC, nullptr, UR_MEM_TYPE_IMAGE2D, SIDE, SIDE, 1, 1};
  for (int i = 0; i < 60; i++) {
    ur_mem_handle_t image;
    ur_event_handle_t written;
    CHECK(urMemImageCreate(session().context, UR_MEM_FLAG_READ_WRITE, &format, &shape, nullptr,
                           &image));
    CHECK(urEnqueueMemImageWrite(queue, image, false, {}, {SIDE, 1, 1}, 0, 0, row, 0, nullptr,
                                 &written));
    CHECK(urEventWait(1, &written));
    CHECK(urEventRelease(written));
    CHECK(urMemRelease(image));
  }
}

int main(int, char **arguments) {
  read_kernels(arguments[1]);
  Cases{{"device_churn", [] { churn(allocate_on_device); }},
        {"host_churn", [] { churn(allocate_on_host); }},
        {"threads", threads},
        {"fragmentation", fragmentation},
        {"images", images}}
      .at(arguments[2])();
  void *driver = dlopen(std::getenv("ZE_ENABLE_ALT_DRIVERS"), RTLD_NOW);
  auto peak = reinterpret_cast<uint64_t (*)()>(dlsym(driver, "softGpuPeakBytes"));
  std::printf("peak %lu\n", peak());
}
