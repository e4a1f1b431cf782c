"""Uses Level Zero rightly, or in the wrong way that the argument names."""

import ctypes
import struct
import sys
from ctypes import byref, c_uint32, c_void_p

CONTEXT_DESC, EVENT_POOL_DESC, EVENT_DESC = 0xD, 0x10, 0x11

ze = ctypes.CDLL("libze_loader.so.1")
misuse = sys.argv[1]


def desc(stype: int, *fields: int) -> bytes:
    return struct.pack(f"IP{len(fields)}I", stype, 0, *fields)


driver, context, pool, event, twin = (c_void_p() for _ in range(5))
assert ze.zeInit(0) == 0
assert ze.zeDriverGet(byref(c_uint32(1)), byref(driver)) == 0
assert ze.zeContextCreate(driver, desc(CONTEXT_DESC, 0), byref(context)) == 0
assert ze.zeEventPoolCreate(context, desc(EVENT_POOL_DESC, 1, 1), 0, None, byref(pool)) == 0
assert ze.zeEventCreate(pool, desc(EVENT_DESC, 0, 0, 0), byref(event)) == 0
ze.zeEventQueryStatus(event)  # Not ready, which is no error.

if misuse == "bad-parameter":
    ze.zeContextCreate(driver, None, byref(c_void_p()))
if misuse == "two-events-in-one-slot":
    ze.zeEventCreate(pool, desc(EVENT_DESC, 0, 0, 0), byref(twin))
    ze.zeEventDestroy(twin)

ze.zeEventDestroy(event)
ze.zeEventPoolDestroy(pool)
if misuse != "leak":
    ze.zeContextDestroy(context)
