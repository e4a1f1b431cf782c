#!/bin/sh
# Runs a program over the emulated device, and on the C library beside Intel's driver, which is
# newer than the system's.
libraries=${0%/*}/lib
program=$(command -v -- "$1") || { echo "can't find the program $1" >&2; exit 127; }
shift
exec "$libraries/ld-linux-x86-64.so.2" --preload "${XE_DEVICE_LIBRARY:?}" \
    --library-path "$libraries:$LD_LIBRARY_PATH" "$program" "$@"
