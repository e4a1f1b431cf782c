//! A pool's limits and statistics.

use crate::base::settings::PoolSettings;

#[derive(Clone, Copy)]
pub struct Accounts {
    pub settings: PoolSettings,
    /// The most that the program may hold, or zero for no limit.
    pub max_used: usize,
    /// What the pool has from the driver.
    pub reserved: Gauge,
    /// What the program asked for and holds.
    pub used: Gauge,
}

#[derive(Clone, Copy, Default)]
pub struct Gauge {
    pub current: usize,
    pub highest: usize,
}

impl Accounts {
    pub fn new(settings: PoolSettings) -> Self {
        Self { settings, max_used: 0, reserved: Gauge::default(), used: Gauge::default() }
    }
}

impl Gauge {
    #[inline]
    pub fn add(&mut self, bytes: usize) {
        self.current += bytes;
        self.highest = self.highest.max(self.current);
    }

    pub fn restart_at(&mut self, highest: usize) {
        self.highest = highest.max(self.current);
    }
}
