// The launch of the releases that have `urKernelSetArg*`.

#include "session.hpp"

void set_arguments() {
  Kernel kernel;
  Queue queue;
  const void *memory = kernel.arguments[0].value.pointer;
  const size_t offset = 0;
  queue.measure([&] {
    for (uint32_t index : {0, 1})
      CHECK(urKernelSetArgPointer(kernel.handle, index, nullptr, memory));
    for (uint32_t index : {2, 3})
      CHECK(urKernelSetArgValue(kernel.handle, index, sizeof(int), nullptr, &kernel.value));
    CHECK(urEnqueueKernelLaunch(queue, kernel.handle, 1, &offset, &GLOBAL, &LOCAL, nullptr, 0,
                                nullptr, nullptr));
  });
}

int main(int count, char **arguments) {
  return run({{"set_arguments", set_arguments}}, count, arguments);
}
