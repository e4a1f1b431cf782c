//! How much memory the process holds from the driver: device, shared and host memory together.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static HELD: AtomicU64 = AtomicU64::new(0);
static PEAK: AtomicU64 = AtomicU64::new(0);

pub fn add(size: usize) {
    PEAK.fetch_max(HELD.fetch_add(size as u64, Relaxed) + size as u64, Relaxed);
}

pub fn remove(size: usize) {
    HELD.fetch_sub(size as u64, Relaxed);
}

pub fn held() -> u64 {
    HELD.load(Relaxed)
}

pub fn peak() -> u64 {
    PEAK.load(Relaxed)
}
