// The harness of the programs in this folder. `cargo xtask test --sycl` builds and runs them;
// docs/internals/testing.md tells how.
//
// By hand, a program runs all its cases, or those that its arguments name.

#pragma once

#include <algorithm>
#include <fstream>
#include <functional>
#include <future>
#include <iostream>
#include <iterator>
#include <numeric>
#include <sstream>
#include <thread>

#include <sycl/sycl.hpp>

namespace ext = sycl::ext::oneapi::experimental;
using sycl::usm::alloc;

namespace cases {

struct Case {
  std::string name;
  std::function<void()> body;
};

struct Skip {
  std::string reason;
};

inline std::vector<Case> all;
inline std::atomic<size_t> checks;

// The process ends here, so that what the case left in flight can't fail a later one.
[[noreturn]] inline void fail(std::string reason) {
  std::replace(reason.begin(), reason.end(), '\n', ' ');
  std::cout << "[reason] " << reason << "\n[failed]" << std::endl;
  std::_Exit(1);
}

inline void check(bool holds, int line, const std::string &what) {
  checks++;
  if (!holds)
    fail("line " + std::to_string(line) + ": " + what);
}

template <typename T> void check_same(const std::vector<T> &got, const std::vector<T> &right, int line) {
  check(got.size() == right.size(), line, "the sizes differ");
  auto [a, b] = std::mismatch(got.begin(), got.end(), right.begin());
  std::ostringstream what;
  what << "element " << a - got.begin() << " of " << got.size() << " is wrong";
  if constexpr (std::is_arithmetic_v<T>)
    if (a != got.end())
      what << ": " << +*a << ", not " << +*b;
  check(a == got.end(), line, what.str());
}

inline bool add(std::string name, std::function<void()> body) {
  all.push_back({name, body});
  return true;
}

inline sycl::queue queue(const sycl::property_list &properties = {}) {
  auto rethrow = [](sycl::exception_list errors) { std::rethrow_exception(*errors.begin()); };
  return sycl::queue{sycl::gpu_selector_v, rethrow, properties};
}

inline bool add_on_queues(std::string name, std::function<void(sycl::queue &)> body) {
  auto on = [=](sycl::property_list properties) {
    return [=] {
      auto own = queue(properties);
      body(own);
      own.wait_and_throw();
    };
  };
  return add(name + "/in_order", on({sycl::property::queue::in_order{}})) && add(name + "/out_of_order", on({}));
}

inline void run(const Case &one) {
  std::cout << "[case] " << one.name << std::endl;
  checks = 0;
  try {
    one.body();
  } catch (const Skip &skip) {
    std::cout << "[reason] " << skip.reason << "\n[skipped]" << std::endl;
    return;
  } catch (const std::exception &error) {
    fail(error.what());
  }
  if (checks == 0)
    fail("it checks nothing");
  std::cout << "[passed]" << std::endl;
}

} // namespace cases

#define CASE(name) \
  static void name(); \
  [[maybe_unused]] static const bool name##_added = cases::add(#name, name); \
  static void name()

// Two cases: with an in-order `queue`, and with an out-of-order one.
#define QUEUE_CASE(name) \
  static void name(sycl::queue &); \
  [[maybe_unused]] static const bool name##_added = cases::add_on_queues(#name, name); \
  static void name(sycl::queue &queue)

#define CHECK(...) cases::check(bool(__VA_ARGS__), __LINE__, #__VA_ARGS__)
// Two vectors are equal.
#define CHECK_SAME(...) cases::check_same(__VA_ARGS__, __LINE__)
// Otherwise the case is skipped.
#define NEEDS(...) ((__VA_ARGS__) ? void() : throw cases::Skip{"it needs " #__VA_ARGS__})

// The exception that `body` throws, if any.
inline std::optional<sycl::exception> thrown_by(const std::function<void()> &body) {
  try {
    body();
  } catch (const sycl::exception &error) {
    return error;
  }
  return {};
}

// On this preset, Intel's default adapter is v2.
inline bool is_battlemage(const sycl::queue &queue) {
  return queue.get_device().ext_oneapi_architecture_is(ext::architecture::intel_gpu_bmg_g21);
}

template <typename T = int> std::vector<T> counting(size_t count, T first = 0) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

constexpr alloc usm_kinds[] = {alloc::device, alloc::host, alloc::shared};

// USM that starts with `values`. Its methods wait only for their own copy, and for `after`.
template <typename T> struct Usm {
  sycl::queue queue;
  size_t count;
  T *data;

  Usm(sycl::queue queue, const std::vector<T> &values, alloc kind = alloc::device)
      : queue{queue}, count{values.size()}, data{sycl::malloc<T>(count, queue, kind)} {
    if (!data)
      cases::fail("the allocation failed");
    queue.copy(values.data(), data, count).wait();
  }
  Usm(const Usm &) = delete;
  ~Usm() {
    queue.wait();
    sycl::free(data, queue);
  }

  std::vector<T> read(const std::vector<sycl::event> &after = {}) {
    std::vector<T> values(count);
    queue.copy(data, values.data(), count, after).wait();
    return values;
  }
};

int main(int count, char **arguments) {
  std::vector<std::string> names{arguments + 1, arguments + count};
  if (count == 2 && names[0] == "--list-cases") {
    for (auto &one : cases::all)
      std::cout << "[case] " << one.name << '\n';
    return 0;
  }
  if (count == 3 && names[0] == "--cases") {
    std::ifstream file{names[1]};
    names.assign(std::istream_iterator<std::string>{file}, {});
  }
  for (auto &name : names)
    if (std::none_of(cases::all.begin(), cases::all.end(), [&](auto &one) { return one.name == name; }))
      cases::fail("there is no case " + name);
  for (auto &one : cases::all)
    if (count == 1 || std::count(names.begin(), names.end(), one.name))
      cases::run(one);
}
