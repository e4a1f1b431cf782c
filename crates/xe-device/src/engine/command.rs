//! The dwords of one command.

use std::fmt;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

use crate::kernel::AddressSpace;

// The top three bits of a command name the unit that it is for.
pub const MI: u32 = 0;
pub const BLITTER: u32 = 2;
pub const PIPELINE: u32 = 3;
pub const BARRIER: u32 = 5;

pub const PIPELINE_SELECT: u32 = 0x6904;
/// `MI_` commands below this opcode are one dword long.
const FIRST_LONG_MI: u32 = 0x10;
const MI_FLUSH_DW: u32 = 0x26;

pub struct Command(pub Vec<u32>);

impl Command {
    pub fn fetch(memory: &AddressSpace, address: u64) -> Result<Self> {
        let header = Self::read(memory, address, 1)?;
        let length = match (header.client(), header.bits(0, 23..=28)) {
            (MI, ..FIRST_LONG_MI) => return Ok(header),
            (PIPELINE, _) if header.bits(0, 16..=31) == PIPELINE_SELECT => return Ok(header),
            (MI, MI_FLUSH_DW) => header.bits(0, 0..=5),
            _ => header.bits(0, 0..=7),
        };
        Self::read(memory, address, length as usize + 2)
    }

    fn read(memory: &AddressSpace, address: u64, dwords: usize) -> Result<Self> {
        let bytes = memory.fetch(address, 4 * dwords)?;
        ensure!(bytes.len() == 4 * dwords, "the command at {address:#x} is cut off");
        Ok(Self(bytes.as_chunks().0.iter().map(|&dword| u32::from_le_bytes(dword)).collect()))
    }

    pub fn client(&self) -> u32 {
        self.bits(0, 29..=31)
    }

    pub fn size(&self) -> u64 {
        4 * self.0.len() as u64
    }

    /// Call this before reading past the first dword.
    pub fn expect_dwords(&self, least: usize) -> Result<()> {
        ensure!(self.0.len() >= least, "the command has fewer than {least} dwords");
        Ok(())
    }

    pub fn bits(&self, dword: usize, bits: RangeInclusive<u32>) -> u32 {
        (self.0[dword] & (u32::MAX >> (31 - bits.end()))) >> bits.start()
    }

    pub fn bit(&self, dword: usize, bit: u32) -> bool {
        self.bits(dword, bit..=bit) == 1
    }

    pub fn qword(&self, dword: usize) -> u64 {
        u64::from(self.0[dword + 1]) << 32 | u64::from(self.0[dword])
    }

    /// A qword whose lowest `flag_bits` aren't part of the address.
    pub fn address(&self, dword: usize, flag_bits: u32) -> u64 {
        self.qword(dword) >> flag_bits << flag_bits
    }

    pub fn bytes(&self, first_dword: usize) -> Vec<u8> {
        self.0[first_dword..].iter().flat_map(|dword| dword.to_le_bytes()).collect()
    }
}

impl fmt::Display for Command {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the command {:08x?}", self.0)
    }
}
