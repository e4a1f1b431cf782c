//! What a command asks of its queue.

use crate::event::Event;

/// Where a command may go, and what it comes after besides its wait list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Goes to any stream of a compute engine, and into its open batch if it has one.
    Work,
    /// Work that a copy engine should do.
    Transfer,
    /// Work that a batch would only hold back. It goes to the immediate list if there is one.
    Unbatched,
    /// Work that only an immediate list takes.
    ImmediateOnly,
    /// Goes to the stream of this index.
    OnStream(u8),
    /// Without a wait list, it comes after everything on every stream.
    Marker,
    /// A marker that writes the device's time.
    Timestamp,
    /// A marker that also holds back every later command.
    Barrier,
}

impl Role {
    /// Goes to the first stream, whose native handle the program appends to.
    pub const NATIVE: Self = Self::OnStream(0);

    pub fn on_stream(index: usize) -> Self {
        Self::OnStream(index as u8)
    }

    #[inline]
    pub fn joins_streams(self, waits: &[&Event]) -> bool {
        matches!(self, Self::Marker | Self::Timestamp | Self::Barrier) && waits.is_empty()
    }
}
