//! A built module, and whether its kernels can address an allocation of 4 GiB or more. `widening`
//! explains why that matters.

use std::sync::Arc;

use ur_l0_sys::ze::ze_module_format_t;

use super::build::ModuleSource;
use super::spirv;
use crate::base::error::{Code, Error, Result};
use crate::base::lock_order::{MODULE, Mutex};
use crate::base::settings::settings;
use crate::context::Context;
use crate::device::Device;
use crate::ze;

pub const LARGE_BUFFERS: &str = "-ze-opt-greater-than-4GB-buffer-required";
/// The part that all spellings of [`LARGE_BUFFERS`] share.
const ANY_SPELLING: &[u8] = b"greater-than-4GB-buffer-required";

pub struct Executable {
    pub native: ze::Module,
    offsets: Mutex<Offsets, MODULE>,
}

/// The width of the offsets with which a module's kernels address memory.
enum Offsets {
    /// 64 bits.
    Wide,
    /// 32 bits. The module can be rebuilt from this source.
    Narrow(ModuleSource),
    /// 32 bits, and this is the same code with 64.
    Rebuilt(Arc<Executable>),
    /// The module came as native code, whose binary hasn't been examined yet.
    Unknown,
    /// The module can't be rebuilt, for this reason.
    CannotWiden(&'static str),
}

/// Whether the device's kernels have 32-bit offsets by default. With
/// `UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS`, the adapter builds every kernel with 64-bit offsets,
/// and the user vouches for native code.
pub fn has_narrow_default(device: &Device) -> bool {
    !(device.properties.is_always_stateless() || settings().relaxed_allocation_limits)
}

fn names_large_buffers(text: &[u8]) -> bool {
    text.windows(ANY_SPELLING.len()).any(|part| part == ANY_SPELLING)
}

impl Executable {
    pub fn adopt(native: ze::Module) -> Arc<Self> {
        Arc::new(Self { native, offsets: Mutex::new(Offsets::Unknown) })
    }

    pub(super) fn built(native: ze::Module, source: ModuleSource) -> Arc<Self> {
        let offsets = if !has_narrow_default(source.device) {
            Offsets::Wide
        } else if source.format != ze_module_format_t::IL_SPIRV {
            Offsets::Unknown
        } else if names_large_buffers(&source.options) {
            Offsets::Wide
        } else {
            Offsets::Narrow(source)
        };
        Arc::new(Self { native, offsets: Mutex::new(offsets) })
    }

    pub fn is_wide(&self) -> bool {
        matches!(*self.offsets.lock(), Offsets::Wide)
    }

    /// Notes that the modules are linked dynamically. They call each other, so if one may have
    /// 32-bit offsets, none is safe, and none can be rebuilt alone.
    pub fn note_link(modules: &[Arc<Self>]) {
        if !modules.iter().all(|module| module.is_wide()) {
            let why = "its program is linked dynamically";
            modules.iter().for_each(|module| *module.offsets.lock() = Offsets::CannotWiden(why));
        }
    }

    /// The same code with 64-bit offsets, or `None` if this module has them already.
    pub fn widen(&self, context: &Context) -> Result<Option<Arc<Self>>> {
        let offsets = &mut *self.offsets.lock();
        loop {
            *offsets = match offsets {
                Offsets::Wide => return Ok(None),
                Offsets::Rebuilt(wide) => return Ok(Some(wide.clone())),
                Offsets::CannotWiden(why) => return Err(cannot_widen(why)),
                // A second module would have a second copy of the variables.
                Offsets::Narrow(it)
                    if it.inputs.iter().any(|(code, _)| spirv::has_identity(code)) =>
                {
                    Offsets::CannotWiden("its program has global variables or function pointers")
                }
                Offsets::Narrow(source) => {
                    let source = source.clone().with_large_buffers();
                    Offsets::Rebuilt(source.make(context, &mut ze::Log::default())?)
                }
                Offsets::Unknown => {
                    let size = self.native.native_binary_size()?;
                    // SAFETY: the driver has just given this size for the module.
                    let binary = unsafe { self.native.native_binary(size) }?;
                    // Intel's offline compiler records its options in the binary.
                    match names_large_buffers(&binary) {
                        true => Offsets::Wide,
                        false => Offsets::CannotWiden(NATIVE_CODE),
                    }
                }
            };
        }
    }
}

pub const NATIVE_CODE: &str = "it came as native code";

pub fn cannot_widen(why: &str) -> Error {
    let why = format!(
        "the context has an allocation of 4 GiB or more, which a kernel with 32-bit offsets would \
         address wrongly, and the kernel can't be rebuilt because {why}; set \
         UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS=1, and build any native code with {LARGE_BUFFERS}"
    );
    Error::new(Code::ERROR_INVALID_OPERATION, why)
}
