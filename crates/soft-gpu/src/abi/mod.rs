//! The C boundary: dispatch tables, the conversion of arguments, and the panic barrier.

pub mod argument;
pub mod chain;
pub mod dispatch;
pub mod header;
mod idle;
mod shim;
pub mod tables;
