//! Loads the built adapter as its users do: through Intel's UR loader, over the software GPU.
//!
//! `cargo xtask test` runs these. They are one program, with a module per topic, to link once.

#[macro_use]
mod common;

mod bad_drivers;
mod batches;
mod bindless;
mod buffers;
mod call_counts;
mod callbacks;
mod capabilities;
mod command_buffers;
mod device_sanitizers;
mod devices;
mod empty;
mod events;
mod examples;
mod exports;
mod external_memory;
// It takes the place of `malloc`, as a sanitizer does.
mod deferred_frees;
#[cfg(not(sanitized))]
mod fast_path;
mod finishing;
mod gathering;
mod generations;
mod graphs;
mod images;
mod interop;
mod kernels;
mod large_allocations;
mod limits;
mod loaders;
mod local_memory;
mod lost_device;
mod native_kernels;
mod parity;
mod partitions;
mod peers;
mod platforms;
mod pools;
mod programs;
mod progress;
mod queues;
mod real_driver;
mod references;
mod releases;
mod reliability;
mod semaphores;
mod sensors;
mod settings;
mod sharing;
mod start_up;
mod teardown;
mod trace;
mod usm;
mod virtual_memory;
mod waiting;
mod warm_launches;
