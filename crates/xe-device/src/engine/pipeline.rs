//! The commands of the compute pipeline: its state, its barriers and its flushes.

use anyhow::{Result, bail, ensure};

use super::command::PIPELINE_SELECT;
use super::{Command, Flow, Streamer};

const STATE_BASE_ADDRESS: u32 = 0x6101;
const MEDIA_INTERFACE_DESCRIPTOR_LOAD: u32 = 0x7002;
const GPGPU_WALKER: u32 = 0x7105;
const COMPUTE_WALKER: u32 = 0x7208;
const PIPE_CONTROL: u32 = 0x7a00;
const RESOURCE_BARRIER: u32 = 3;

/// These bear only on how a kernel's instructions run, and none do.
const WITHOUT_EFFECT: [u32; 12] = [
    PIPELINE_SELECT,
    0x6003, // STATE_PREFETCH
    0x6102, // STATE_SIP
    0x6104, // GPGPU_CSR_BASE_ADDRESS
    0x6105, // STATE_COMPUTE_MODE
    0x6106, // 3DSTATE_BTD
    0x6109, // STATE_SYSTEM_MEM_FENCE_ADDRESS
    0x610b, // STATE_CONTEXT_DATA_BASE_ADDRESS
    0x7000, // MEDIA_VFE_STATE
    0x7004, // MEDIA_STATE_FLUSH
    0x7200, // CFE_STATE
    0x7919, // 3DSTATE_BINDING_TABLE_POOL_ALLOC
];

/// The addresses that a walker's offsets count from.
#[derive(Default)]
pub struct Heaps {
    pub general: u64,
    pub dynamic: u64,
    pub indirect: u64,
    pub instructions: u64,
    /// Tiger Lake's table of kernel descriptors, as an offset in the dynamic heap.
    pub descriptors: u64,
}

impl Streamer<'_> {
    pub(super) fn execute_pipeline(&mut self, command: &Command) -> Result<Flow> {
        let heaps = &mut self.queue.heaps;
        match command.bits(0, 16..=31) {
            STATE_BASE_ADDRESS => {
                command.expect_dwords(12)?;
                let Heaps { general, dynamic, indirect, instructions, .. } = heaps;
                for (dword, base) in [(1, general), (6, dynamic), (8, indirect), (10, instructions)]
                {
                    if command.bit(dword, 0) {
                        *base = command.address(dword, 12);
                    }
                }
            }
            MEDIA_INTERFACE_DESCRIPTOR_LOAD => {
                command.expect_dwords(4)?;
                heaps.descriptors = command.0[3].into();
            }
            COMPUTE_WALKER => self.compute_walker(command)?,
            GPGPU_WALKER => self.gpgpu_walker(command)?,
            PIPE_CONTROL => return self.pipe_control(command),
            other => ensure!(WITHOUT_EFFECT.contains(&other), "unknown command"),
        }
        Ok(Flow::Next)
    }

    fn pipe_control(&mut self, command: &Command) -> Result<Flow> {
        command.expect_dwords(6)?;
        let (flushes_l3, stalls) = (command.bit(1, 5), command.bit(1, 20));
        let post_sync = command.bits(1, 14..=15);
        if (stalls || post_sync != 0) && !self.queue.held.is_empty() {
            return Ok(Flow::Wait);
        }
        if flushes_l3 {
            self.history.flush_l3(self.queue.origin);
        }
        let address =
            self.queue.registers.partitioned(command.address(2, 2), command.bit(0, 14))?;
        self.post_sync(post_sync, address, command.qword(4)).map(|()| Flow::Next)
    }

    pub(super) fn resource_barrier(&mut self, command: &Command) -> Result<Flow> {
        command.expect_dwords(5)?;
        match (command.bits(0, 26..=28), command.bits(1, 30..=31)) {
            // An immediate barrier, and one between accesses to memory.
            (RESOURCE_BARRIER, 0 | 3) if self.queue.held.is_empty() => Ok(Flow::Next),
            (RESOURCE_BARRIER, 0 | 3) => Ok(Flow::Wait),
            _ => bail!("unknown command"),
        }
    }
}
