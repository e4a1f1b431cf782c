//! dma-buf descriptors. Each is an empty file of the buffer's size, which only this process can import.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::sync::Arc;

use super::buffer::{Buffer, Identity, identity, memory_file};
use super::{Errno, INVALID, Result};
use crate::config::CONFIG;
use crate::device::Device;
use crate::uapi::drm_prime_handle;

#[derive(Default)]
pub struct Exports(HashMap<Identity, Arc<Buffer>>);

impl Exports {
    /// Lets go of each buffer whose descriptors have all been closed.
    pub(super) fn forget_closed(&mut self) {
        if self.0.is_empty() {
            return;
        }
        let Ok(entries) = fs::read_dir("/proc/self/fd") else { return };
        let descriptors =
            entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let open: HashSet<_> = descriptors.filter_map(identity).collect();
        self.0.retain(|file, _| open.contains(file));
    }
}

impl Device {
    pub(super) fn export(&mut self, client: usize, prime: &mut drm_prime_handle) -> Result {
        let buffer = self.buffer(client, prime.handle)?.clone();
        let file = memory_file(c"xe-device-dma-buf", buffer.size())?;
        self.exports.0.insert(identity(file.as_raw_fd()).ok_or(INVALID)?, buffer);
        prime.fd = file.into_raw_fd();
        Ok(())
    }

    pub(super) fn import(&mut self, client: usize, prime: &mut drm_prime_handle) -> Result {
        let file = identity(prime.fd).ok_or(Errno(libc::EBADF))?;
        let buffer = self.exports.0.get(&file).ok_or(INVALID)?.clone();
        let importer = &self.clients[client];
        if buffer.card != importer.card
            && !buffer.may_be_in_system_memory
            && !CONFIG.has_peer_access
        {
            return Err(Errno(libc::EOPNOTSUPP));
        }
        // As in Linux, a client has one handle for a buffer.
        prime.handle = match importer.handles.iter().find(|(_, known)| **known == buffer) {
            Some((&handle, _)) => handle,
            None => self.new_handle(client, buffer),
        };
        Ok(())
    }
}
