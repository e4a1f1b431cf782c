// Device globals.
//
// Each case waits for its one launch. If a second comes while only some of the commands that initialise the
// globals have ended, SYCL releases the wrong event, and goes on using it.

#include "cases.hpp"

ext::device_global<int[3]> indirect;
ext::device_global<int, decltype(ext::properties{ext::device_image_scope})> in_image;

QUEUE_CASE(a_device_global_is_written_and_read) {
  int in[] = {1, 2, 3}, out[3] = {};
  auto ran = queue.single_task(queue.copy(in, indirect), [] { indirect[1] += 10; });
  queue.copy(indirect, out, 2, 1, ran).wait();
  CHECK(out[0] == 12 && out[1] == 3 && out[2] == 0);
}

QUEUE_CASE(a_device_global_of_the_image_is_written_and_read) {
  int in = 4, out = 0;
  auto ran = queue.single_task(queue.copy(&in, in_image), [] { in_image.get() += 10; });
  queue.copy(in_image, &out, 1, 0, ran).wait();
  CHECK(out == 14);
}
