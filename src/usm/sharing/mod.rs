//! Memory that a context shares: with other processes, with other APIs, and with the host.

mod exports;
mod imports;
mod ipc;
mod mapped;
mod payload;
mod regions;

pub use exports::end_export;
pub use imports::{import, release_import};
pub use ipc::{OpenedMemory, export_memory};
pub use mapped::{MappedMemory, WholeMapping};
pub use payload::{IpcPayload, Subject, put_back_all_payloads};
pub use regions::{Region, Regions};
