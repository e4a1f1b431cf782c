//! The host's view of a range of a buffer, from `urEnqueueMemBufferMap` until `urEnqueueMemUnmap`.

use ur_l0_sys::ur::*;

use super::Buffer;
use crate::abi::Address;
use crate::base::error::{Code, Error, Result};
use crate::usm::{Block, Kind};

pub struct HostMapping {
    pub host: Address,
    /// From the start of the storage, since a sub-buffer's mapping may be unmapped through its
    /// parent.
    offset: usize,
    size: usize,
    flags: ur_map_flags_t,
    is_in_place: bool,
    staging: Option<Block>,
}

impl HostMapping {
    /// How much the map has to copy.
    pub fn bytes_to_host(&self) -> usize {
        let discards = self.flags == UR_MAP_FLAG_WRITE_INVALIDATE_REGION;
        if self.is_in_place || discards { 0 } else { self.size }
    }

    /// How much the unmap has to copy.
    pub fn bytes_back(&self) -> usize {
        if self.is_in_place || self.flags == UR_MAP_FLAG_READ { 0 } else { self.size }
    }

    /// Ends the mapping. The staging buffer gets a deferred free, as the copy back may not have run
    /// yet.
    pub fn close(self) {
        if let Some(staging) = self.staging {
            staging.defer_free();
        }
    }
}

impl Buffer {
    /// Finds the host memory for a map of this [prepared](Self::prepare) buffer.
    pub fn new_mapping(
        &self,
        flags: ur_map_flags_t,
        offset: usize,
        size: usize,
    ) -> Result<HostMapping> {
        let (storage, offset) = (&self.storage, self.offset + offset);
        let (host, is_in_place, staging) = match storage.maps_to {
            Some(programs) => (programs + offset, false, None),
            None if storage.is_on_host => (storage.address() + offset, true, None),
            None => {
                let staging = Block::new(&storage.context.heap, Kind::Host, size.max(1))?;
                staging.exposure.begin(storage.context.heap.now());
                (staging.start, false, Some(staging))
            }
        };
        Ok(HostMapping { host, offset, size, flags, is_in_place, staging })
    }

    /// The address of the mapped range in the buffer's own memory.
    pub fn mapped_address(&self, mapping: &HostMapping) -> Address {
        self.storage.address() + mapping.offset
    }

    pub fn add_mapping(&self, mapping: HostMapping) {
        self.storage.mappings.lock().entry(mapping.host).or_default().push(mapping);
    }

    /// Removes the mapping at `host`. If there are several, it takes the latest.
    pub fn take_mapping(&self, host: Address) -> Result<HostMapping> {
        let mut mappings = self.storage.mappings.lock();
        let mapping = mappings.get_mut(&host).and_then(Vec::pop).ok_or_else(|| {
            Error::new(Code::ERROR_INVALID_VALUE, "the address is not mapped from this buffer")
        })?;
        if mappings[&host].is_empty() {
            mappings.remove(&host);
        }
        Ok(mapping)
    }
}
