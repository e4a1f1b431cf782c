// How every benchmark program measures. It takes a mode, a folder, and the names of its cases.
//
//   time   prints `NAME NANOSECONDS RESIDENT_KIB` for each case
//   count  prints `NAME OPERATIONS RESIDENT_KIB`, and has callgrind write a profile of just those
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <valgrind/callgrind.h>

#define CHECK(call)                                                                                \
  if (auto outcome = (call); __builtin_expect(outcome != 0, 0))                                    \
  fail(#call, outcome)

[[noreturn, gnu::cold, gnu::noinline]] inline void fail(const char *call, int code) {
  throw std::runtime_error(std::string(call) + " returned " + std::to_string(code));
}

using Clock = std::chrono::steady_clock;

// A program waits for its queue now and then, so the cases do after this many operations.
constexpr int BURST = 1000, LONG_BURST = 2000;
constexpr size_t GLOBAL = 1024, LOCAL = 64;

inline bool is_counting;
inline const char *case_name;
inline std::vector<uint8_t> kernels;

inline double nanoseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

inline void report(double figure) {
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  std::printf("%s %.3f %ld\n", case_name, figure, pages * 4);
  std::fflush(stdout);
}

template <class Body> void count(int operations, Body body) {
  CALLGRIND_START_INSTRUMENTATION;
  CALLGRIND_ZERO_STATS;
  body();
  CALLGRIND_DUMP_STATS_AT(case_name);
  CALLGRIND_STOP_INSTRUMENTATION;
  report(operations);
}

// The CPU time so far of the threads that our adapter starts. Intel's adapters start none.
inline double nanoseconds_of_our_threads() {
  double total = 0;
  for (auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    double running = 0;
    std::ifstream(task.path() / "comm") >> name;
    std::ifstream(task.path() / "schedstat") >> running;
    total += name.rfind("ur-l0-", 0) == 0 ? running : 0;
  }
  return total;
}

// `burst` does `operations`. The time is that of the median burst, which an interrupt doesn't move,
// plus a burst's share of the time of our own threads.
template <class Burst> void measure_bursts(int operations, Burst burst, size_t fewest = 15) {
  for (int i = 0; i < 3; i++)
    burst();
  if (is_counting)
    return count(operations, burst);
  std::vector<double> times;
  double aside = nanoseconds_of_our_threads();
  for (auto first = Clock::now(); times.size() < fewest || nanoseconds_since(first) < 2e7;) {
    auto start = Clock::now();
    burst();
    times.push_back(nanoseconds_since(start));
    if (times.size() >= 5 && nanoseconds_since(first) > 3e8)
      break;
  }
  aside = nanoseconds_of_our_threads() - aside;
  std::sort(times.begin(), times.end());
  report((times[times.size() / 2] + aside / times.size()) / operations);
}

template <class Operation, class Finish>
void measure(Operation operation, Finish finish, int burst = BURST) {
  measure_bursts(burst, [&] {
    for (int i = 0; i < burst; i++)
      operation();
    finish();
  });
}

// Each thread calls `bursts` with its index, long enough to make its start negligible.
template <class Bursts> void measure_two_threads(Bursts bursts) {
  int count = is_counting ? 5 : 100;
  measure_bursts(count * BURST * (is_counting ? 2 : 1), [&] {
    std::thread other(bursts, 1, count);
    bursts(0, count);
    other.join();
  });
}

// For what a process does only once.
template <class Body> void measure_once(Body body) {
  if (is_counting)
    return count(1, body);
  auto start = Clock::now();
  body();
  double nanoseconds = nanoseconds_since(start);
  report(nanoseconds + nanoseconds_of_our_threads());
}

inline void read_kernels(const std::string &folder) {
  std::ifstream file(folder + "/kernels.spv", std::ios::binary);
  kernels.assign(std::istreambuf_iterator<char>(file), {});
}

using Cases = std::map<std::string, std::function<void()>>;

// A case that fails is reported on stderr and has no figure.
inline int run(const Cases &cases, int count, char **arguments) {
  is_counting = arguments[1] == std::string("count");
  read_kernels(arguments[2]);
  for (int i = 3; i < count; i++) {
    case_name = arguments[i];
    try {
      if (auto found = cases.find(case_name); found != cases.end())
        found->second();
    } catch (const std::exception &error) {
      std::fprintf(stderr, "%s: %s\n", case_name, error.what());
    }
  }
  return 0;
}
