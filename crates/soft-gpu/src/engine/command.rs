//! A command as a list records it, and what the device does for it.

use std::ffi::c_void;
use std::sync::Arc;

use ur_l0_sys::ze::ze_kernel_timestamp_result_t;

use super::{Flag, L3};
use crate::clock::Ticks;
use crate::compiler::Launch;
use crate::error::Result;
use crate::handle::{Id, Resource};
use crate::object::semaphore::Points;

#[derive(Default)]
pub struct Command {
    pub work: Work,
    pub order: Order,
    /// None for the driver's own links between commands.
    pub engine: Option<EngineId>,
    pub l3: L3,
    /// Whether it launches a kernel that may touch any allocation.
    pub is_indirect: bool,
    pub waits: Vec<Arc<Flag>>,
    pub signal: Option<Arc<Flag>>,
    /// What the program must not destroy or free while the command is in flight.
    pub uses: Vec<Id>,
    /// Held so that the command can run even if the program lets go of them too early.
    pub resources: Vec<Arc<dyn Resource>>,
}

impl Command {
    pub fn needs(&mut self, resource: Arc<dyn Resource>) {
        self.uses.push(resource.key());
        self.resources.push(resource);
    }
}

/// A hardware engine, which the lists and queues of one device and one queue group share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EngineId {
    pub card: u32,
    pub tile: Option<u32>,
    pub ordinal: u32,
}

/// How a command is ordered in a list that isn't in-order.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Order {
    /// Only after the latest gate or barrier.
    #[default]
    Free,
    /// As a free command, but later commands wait for it.
    Gate,
    /// After all earlier commands, and before all later ones.
    Barrier,
}

#[derive(Default)]
pub enum Work {
    /// A command that only waits or signals.
    #[default]
    Nothing,
    /// The driver's own link between commands, which takes no time.
    Join,
    Copy {
        destination: Rows,
        source: Rows,
        extent: [usize; 3],
    },
    Fill {
        destination: usize,
        size: usize,
        pattern: Vec<u8>,
    },
    Launch(Launch),
    Reset(Arc<Flag>),
    AwaitSemaphores(Points),
    SignalSemaphores(Points),
    WriteGlobalTimestamp(usize),
    WriteKernelTimestamps(Vec<(Arc<Flag>, usize)>),
    HostFunction {
        function: unsafe extern "C" fn(*mut c_void),
        argument: usize,
    },
}

/// One side of a copy.
#[derive(Clone, Copy)]
pub struct Rows {
    pub start: usize,
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

impl Rows {
    pub fn single(start: usize) -> Self {
        Self { start, row_pitch: 0, slice_pitch: 0 }
    }

    fn row(&self, y: usize, z: usize) -> *mut u8 {
        (self.start + y * self.row_pitch + z * self.slice_pitch) as *mut u8
    }
}

impl Work {
    /// # Safety
    /// The memory that the command names is valid, as the program promised when it appended it.
    pub(super) unsafe fn run(&self) -> Result {
        match self {
            Self::Nothing | Self::Join | Self::Reset(_) => {}
            Self::Copy { destination, source, extent: [width, height, depth] } => {
                for (y, z) in (0..*depth).flat_map(|z| (0..*height).map(move |y| (y, z))) {
                    // SAFETY: both rows lie in the regions that the program gave.
                    unsafe { destination.row(y, z).copy_from(source.row(y, z), *width) };
                }
            }
            Self::Fill { destination, size, pattern } => {
                // SAFETY: this is the range that the program gave.
                let bytes = unsafe { std::slice::from_raw_parts_mut(*destination as _, *size) };
                fill(bytes, pattern);
            }
            // SAFETY: the program vouches for the kernel and its arguments.
            Self::Launch(launch) => return unsafe { launch.run() },
            Self::AwaitSemaphores(points) => points.iter().for_each(|(it, value)| it.wait(*value)),
            Self::SignalSemaphores(points) => {
                points.iter().for_each(|(it, value)| it.signal(*value))
            }
            // SAFETY: the program gave room for one timestamp.
            Self::WriteGlobalTimestamp(place) => unsafe {
                (*place as *mut u64).write_unaligned(Ticks::now().global());
            },
            Self::WriteKernelTimestamps(places) => {
                for (flag, place) in places {
                    let place = *place as *mut ze_kernel_timestamp_result_t;
                    // SAFETY: the program gave room for one result at each place.
                    unsafe { place.write_unaligned(flag.timestamps()) };
                }
            }
            // SAFETY: the program gave this function with this argument.
            Self::HostFunction { function, argument } => unsafe { function(*argument as _) },
        }
        Ok(())
    }
}

/// Doubles the filled part until it covers `bytes`.
fn fill(bytes: &mut [u8], pattern: &[u8]) {
    let mut filled = pattern.len().min(bytes.len());
    bytes[..filled].copy_from_slice(&pattern[..filled]);
    while filled < bytes.len() {
        let more = filled.min(bytes.len() - filled);
        bytes.copy_within(..more, filled);
        filled += more;
    }
}
