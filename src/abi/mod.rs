//! The boundary with UR's C API: where C's pointers become Rust's types, and errors become codes.

mod arguments;
pub mod boundary;
mod callback;
mod chain;
mod device;
mod empty_adapter;
mod external;
mod fallback;
mod handle;
mod identity;
mod info;
mod release;

pub use arguments::{Address, FromC, IntoC, ListOut, Out, Unsized};
pub use callback::{Callback, EventCallback, LoggerCallback, QueueCallback};
pub use chain::Chain;
pub use device::{Binary, PartitionRequest};
pub use external::{DescriptorOut, ExternalObject};
pub use fallback::Alias;
pub(crate) use handle::handle;
pub use handle::{Counted, Handle, Header, Opaque, invalidate_handles};
pub use identity::{Id, Identity};
pub use info::{InfoOut, SizelessInfoOut, Written};
pub use release::{Entry, Releases, TableLayout};
