//! Walkers: the commands that launch kernels.

use std::mem;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use super::registers::{GROUP_COUNTS, PARTITION_ID};
use super::{Command, Streamer};
use crate::built_in::{self, Launch, Work};
use crate::clock;
use crate::config::CONFIG;
use crate::history::Entry;
use crate::kernel::AddressSpace;
use crate::operation::{Dispatch, Kind};

/// A kernel that has started.
pub struct Running {
    entry: Entry,
    kind: Kind,
    work_items: u64,
    /// Done at its end, so that whatever fails to wait for the kernel gets wrong bytes.
    work: Option<Work>,
    due: Instant,
    start_ticks: u64,
    post_sync: PostSync,
}

/// The work-groups of a whole launch.
struct Groups {
    size: u64,
    counts: [u64; 3],
    local_memory: u32,
}

/// What a walker writes when its kernel ends.
enum PostSync {
    Nothing,
    Value { address: u64, value: u64 },
    Timestamps { address: u64 },
}

/// The last thread of a group has only the lanes in `last_mask`.
fn group_size(threads: u32, simd_code: u32, last_mask: u32) -> u64 {
    let width = 8 << simd_code;
    u64::from(threads.saturating_sub(1) * width + last_mask.count_ones().min(width))
}

fn timestamp_size() -> u64 {
    if CONFIG.part.is_xe2_or_later() { 8 } else { 4 }
}

fn dispatch(launch: &Launch, groups: &Groups, memory: &AddressSpace) -> Dispatch {
    let mut payload = [0; _];
    // A kernel whose payload is all inline may have no more.
    let rest = memory.read_up_to(launch.indirect_data, size_of_val(&payload)).unwrap_or_default();
    let bytes = [&launch.inline_data[..], &rest].concat();
    for (dword, bytes) in payload.iter_mut().zip(bytes.as_chunks().0) {
        *dword = u32::from_le_bytes(*bytes);
    }
    Dispatch {
        code: launch.code,
        group_size: groups.size,
        local_memory: groups.local_memory,
        payload,
    }
}

