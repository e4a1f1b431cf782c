//! From SPIR-V to a kernel that runs: `rspirv` reads a module's interface, and Intel's OpenCL CPU
//! runtime compiles and executes it.

mod atomics;
#[cfg(target_os = "linux")]
mod by_value;
mod cache;
mod cpu;
mod extract;
mod flatten;
mod image;
mod interface;
mod launch;
mod layout;
mod lockstep;
mod math;
pub mod native;
pub mod opencl;
#[cfg(target_os = "linux")]
pub mod opencl_c;
mod pixel;
mod polling;
mod program;
mod resident;
mod shuffle;
mod source;
mod spirv;
mod unit;
mod uses;
mod words;

pub use self::flatten::Shape;
pub use self::image::{Sampling, Surface};
pub use self::interface::{Interface, Parameter, Signature};
pub use self::launch::{Argument, Code, Executable, GroupCounts, Launch};
pub use self::pixel::Format;
pub use self::program::{Global, Program};
pub use self::source::Source;
pub use self::unit::{Unit, exports_use_subgroups};
