// Long waits for a queue that is behind an event, which another thread signals.
// Prints the share of a core that the waits used, and their median and longest delay in ns.

#include <ctime>

#include "gate.hpp"

constexpr int WAITS = 21;
constexpr std::chrono::milliseconds DURATION{100};

double thread_nanoseconds() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

int main() {
  Queue queue;
  std::vector<double> delays;
  double used = 0, passed = 0;
  for (int i = 0; i < WAITS; i++) {
    Gate gate;
    CHECK(urEnqueueEventsWait(queue, 1, &gate.event, nullptr));

    Clock::time_point start = Clock::now(), signalled;
    std::thread signaller([&] {
      // Uneven, so that the signal falls at every phase of a sleep.
      std::this_thread::sleep_for(DURATION + i * std::chrono::microseconds(137));
      signalled = Clock::now();
      gate.open();
    });
    double before = thread_nanoseconds();
    queue.finish();
    auto woken = Clock::now();
    used += thread_nanoseconds() - before;
    passed += nanoseconds_since(start);
    signaller.join();
    delays.push_back(std::chrono::duration<double, std::nano>(woken - signalled).count());
  }
  std::sort(delays.begin(), delays.end());
  std::printf("%f %f %f\n", used / passed, delays[WAITS / 2], delays.back());
}
