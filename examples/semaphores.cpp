// A SYCL queue and another API take turns on a shared buffer, under a timeline semaphore.
//
// With a real GPU, both descriptors come from Vulkan: vkGetMemoryFdKHR and vkGetSemaphoreFdKHR.
// Here the host plays that part, as the software GPU takes memfds for both.

#include <sycl/sycl.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

namespace ext = sycl::ext::oneapi::experimental;

template <class T> struct Shared {
  int fd = memfd_create("shared", 0);
  T *data = ftruncate(fd, sizeof(T)) ? nullptr
                                     : (T *)mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
};

int main() {
  constexpr uint64_t rounds = 5;
  Shared<int[2]> buffer;
  Shared<std::atomic<uint64_t>> timeline;

  sycl::queue queue{sycl::gpu_selector_v, sycl::property::queue::in_order{}};
  auto memory = ext::import_external_memory(
      ext::external_mem_descriptor<ext::resource_fd>{
          {buffer.fd}, ext::external_mem_handle_type::opaque_fd, sizeof(int[2])},
      queue);
  auto semaphore = ext::import_external_semaphore(
      ext::external_semaphore_descriptor<ext::resource_fd>{
          {timeline.fd}, ext::external_semaphore_handle_type::timeline_fd},
      queue);
  int *on_device = (int *)ext::map_external_linear_memory(memory, 0, sizeof(int[2]), queue);

  // All of the device's turns are enqueued before the host has had its first.
  for (uint64_t round = 0; round < rounds; round++) {
    queue.ext_oneapi_wait_external_semaphore(semaphore, 2 * round + 1);
    queue.copy(on_device, on_device + 1, 1);
    queue.ext_oneapi_signal_external_semaphore(semaphore, 2 * round + 2);
  }

  int wrong = 0;
  auto &[question, answer] = *buffer.data;
  for (uint64_t round = 0; round < rounds; round++) {
    question = 100 + round;
    *timeline.data = 2 * round + 1;
    while (*timeline.data < 2 * round + 2)
      usleep(100);
    wrong += answer != question;
  }

  queue.wait();
  ext::unmap_external_linear_memory(on_device, queue);
  ext::release_external_memory(memory, queue);
  ext::release_external_semaphore(semaphore, queue);
  std::printf("%s: %d wrong answers in %lu rounds\n", wrong ? "failed" : "ok", wrong, rounds);
  return wrong;
}
