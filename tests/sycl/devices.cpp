// Several devices in one context: tiles and cards that reach each other's memory, and cards that don't.
// presets: pvc-2x2 bmg-no-peers

#include "kernels.hpp"

// A queue on the last device, which is another card than that of `queue`.
static sycl::queue far_from(sycl::queue &queue) {
  auto device = queue.get_context().get_devices().back();
  CHECK(device != queue.get_device());
  return {queue.get_context(), device};
}

QUEUE_CASE(an_event_orders_kernels_on_two_cards) {
  auto far = far_from(queue);
  Usm<int> number{queue, {0}, alloc::host};
  sycl::event last;
  for (int digit : {1, 2, 3, 4})
    last = shift_in(digit % 2 ? queue : far, number, digit, {last});
  CHECK_SAME(number.read({last}), {1234});
}

QUEUE_CASE(device_memory_is_copied_to_and_from_another_card) {
  auto far = far_from(queue);
  for (size_t count : {1, 100003}) {
    Usm<int> here{queue, std::vector<int>(count)}, there{far, std::vector<int>(count)};
    auto sent = queue.copy(here.data, there.data, count, shift_in(queue, here, 1));
    auto fetched = queue.copy(there.data, here.data, count, shift_in(far, there, 2, {sent}));
    CHECK_SAME(here.read({shift_in(queue, here, 3, {fetched})}), std::vector<int>(count, 123));
  }
}

QUEUE_CASE(a_rectangle_is_copied_from_another_card) {
  auto far = far_from(queue);
  Usm<int> here{queue, std::vector<int>(5)}, there{far, counting(8)};
  CHECK_SAME(here.read({queue.ext_oneapi_copy2d(there.data + 1, 4, here.data, 3, 2, 2)}), {1, 2, 0, 5, 6});
}

QUEUE_CASE(a_kernel_reads_a_peer_once_access_is_on) {
  auto far = far_from(queue);
  auto device = queue.get_device(), peer = far.get_device();
  NEEDS(device.ext_oneapi_can_access_peer(peer));
  device.ext_oneapi_enable_peer_access(peer);
  {
    Usm<int> there{far, {1}};
    CHECK_SAME(there.read({shift_in(queue, there, 2)}), {12});
  }
  device.ext_oneapi_disable_peer_access(peer);
}

static void shift_in(sycl::queue &queue, sycl::buffer<int> &buffer, int digit) {
  queue.submit([&](sycl::handler &handler) {
    sycl::accessor numbers{buffer, handler};
    handler.parallel_for(buffer.get_range(), [=](sycl::id<1> i) { numbers[i] = numbers[i] * 10 + digit; });
  });
}

QUEUE_CASE(a_buffer_moves_between_cards) {
  auto far = far_from(queue);
  std::vector<int> values(1001);
  {
    sycl::buffer buffer{values};
    for (int digit : {1, 2, 3, 4})
      shift_in(digit % 2 ? queue : far, buffer, digit);
  }
  CHECK_SAME(values, std::vector<int>(1001, 1234));
}

QUEUE_CASE(each_card_writes_its_own_sub_buffer) {
  auto far = far_from(queue);
  std::vector<int> values(2048), right(1024, 13);
  {
    sycl::buffer parent{values};
    sycl::buffer<int> low{parent, 0, 1024}, high{parent, 1024, 1024};
    shift_in(queue, low, 1);
    shift_in(far, high, 2);
    shift_in(queue, parent, 3);
  }
  right.resize(2048, 23);
  CHECK_SAME(values, right);
}

CASE(one_bundle_runs_on_every_device) {
  auto context = cases::queue().get_context();
  auto bundle = sycl::get_kernel_bundle<ShiftIn, sycl::bundle_state::executable>(context);
  for (auto &device : context.get_devices()) {
    sycl::queue queue{context, device};
    Usm<int> number{queue, {1}, alloc::shared};
    auto ran = queue.submit([&](sycl::handler &handler) {
      handler.use_kernel_bundle(bundle);
      handler.parallel_for(sycl::range{1}, ShiftIn{number.data, 2});
    });
    CHECK_SAME(number.read({ran}), {12});
  }
}
