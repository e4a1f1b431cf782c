//! Memory that a context shares: with other processes, with other APIs, and with the host.

mod imports;
mod ipc;
mod mapped;
mod regions;
mod ticket;

pub use imports::{import, release_import};
pub use ipc::{OpenedMemory, export_memory};
pub use mapped::{MappedMemory, WholeMapping};
pub use regions::Regions;
pub use ticket::{Subject, Ticket, withdraw_tickets};
