// Commands whose results show the order in which they ran.

#pragma once

#include "cases.hpp"

// Appends a decimal digit to each number.
struct ShiftIn {
  int *numbers, digit;
  void operator()(sycl::id<1> i) const { numbers[i] = numbers[i] * 10 + digit; }
};

inline sycl::event shift_in(sycl::queue &queue, Usm<int> &numbers, int digit, std::vector<sycl::event> after = {}) {
  return queue.submit([&](sycl::handler &handler) {
    handler.depends_on(after);
    handler.parallel_for(sycl::range{numbers.count}, ShiftIn{numbers.data, digit});
  });
}

// Checks that `command` runs after the event that it is given, and that its own event says so.
inline void check_order(sycl::queue &queue, const std::function<sycl::event(sycl::event)> &command) {
  Usm<int> number{queue, {0}};
  auto between = command(shift_in(queue, number, 1));
  CHECK_SAME(number.read({shift_in(queue, number, 2, {between})}), {12});
}
