//! Memory that a context shares: with other processes, with other APIs, and with the host.

mod ipc;
mod regions;
mod ticket;

pub use ipc::{OpenedMemory, export_memory};
pub use regions::Regions;
pub use ticket::{Subject, Ticket, withdraw_tickets};
