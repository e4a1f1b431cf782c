//! An engine's registers.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::clock;

pub const PARTITION_MASK: u32 = 0x21fc;
/// Which tile's share of a launch the engine runs.
pub const PARTITION_ID: u32 = 0x221c;
/// How far apart the tiles' post-sync writes lie.
const PARTITION_STRIDE: u32 = 0x23b4;
pub const PREDICATE_RESULT_2: u32 = 0x23bc;
pub const GROUP_COUNTS: [u32; 3] = [0x2500, 0x2504, 0x2508];
const GENERAL_PURPOSE: u32 = 0x2600;
/// The low dwords of the global, the context's and the queue's timestamp.
const TIMESTAMPS: [u32; 3] = [0x2358, 0x23a8, 0x24c0];
/// The copy engine's registers lie this much higher.
const COPY_ENGINE_BASE: u32 = 0x20000;

pub struct Registers {
    values: HashMap<u32, u32>,
    base: u32,
}

impl Registers {
    pub fn new(is_copy_engine: bool) -> Self {
        let general_purpose = (GENERAL_PURPOSE..).step_by(4).take(32);
        let zeroed = general_purpose.chain([PARTITION_ID, PARTITION_STRIDE, PREDICATE_RESULT_2]);
        let base = if is_copy_engine { COPY_ENGINE_BASE } else { 0 };
        Self { values: zeroed.map(|register| (register, 0)).collect(), base }
    }

    fn relative(&self, register: u32) -> u32 {
        register.checked_sub(self.base).unwrap_or(register)
    }

    pub fn get(&self, register: u32) -> Result<u32> {
        match self.relative(register) {
            low if TIMESTAMPS.contains(&low) => Ok(clock::ticks() as u32),
            high if TIMESTAMPS.contains(&high.wrapping_sub(4)) => Ok((clock::ticks() >> 32) as u32),
            other => self
                .values
                .get(&other)
                .copied()
                .with_context(|| format!("unknown register {register:#x}")),
        }
    }

    pub fn set(&mut self, register: u32, value: u32) {
        self.values.insert(self.relative(register), value);
    }

    pub fn general(&self, index: u32) -> Result<u64> {
        let low = GENERAL_PURPOSE + 8 * index;
        Ok(u64::from(self.get(low + 4)?) << 32 | u64::from(self.get(low)?))
    }

    pub fn set_general(&mut self, index: u32, value: u64) {
        let low = GENERAL_PURPOSE + 8 * index;
        self.set(low, value as u32);
        self.set(low + 4, (value >> 32) as u32);
    }

    /// This tile's copy of `address`, if the command says that each tile has one.
    pub fn partitioned(&self, address: u64, is_partitioned: bool) -> Result<u64> {
        if !is_partitioned {
            return Ok(address);
        }
        Ok(address + u64::from(self.get(PARTITION_ID)?) * u64::from(self.get(PARTITION_STRIDE)?))
    }
}
