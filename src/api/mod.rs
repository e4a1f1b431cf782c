//! The handlers of UR's entry points: `urQueueFinish` calls `queue_finish`.
//!
//! The generated shim has converted the C arguments, in order, to the handler's parameter types:
//!
//! | Parameter | C arguments |
//! |---|---|
//! | `&T`, `Option<&T>` | a handle or a pointer, which for `&T` isn't null |
//! | `Arc<T>` | a handle whose reference the program gives up; dropping it is the release |
//! | `&[T]` | a count and an array |
//! | `Adopted<H>` | a native handle that the program gives us |
//! | `Callback` | a function and its data |
//! | `Chain<T>` | a descriptor with its `pNext` chain |
//! | `InfoOut`, `ListOut` | the three arguments of a query or a listing |
//! | `Dependencies` | the wait list and the event of a command |
//! | `Node` | the rest of an append to a command buffer |
//! | `Rectangles` | the two origins, the region and the four pitches of a rectangular copy |
//! | `WaitList`, `UpdateList` | a count and an array |
//!
//! What the handler returns is written to the one C argument that is left. Only a handler that can
//! fail returns a `Result`. `build/rules.rs` has the generator's side of this table, and lists the
//! few handlers that have another name or serve several entry points.

#![allow(clippy::too_many_arguments, reason = "the handlers follow UR's signatures")]

pub mod adapter;
pub mod bindless;
pub mod command_buffer;
pub mod command_buffer_memory;
pub mod context;
pub mod device;
pub mod enqueue;
pub mod enqueue_buffer;
pub mod enqueue_image;
pub mod enqueue_usm;
pub mod event;
pub mod external;
pub mod graph;
pub mod import;
pub mod ipc;
pub mod kernel;
pub mod memory;
pub mod older;
pub mod peer;
pub mod platform;
pub mod pool;
pub mod program;
pub mod queue;
pub mod sampler;
pub mod teardown;
pub mod usm;
pub mod virtual_memory;
