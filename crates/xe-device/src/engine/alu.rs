//! `MI_MATH`: each dword after the first is an instruction for the streamer's ALU.

use anyhow::{Result, bail};

use super::{Command, Streamer};

const NOOP: u32 = 0x000;
const FENCE_READ: u32 = 0x001;
const FENCE_WRITE: u32 = 0x002;
const LOAD: u32 = 0x080;
const LOAD_ZERO: u32 = 0x081;
const LOAD_INDIRECT: u32 = 0x082;
const ADD: u32 = 0x100;
const SUBTRACT: u32 = 0x101;
const AND: u32 = 0x102;
const OR: u32 = 0x103;
const SHIFT_LEFT: u32 = 0x105;
const STORE: u32 = 0x180;
const STORE_INDIRECT: u32 = 0x181;

// Operands up to 15 are the general-purpose registers.
const SOURCE_A: u32 = 0x20;
const SOURCE_B: u32 = 0x21;
const ACCUMULATOR: u32 = 0x31;
const ZERO_FLAG: u32 = 0x32;
const CARRY_FLAG: u32 = 0x33;

impl Streamer<'_> {
    pub(super) fn math(&mut self, command: &Command) -> Result<()> {
        let (mut a, mut b, mut result, mut carry) = (0_u64, 0_u64, 0_u64, false);
        let flag = |is_set| if is_set { u64::MAX } else { 0 };
        for dword in 1..command.0.len() {
            let registers = &mut self.queue.registers;
            let fields = [20..=31, 10..=19, 0..=9].map(|bits| command.bits(dword, bits));
            match fields {
                [NOOP | FENCE_READ | FENCE_WRITE, ..] => {}
                [LOAD, SOURCE_A, from @ ..16] => a = registers.general(from)?,
                [LOAD, SOURCE_B, from @ ..16] => b = registers.general(from)?,
                [LOAD, SOURCE_A, ACCUMULATOR] => a = result,
                [LOAD, SOURCE_B, ACCUMULATOR] => b = result,
                [LOAD_ZERO, SOURCE_A, _] => a = 0,
                [LOAD_ZERO, SOURCE_B, _] => b = 0,
                [LOAD_INDIRECT, to @ ..16, ACCUMULATOR] => {
                    registers.set_general(to, self.memory.load(result, 8)?)
                }
                [ADD, ..] => (result, carry) = a.overflowing_add(b),
                [SUBTRACT, ..] => (result, carry) = a.overflowing_sub(b),
                [AND, ..] => (result, carry) = (a & b, false),
                [OR, ..] => (result, carry) = (a | b, false),
                [SHIFT_LEFT, ..] => (result, carry) = (a.unbounded_shl(b as u32), false),
                [STORE, to @ ..16, ACCUMULATOR] => registers.set_general(to, result),
                [STORE, to @ ..16, ZERO_FLAG] => registers.set_general(to, flag(result == 0)),
                [STORE, to @ ..16, CARRY_FLAG] => registers.set_general(to, flag(carry)),
                [STORE_INDIRECT, ACCUMULATOR, from @ ..16] => {
                    let value = registers.general(from)?;
                    self.store(result, 8, value)?;
                }
                _ => bail!("unknown ALU instruction {fields:#x?}"),
            }
        }
        Ok(())
    }
}
