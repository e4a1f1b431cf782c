//! The facts about a device that commands depend on, read once.

use ur_l0_sys::ze::*;

use crate::base::error::{Code, Error, Result};
use crate::base::settings::settings;
use crate::ze;

const INTEL: u32 = 0x8086;

#[derive(Clone)]
pub struct Properties {
    pub core: ze_device_properties_t,
    pub compute: ze_device_compute_properties_t,
    /// Zero if the driver doesn't say.
    pub ip_version: u32,
    pub groups: Vec<QueueGroup>,
    /// The first group that runs kernels.
    pub compute_group: QueueGroup,
    pub memories: Vec<ze_device_memory_properties_t>,
}

// SAFETY: the only pointers in these structures are their `pNext`, which are null.
unsafe impl Send for Properties {}
// SAFETY: the null `pNext` pointers are never followed.
unsafe impl Sync for Properties {}

#[derive(Clone, Copy)]
pub struct QueueGroup {
    pub ordinal: u32,
    pub flags: ze_command_queue_group_property_flags_t,
    pub engines: u32,
    pub max_fill_pattern: usize,
}

impl QueueGroup {
    pub fn computes(&self) -> bool {
        self.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0
    }

    pub fn only_copies(&self) -> bool {
        self.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY != 0 && !self.computes()
    }
}

impl Properties {
    pub fn probe(device: ze::Device) -> Result<Self> {
        let (core, ip_version) = device.properties()?;
        let describe = |(ordinal, group): (u32, ze_command_queue_group_properties_t)| QueueGroup {
            ordinal,
            flags: group.flags,
            engines: group.numQueues,
            max_fill_pattern: group.maxMemoryFillPatternSize,
        };
        let groups: Vec<_> = (0..).zip(device.queue_groups()?).map(describe).collect();
        let compute_group = groups.iter().copied().find(QueueGroup::computes).ok_or_else(|| {
            Error::new(Code::ERROR_DEVICE_NOT_AVAILABLE, "a GPU has no compute engine")
        })?;
        let (compute, memories) = (device.compute_properties()?, device.memories()?);
        Ok(Self { core, compute, ip_version, groups, compute_group, memories })
    }

    pub fn is_integrated(&self) -> bool {
        self.core.flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED != 0
    }

    pub fn is_intel(&self) -> bool {
        self.core.vendorId == INTEL
    }

    pub fn is_ponte_vecchio(&self) -> bool {
        self.is_intel() && matches!(self.core.deviceId & 0xfff0, 0x0bd0 | 0x0b60)
    }

    pub fn is_battlemage_or_newer(&self) -> bool {
        self.is_intel() && self.ip_version >= 0x0500_4000
    }

    /// Whether the host sees a kernel's writes only after a flush of the GPU's L3 cache. Intel's driver
    /// then leaves that flush out of a counter-based event, and adds it to each host wait. So such an
    /// event reads as complete too early, and a wait for it also waits for all later work on its engine.
    pub fn needs_l3_flush(&self) -> bool {
        let is_coherent_card = self.is_always_stateless() && !self.is_integrated();
        self.is_intel() && !is_coherent_card
    }

    /// Whether a copy or a fill that signals an ordinary event upsets an in-order list's counter. From
    /// 26.14, Intel's driver writes the next value after it, but doesn't count that value as used. The
    /// list then reads as idle too early, and the next kernel's event as complete.
    pub fn miscounts_signalling_transfers(&self) -> bool {
        self.is_battlemage_or_newer() && self.is_integrated()
    }

    /// Whether Intel's driver keeps a list's copies on the compute engine, whatever it is asked. It
    /// does on the GPUs whose engines need a cache flush between them: those up to Arrow Lake.
    pub fn ignores_copy_offload(&self) -> bool {
        self.is_intel() && !self.is_ponte_vecchio() && !self.is_battlemage_or_newer()
    }

    pub fn prefers_batches(&self) -> bool {
        self.is_intel() && crate::base::os::prefers_batches(self.ip_version)
    }

    pub fn execution_units(&self) -> u32 {
        self.core.numSlices * self.core.numSubslicesPerSlice * self.core.numEUsPerSubslice
    }

    pub fn memory_size(&self) -> u64 {
        self.memories.iter().map(|memory| memory.totalSize).sum()
    }

    /// Whether Intel's driver builds every kernel with 64-bit offsets.
    pub fn is_always_stateless(&self) -> bool {
        self.is_ponte_vecchio() || self.is_battlemage_or_newer()
    }

    /// The largest allocation under Level Zero's relaxed limits.
    pub fn max_relaxed_allocation(&self) -> u64 {
        self.memory_size().max(self.core.maxMemAllocSize)
    }

    /// The largest device allocation or buffer. It may pass the reported limit on a GPU whose
    /// kernels all have 64-bit offsets.
    pub fn max_device_allocation(&self) -> u64 {
        if self.is_always_stateless() {
            self.max_relaxed_allocation()
        } else {
            self.max_allocation()
        }
    }

    /// The limit that the adapter reports for one allocation.
    pub fn max_allocation(&self) -> u64 {
        match settings().relaxed_allocation_limits {
            true => self.max_relaxed_allocation(),
            false => self.core.maxMemAllocSize,
        }
    }

    pub fn max_group_size(&self) -> [u32; 3] {
        [self.compute.maxGroupSizeX, self.compute.maxGroupSizeY, self.compute.maxGroupSizeZ]
    }

    pub fn max_group_count(&self) -> [u32; 3] {
        [self.compute.maxGroupCountX, self.compute.maxGroupCountY, self.compute.maxGroupCountZ]
    }
}