impl Streamer<'_> {
    /// From DG2 on.
    pub(super) fn compute_walker(&mut self, command: &Command) -> Result<()> {
        // Xe2 added a dword before the kernel's descriptor.
        let length = if CONFIG.part.is_xe2_or_later() { 40 } else { 39 };
        ensure!(command.0.len() == length, "unknown form of COMPUTE_WALKER");
        let (descriptor, post_sync, inline_data) = (length - 21, length - 13, length - 8);
        let (registers, heaps) = (&self.queue.registers, &self.queue.heaps);

        let counts = self.group_counts(command, [7, 8, 9])?;
        let mut groups = [0, 1, 2].map(|axis| u64::from(command.0[10 + axis])..counts[axis]);
        let is_partitioned = command.bit(0, 9);
        let partition = if is_partitioned { registers.get(PARTITION_ID)?.into() } else { 0 };
        if is_partitioned {
            let axis =
                command.bits(2, 30..=31).checked_sub(1).context("a partition has no axis")?;
            let (share, size) = (&mut groups[axis as usize], u64::from(command.0[14]));
            let start = share.end.min(partition * size);
            *share = start..share.end.min(start + size);
        }
        let address = command.qword(post_sync + 1);
        let post_sync = match command.bits(post_sync, 0..=1) {
            0 => PostSync::Nothing,
            1 => PostSync::Value {
                address: registers.partitioned(address, is_partitioned)?,
                value: command.qword(post_sync + 3),
            },
            // The tiles' packets of four timestamps follow each other, whatever the stride of other writes.
            3 => PostSync::Timestamps { address: address + partition * 4 * timestamp_size() },
            _ => bail!("unknown post-sync operation"),
        };
        let launch = Launch {
            code: heaps.instructions + u64::from(command.0[descriptor] & !63),
            inline_data: if command.bit(4, 25) { command.bytes(inline_data) } else { Vec::new() },
            indirect_data: heaps.general + u64::from(command.0[3] & !63),
            groups,
        };
        let threads = command.bits(descriptor + 5, 0..=9);
        let group_size = group_size(threads, command.bits(4, 30..=31), command.0[5]);
        let local_memory = command.bits(descriptor + 5, 16..=20);
        self.launch(&launch, Groups { size: group_size, counts, local_memory }, post_sync)
    }

    /// On Tiger Lake.
    pub(super) fn gpgpu_walker(&mut self, command: &Command) -> Result<()> {
        command.expect_dwords(15)?;
        let heaps = &self.queue.heaps;
        let descriptor = heaps.dynamic + heaps.descriptors + 32 * u64::from(command.bits(1, 0..=5));
        let counts = self.group_counts(command, [7, 10, 12])?;
        let launch = Launch {
            code: heaps.instructions + (self.memory.load(descriptor, 4)? & !63),
            inline_data: Vec::new(),
            indirect_data: heaps.indirect + u64::from(command.0[3] & !63),
            groups: [(0, 5), (1, 8), (2, 11)]
                .map(|(axis, start)| command.0[start].into()..counts[axis]),
        };
        let group_size =
            group_size(command.bits(4, 0..=5) + 1, command.bits(4, 30..=31), command.0[13]);
        let local_memory = (self.memory.load(descriptor + 24, 4)? >> 16 & 31) as u32;
        self.launch(&launch, Groups { size: group_size, counts, local_memory }, PostSync::Nothing)
    }

    fn group_counts(&self, command: &Command, dwords: [usize; 3]) -> Result<[u64; 3]> {
        let is_indirect = command.bit(0, 10);
        let count = |axis: usize| match is_indirect {
            true => self.queue.registers.get(GROUP_COUNTS[axis]).map(u64::from),
            false => Ok(command.0[dwords[axis]].into()),
        };
        Ok([count(0)?, count(1)?, count(2)?])
    }

    fn launch(&mut self, launch: &Launch, groups: Groups, post_sync: PostSync) -> Result<()> {
        self.had_effect = true;
        let start_ticks = clock::ticks();
        let (kind, work) = built_in::recognise(launch, self.memory)?;
        let work_items = groups.counts.into_iter().fold(groups.size, u64::saturating_mul);
        let entry = self.history.start(self.queue.origin, kind, work_items);
        self.history.describe(entry, || dispatch(launch, &groups, self.memory));
        let due = self.history.next_due();
        self.end_if_due(Running { entry, kind, work_items, work, due, start_ticks, post_sync })
    }

    pub(super) fn end_released_kernels(&mut self) -> Result<()> {
        mem::take(&mut self.queue.held).into_iter().try_for_each(|it| self.end_if_due(it))
    }

    fn end_if_due(&mut self, running: Running) -> Result<()> {
        let is_held =
            running.kind == Kind::Kernel && self.history.holds.contains(&running.work_items);
        if is_held || Instant::now() < running.due {
            self.queue.held.push(running);
            return Ok(());
        }
        self.had_effect = true;
        let bytes_written = running.work.map_or(Ok(0), |work| work.run(self.memory))?;
        self.history.end(running.entry, bytes_written);
        match running.post_sync {
            PostSync::Nothing => Ok(()),
            PostSync::Value { address, value } => self.store(address, 8, value),
            PostSync::Timestamps { address } => {
                let size = timestamp_size();
                let (start, end) =
                    (running.start_ticks, clock::ticks().max(running.start_ticks + 1));
                // The context's start and the global one, then their ends. The driver polls the
                // context's end, so that comes last.
                [(0, start), (1, start), (3, end), (2, end)].into_iter().try_for_each(
                    |(index, ticks)| self.store(address + index * size, size as usize, ticks),
                )
            }
        }
    }
}
