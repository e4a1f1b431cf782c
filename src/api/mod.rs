//! The handlers of UR's entry points: `urQueueFinish` calls `queue_finish`.
//!
//! The generated shim has converted the C arguments, in order, to the handler's parameter types:
//!
//! | Parameter | C arguments |
//! |---|---|
//! | `&T`, `Option<&T>` | a handle or a pointer, which for `&T` isn't null |
//! | `Arc<T>` | a handle whose reference the program gives up |
//! | `&[T]` | a count and an array |
//! | `Chain<T>` | a descriptor with its `pNext` chain |
//! | `InfoOut`, `ListOut` | the three arguments of a query or a listing |
//! | `Order` | the wait list and the event of a command |
//!
//! What the handler returns is written to the one C argument that is left.

pub mod adapter;
pub mod device;
pub mod peer;
pub mod platform;
