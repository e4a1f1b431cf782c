// An event that only the host signals, and which so keeps commands pending for as long as it likes.
#pragma once

#include <level_zero/ze_api.h>

#include "session.hpp"

struct Gate {
  ze_event_handle_t native;
  ur_event_handle_t event;

  Gate() {
    ur_native_handle_t context;
    CHECK(urContextGetNativeHandle(session().context, &context));
    ze_event_pool_desc_t visible{ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, nullptr,
                                 ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1};
    ze_event_pool_handle_t pool;
    CHECK(zeEventPoolCreate(ze_context_handle_t(context), &visible, 0, nullptr, &pool));
    ze_event_desc_t description{ZE_STRUCTURE_TYPE_EVENT_DESC, nullptr, 0, ZE_EVENT_SCOPE_FLAG_HOST};
    CHECK(zeEventCreate(pool, &description, &native));
    ur_event_native_properties_t borrowed{UR_STRUCTURE_TYPE_EVENT_NATIVE_PROPERTIES, nullptr, false};
    CHECK(urEventCreateWithNativeHandle(ur_native_handle_t(native), session().context, &borrowed,
                                        &event));
  }

  void open() const { CHECK(zeEventHostSignal(native)); }
};
