//! The `MI_` commands, which every engine has: jumps, semaphores, stores and registers.

use anyhow::{Result, bail, ensure};

use super::registers::{PARTITION_ID, PARTITION_MASK, PREDICATE_RESULT_2};
use super::{Command, Flow, Streamer, command};
use crate::clock;

const NOOP: u32 = 0x00;
const SET_PREDICATE: u32 = 0x01;
const USER_INTERRUPT: u32 = 0x02;
const ARB_CHECK: u32 = 0x05;
const MEM_FENCE: u32 = 0x09;
const BATCH_BUFFER_END: u32 = 0x0a;
const MATH: u32 = 0x1a;
const SEMAPHORE_WAIT: u32 = 0x1c;
const STORE_DATA_IMM: u32 = 0x20;
const LOAD_REGISTER_IMM: u32 = 0x22;
const STORE_REGISTER_MEM: u32 = 0x24;
const FLUSH_DW: u32 = 0x26;
const LOAD_REGISTER_MEM: u32 = 0x29;
const LOAD_REGISTER_REG: u32 = 0x2a;
const ATOMIC: u32 = 0x2f;
const BATCH_BUFFER_START: u32 = 0x31;

/// The general-purpose register to which `MI_ATOMIC` returns the old value.
const ATOMIC_RESULT: u32 = 4;

fn opcode(command: &Command) -> u32 {
    command.bits(0, 23..=28)
}

fn register(command: &Command, dword: usize) -> u32 {
    command.bits(dword, 2..=22) << 2
}

pub fn is_set_predicate(command: &Command) -> bool {
    command.client() == command::MI && opcode(command) == SET_PREDICATE
}

impl Streamer<'_> {
    pub(super) fn execute_mi(&mut self, command: &Command) -> Result<Flow> {
        let registers = &mut self.queue.registers;
        match opcode(command) {
            // Writes take effect at once and in order, and each one wakes whoever waits.
            NOOP | USER_INTERRUPT | ARB_CHECK | MEM_FENCE => {}
            SET_PREDICATE => self.set_predicate(command)?,
            BATCH_BUFFER_END => return Ok(Flow::End),
            BATCH_BUFFER_START => {
                command.expect_dwords(3)?;
                let (is_indirect, is_second_level) = (command.bit(0, 18), command.bit(0, 22));
                let target =
                    if is_indirect { registers.general(0)? } else { command.address(1, 2) };
                return Ok(if is_second_level { Flow::Call(target) } else { Flow::Jump(target) });
            }
            MATH => self.math(command)?,
            SEMAPHORE_WAIT => return self.semaphore_wait(command),
            STORE_DATA_IMM => {
                let is_qword = command.bit(0, 21);
                command.expect_dwords(if is_qword { 5 } else { 4 })?;
                let address = registers.partitioned(command.address(1, 2), command.bit(0, 11))?;
                let (size, value) =
                    if is_qword { (8, command.qword(3)) } else { (4, command.0[3].into()) };
                self.store(address, size, value)?;
            }
            LOAD_REGISTER_IMM => {
                for dword in (1..command.0.len() - 1).step_by(2) {
                    registers.set(register(command, dword), command.0[dword + 1]);
                }
            }
            LOAD_REGISTER_REG => {
                command.expect_dwords(3)?;
                registers.set(register(command, 2), registers.get(register(command, 1))?);
            }
            LOAD_REGISTER_MEM => {
                command.expect_dwords(4)?;
                let address = registers.partitioned(command.address(2, 2), command.bit(0, 16))?;
                registers.set(register(command, 1), self.memory.load(address, 4)? as u32);
            }
            STORE_REGISTER_MEM => {
                command.expect_dwords(4)?;
                ensure!(!command.bit(0, 21), "unknown predicate");
                let address = registers.partitioned(command.address(2, 2), command.bit(0, 16))?;
                let value = registers.get(register(command, 1))?;
                self.store(address, 4, value.into())?;
            }
            FLUSH_DW => {
                command.expect_dwords(5)?;
                self.history.flush_copy_engine(self.queue.origin);
                self.post_sync(command.bits(0, 14..=15), command.address(1, 3), command.qword(3))?;
            }
            ATOMIC => return self.atomic(command),
            _ => bail!("unknown command"),
        }
        Ok(Flow::Next)
    }

    /// The write that ends `MI_FLUSH_DW` and `PIPE_CONTROL`.
    pub(super) fn post_sync(&mut self, operation: u32, address: u64, value: u64) -> Result<()> {
        match operation {
            0 => Ok(()),
            1 => self.store(address, 8, value),
            3 => self.store(address, 8, clock::ticks()),
            _ => bail!("unknown post-sync operation"),
        }
    }

    fn set_predicate(&mut self, command: &Command) -> Result<()> {
        let registers = &self.queue.registers;
        let is_result_set = registers.get(PREDICATE_RESULT_2)? & 1 == 1;
        let partition =
            || anyhow::Ok(registers.get(PARTITION_ID)? & registers.get(PARTITION_MASK)?);
        self.queue.is_skipping = match (command.bits(0, 0..=3), command.bits(0, 4..=5)) {
            (0, 0) => false,
            (1, 0) => !is_result_set,
            (2, 0) => is_result_set,
            (0, 1) => partition()? == 0,
            (0, 2) => partition()? != 0,
            _ => bail!("unknown predicate"),
        };
        Ok(())
    }

    fn semaphore_wait(&mut self, command: &Command) -> Result<Flow> {
        command.expect_dwords(4)?;
        let registers = &self.queue.registers;
        let (polls_register, is_indirect) = (command.bit(0, 16), command.bit(0, 17));
        // A 64-bit value doesn't fit in the command, and comes in the first register.
        let (size, wanted) =
            if is_indirect { (8, registers.general(0)?) } else { (4, command.0[1].into()) };
        let found = if polls_register {
            registers.get(register(command, 2))?.into()
        } else {
            self.memory
                .load(registers.partitioned(command.address(2, 2), command.bit(0, 18))?, size)?
        };
        let comparisons = [u64::gt, u64::ge, u64::lt, u64::le, u64::eq, u64::ne];
        let Some(is_met) = comparisons.get(command.bits(0, 12..=14) as usize) else {
            bail!("unknown comparison")
        };
        Ok(if is_met(&found, &wanted) { Flow::Next } else { Flow::Wait })
    }

    fn atomic(&mut self, command: &Command) -> Result<Flow> {
        command.expect_dwords(3)?;
        let (returns_data, stalls, is_inline) =
            (command.bit(0, 16), command.bit(0, 17), command.bit(0, 18));
        if stalls && !self.queue.held.is_empty() {
            return Ok(Flow::Wait);
        }
        let (size, operation) = match command.bits(0, 8..=15) {
            dword @ ..0x20 => (4, dword),
            qword => (8, qword - 0x20),
        };
        let address = self.queue.registers.partitioned(command.address(1, 2), command.bit(1, 0))?;
        let old = self.memory.load(address, size)?;
        // The dwords of the two operands alternate.
        let operand = || {
            ensure!(is_inline, "unknown source of an operand");
            command
                .expect_dwords(6)
                .map(|()| u64::from(command.0[5]) << 32 | u64::from(command.0[3]))
        };
        let new = match operation {
            4 => operand()?,
            5 => old.wrapping_add(1),
            6 => old.wrapping_sub(1),
            7 => old.wrapping_add(operand()?),
            _ => bail!("unknown atomic operation"),
        };
        if returns_data {
            self.queue.registers.set_general(ATOMIC_RESULT, old);
        }
        self.store(address, size, new).map(|()| Flow::Next)
    }
}
