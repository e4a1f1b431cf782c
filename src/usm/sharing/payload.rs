//! The bytes of an IPC handle, which the program carries to another process.

use std::collections::BTreeMap;

use crate::abi::Address;
use crate::base::error::{Code, Error, Result, require};
use crate::base::lock_order::{Mutex, TABLE};
use crate::base::os::CAN_SHARE_WITH_PROCESSES;
use crate::base::os::descriptor::RemoteDescriptor;
use crate::ze::IpcHandle;

/// The payloads that the program hasn't put back, by the address of their bytes. They belong to no
/// context, since `urIPCGetEventHandleExp` takes none.
static ISSUED: Mutex<BTreeMap<Address, Issued>, TABLE> = Mutex::new(BTreeMap::new());

struct Issued {
    subject: Subject,
    _bytes: Vec<u8>,
    _backing: Box<dyn Send>,
}

/// What an IPC handle names. The values also tell our handles from other adapters', and other
/// layouts.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u64)]
pub enum Subject {
    Memory = u64::from_ne_bytes(*b"l0rsMEM1"),
    PhysicalMemory = u64::from_ne_bytes(*b"l0rsPHY1"),
    Event = u64::from_ne_bytes(*b"l0rsEVT1"),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct IpcPayload {
    pub subject: Subject,
    pub descriptor: RemoteDescriptor,
    /// The offset of an address in the driver's allocation, or the size of physical memory.
    pub extent: usize,
    pub native: IpcHandle,
}

impl IpcPayload {
    const WORDS: usize = 5;
    pub const SIZE: usize = Self::WORDS * size_of::<u64>() + size_of::<IpcHandle>();

    pub(super) fn require_support() -> Result {
        require(CAN_SHARE_WITH_PROCESSES, Code::ERROR_UNSUPPORTED_FEATURE, "IPC handles need Linux")
    }

    pub fn blank(subject: Subject) -> Self {
        Self {
            subject,
            descriptor: RemoteDescriptor::default(),
            extent: 0,
            native: IpcHandle::BLANK,
        }
    }

    /// Keeps the bytes, and what makes them valid, until they are put back.
    pub fn issue(self, backing: impl Send + 'static) -> Address {
        let bytes = self.encode();
        let address = Address(bytes.as_ptr() as usize);
        let issued = Issued { subject: self.subject, _bytes: bytes, _backing: Box::new(backing) };
        ISSUED.lock().insert(address, issued);
        address
    }

    pub fn put_back(subject: Subject, address: Address) -> Result {
        let is_it = |_: &Address, issued: &mut Issued| issued.subject == subject;
        let issued = ISSUED.lock().extract_if(address..=address, is_it).next();
        let why = "the address is not that of such an IPC handle, as this process was given it";
        require(issued.is_some(), Code::ERROR_INVALID_VALUE, why)
    }

    fn encode(self) -> Vec<u8> {
        let RemoteDescriptor { process, number, inode } = self.descriptor;
        let words: [u64; Self::WORDS] =
            [self.subject as u64, process.into(), number as u64, inode, self.extent as u64];
        words.into_iter().flat_map(u64::to_ne_bytes).chain(self.native.0).collect()
    }

    pub fn decode(subject: Subject, bytes: &[u8]) -> Result<Self> {
        Self::require_support()?;
        let parts = bytes.split_last_chunk().map(|(words, native)| (words.as_chunks(), native));
        let Some(((&[tag, process, number, inode, extent], []), native)) = parts else {
            let why = format!("an IPC handle has {} bytes, and not {}", Self::SIZE, bytes.len());
            return Err(Error::new(Code::ERROR_INVALID_VALUE, why));
        };
        let word = u64::from_ne_bytes;
        let why = "the IPC handle is of another kind, or from another adapter";
        require(word(tag) == subject as u64, Code::ERROR_INVALID_VALUE, why)?;
        let (process, number, inode) = (word(process) as _, word(number) as _, word(inode));
        let descriptor = RemoteDescriptor { process, number, inode };
        Ok(Self { subject, descriptor, extent: word(extent) as usize, native: IpcHandle(*native) })
    }
}

/// Puts back every payload that the program hasn't, for the adapter's last release.
pub fn put_back_all_payloads() {
    ISSUED.lock().clear();
    super::exports::forget_all();
}
