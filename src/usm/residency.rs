//! Decides when a device's memory becomes resident on its peers.
//!
//! Intel's driver imports an allocation into a peer by itself when a copy or a kernel argument
//! names it. It can't see a pointer within a structure or in memory, which indirect access doesn't
//! cover either, so those need `zeContextMakeMemoryResident`.
//!
//! Over PCIe, Linux backs each import with as much host memory, and a process that works on one of
//! two cards would hold all its device memory twice. So such a peer waits until it could follow a
//! pointer: until its first kernel, or until the program enables its access. Then it gets all memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::abi::Address;
use crate::base::error::{Code, Result};
use crate::base::lock_order::Mutex;
use crate::base::settings::settings;
use crate::device::{Device, Link};
use crate::ze;

/// Shared by all heaps of a native context, since any of their kernels may use the memory.
pub struct Residents {
    /// Held through the driver's calls, so that no memory is freed meanwhile.
    state: Mutex<State>,
    native: Arc<ze::Context>,
}

#[derive(Default)]
struct State {
    /// The devices that have been given a kernel.
    launchers: Vec<&'static Device>,
    /// By its start, each allocation that some peer has yet to get.
    postponed: BTreeMap<Address, Postponed>,
}

struct Postponed {
    size: usize,
    owner: &'static Device,
    peers: Vec<&'static Device>,
}

impl Residents {
    pub fn new(native: Arc<ze::Context>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), native })
    }

    /// Makes an allocation resident on each of `peers`, now or once that needs it.
    /// [`Self::remove`] must come before the free.
    pub fn add(
        &self,
        (start, size): (Address, usize),
        owner: &'static Device,
        peers: &[(&'static Device, Link)],
    ) -> Result {
        let (state, mut waiting) = (&mut *self.state.lock(), Vec::new());
        for &(peer, link) in peers {
            let may_follow_pointers = || state.launchers.iter().any(|it| it.overlaps(peer));
            let is_implicit = !settings().resident_on_enabled_peers_only
                && (!link.mirrors_in_host_memory() || may_follow_pointers());
            match is_implicit || peer.has_enabled_access_to(owner) {
                true => self.make_resident(peer, start, size)?,
                false => waiting.push(peer),
            }
        }
        if !waiting.is_empty() {
            state.postponed.insert(start, Postponed { size, owner, peers: waiting });
        }
        Ok(())
    }

    /// Gives an allocation to all the peers that have implicit access, idle or not.
    pub fn hasten(&self, start: Address) -> Result {
        let postponed = &mut self.state.lock().postponed;
        let is_implicit = !settings().resident_on_enabled_peers_only;
        let Some(it) = is_implicit.then(|| postponed.remove(&start)).flatten() else {
            return Ok(());
        };
        it.peers.iter().try_for_each(|peer| self.make_resident(peer, start, it.size))
    }

    pub fn remove(&self, start: Address) {
        self.state.lock().postponed.remove(&start);
    }

    /// Call it before a kernel is launched or recorded on the device.
    pub fn expect_kernels_on(&self, device: &'static Device) -> Result {
        let state = &mut *self.state.lock();
        if !state.launchers.contains(&device) {
            if !settings().resident_on_enabled_peers_only {
                self.catch_up(state, device, |_| true)?;
            }
            state.launchers.push(device);
        }
        Ok(())
    }

    /// Call it once the program has enabled the access of `device` to `owner`.
    pub fn extend(&self, device: &Device, owner: &Device) -> Result {
        self.catch_up(&mut self.state.lock(), device, |other| other == owner)
    }

    fn catch_up(
        &self,
        state: &mut State,
        device: &Device,
        is_wanted: impl Fn(&Device) -> bool,
    ) -> Result {
        for (start, Postponed { size, owner, peers }) in &mut state.postponed {
            while is_wanted(owner)
                && let Some(index) = peers.iter().position(|peer| peer.overlaps(device))
            {
                self.make_resident(peers[index], *start, *size)?;
                peers.swap_remove(index);
            }
        }
        state.postponed.retain(|_, it| !it.peers.is_empty());
        Ok(())
    }

    pub fn make_resident(&self, on: &Device, start: Address, size: usize) -> Result {
        match self.native.make_resident(on.native, start, size) {
            Err(error) if error.is_out_of_memory() || error.code() == Code::ERROR_DEVICE_LOST => {
                Err(error)
            }
            // The driver also makes memory resident when a command uses it, so the allocation stands.
            _ => Ok(()),
        }
    }
}
