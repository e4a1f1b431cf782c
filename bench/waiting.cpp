// Long waits for a queue that is behind an event, which another thread signals.
// Prints the share of a core that the waits used, and their median and longest delay in ns.

#include <ctime>

#include <level_zero/ze_api.h>

#include "session.hpp"

constexpr int WAITS = 21;
constexpr std::chrono::milliseconds DURATION{100};

double thread_nanoseconds() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

int main() {
  Queue queue;
  ur_native_handle_t context;
  CHECK(urContextGetNativeHandle(session().context, &context));
  ze_event_pool_desc_t visible{ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, nullptr,
                               ZE_EVENT_POOL_FLAG_HOST_VISIBLE, WAITS};
  ze_event_pool_handle_t pool;
  CHECK(zeEventPoolCreate(ze_context_handle_t(context), &visible, 0, nullptr, &pool));

  std::vector<double> delays;
  double used = 0, passed = 0;
  for (uint32_t i = 0; i < WAITS; i++) {
    ze_event_desc_t description{ZE_STRUCTURE_TYPE_EVENT_DESC, nullptr, i, ZE_EVENT_SCOPE_FLAG_HOST};
    ze_event_handle_t gate;
    CHECK(zeEventCreate(pool, &description, &gate));
    ur_event_handle_t event;
    CHECK(urEventCreateWithNativeHandle(ur_native_handle_t(gate), session().context, nullptr,
                                        &event));
    CHECK(urEnqueueEventsWait(queue, 1, &event, nullptr));

    Clock::time_point start = Clock::now(), signalled;
    std::thread signaller([&] {
      // Uneven, so that the signal falls at every phase of a sleep.
      std::this_thread::sleep_for(DURATION + i * std::chrono::microseconds(137));
      signalled = Clock::now();
      zeEventHostSignal(gate);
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
