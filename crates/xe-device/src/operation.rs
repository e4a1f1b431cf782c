//! What the emulated device tells a test about one piece of work. `testkit` includes this file.

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub enum Kind {
    /// A program's kernel. It is skipped.
    Kernel,
    /// One of the driver's own kernels that copy, fill or read timestamps. It executes.
    BuiltIn,
    /// A copy or a fill by a copy engine. It executes.
    Blit,
    /// One of the driver's own kernels for images, or a blit of an image. It is skipped.
    Image,
}

/// What a walker gives its kernel. A blit's is all zeros.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Dispatch {
    /// The address of the first instruction.
    pub code: u64,
    pub group_size: u64,
    /// The size of a group's local memory, in the hardware's own code.
    pub local_memory: u32,
    /// The start of the payload, which has the arguments and the offset in the compiler's layout.
    pub payload: [u32; 24],
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Operation {
    pub kind: Kind,
    pub card: u16,
    pub tile: u16,
    /// The `xe` exec queue, which is one hardware context of one engine.
    pub exec_queue: u32,
    /// Of a kernel's whole launch, even if tiles share it. A blit has none.
    pub work_items: u64,
    pub dispatch: Dispatch,
    pub bytes_written: u64,
    /// Starts and ends are numbered in the order in which they happened, from 1.
    pub start: u64,
    /// `u64::MAX` while it is held.
    pub end: u64,
    /// Whether a flush came after its end: of the tile's L3 for a kernel, of its engine for a blit.
    pub is_flushed: bool,
}
