//! From SPIR-V to a kernel that runs: `rspirv` reads a module's interface, and Intel's OpenCL CPU
//! runtime compiles and executes it.

mod cache;
mod image;
mod interface;
mod launch;
mod layout;
pub mod native;
pub mod opencl;
mod pixel;
mod program;
mod spirv;

pub use self::image::{Sampling, Surface};
pub use self::interface::{Interface, Parameter, Signature};
pub use self::launch::{Argument, Code, Executable, GroupCounts, Launch};
pub use self::pixel::Format;
pub use self::program::{Global, Program};

/// One SPIR-V module, with all that its build depends on.
pub struct Source {
    pub spirv: Vec<u8>,
    pub options: String,
    /// The id and the value of each specialization constant that is set.
    pub constants: Vec<(u32, Vec<u8>)>,
}

impl Source {
    pub fn has_option(&self, option: &str) -> bool {
        self.options.split_whitespace().any(|given| given == option)
    }
}
