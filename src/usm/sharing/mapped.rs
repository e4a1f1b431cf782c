//! The pointers into external memory that a context has given out.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Region;
use crate::abi::Address;
use crate::base::error::{Code, Result, require};
use crate::base::lock_order::Mutex;
use crate::usm::{Heap, Waiting};
use crate::ze::{ForeignMemory, Ownership};

/// All of an external memory, on a device.
pub struct WholeMapping {
    pub region: Region,
    /// The driver may remember this file descriptor's number, or the Win32 handle of the source.
    pub _descriptor: Ownership,
    pub _source: Arc<ForeignMemory>,
}

/// By address. An address has one entry for each time that it was given out.
#[derive(Default)]
pub struct MappedMemory(Mutex<BTreeMap<Address, Vec<Arc<WholeMapping>>>>);

impl MappedMemory {
    pub fn add(&self, whole: Arc<WholeMapping>, offset: usize) -> Address {
        let address = whole.region.start + offset;
        self.0.lock().entry(address).or_default().push(whole);
        address
    }

    pub fn remove(&self, heap: &Heap, address: Address) -> Result {
        let why = "the address is not of external memory that is mapped in this context";
        require(self.0.lock().contains_key(&address), Code::ERROR_INVALID_VALUE, why)?;
        let mut mapped = self.0.lock();
        let whole = mapped.get_mut(&address).and_then(Vec::pop);
        if mapped.get(&address).is_some_and(Vec::is_empty) {
            mapped.remove(&address);
        }
        drop(mapped);
        whole.into_iter().for_each(|it| Region::release(heap, it, |it| &it.region, Waiting::Never));
        Ok(())
    }
}
