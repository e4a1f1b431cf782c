//! A clean run means something only if the sanitizer sees into the adapter.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::common::rig::Shared;
use crate::common::*;

#[test]
#[should_panic(expected = "Sanitizer: ")]
fn a_race_or_a_use_after_free_in_the_adapter_is_reported() {
    on_gpu(&[], |gpu| {
        let (mut cell, is_written) = (0, AtomicBool::new(false));
        let handle = Shared(&raw mut cell, 1);
        #[expect(clippy::needless_borrow, reason = "the closure must capture the whole wrapper")]
        let write = || ok!(urDeviceGetNativeHandle(gpu.device, (&handle).0));
        write();
        std::thread::scope(|scope| {
            scope.spawn(|| (write(), is_written.store(true, Relaxed)));
            while !is_written.load(Relaxed) {
                std::thread::yield_now();
            }
            write();
        });

        let mut freed = vec![0usize];
        let stale = freed.as_mut_ptr();
        drop(freed);
        ok!(urDeviceGetNativeHandle(gpu.device, stale));
    });
}
