//! The stack's return addresses, and the ELF modules that they lie in.

use std::ffi::{CStr, c_int, c_void};

use crate::os::Module;

/// Fills `frames` from the innermost, and gives their number.
pub fn return_addresses(frames: &mut [*mut c_void]) -> usize {
    // SAFETY: the slice has the room that is passed.
    unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) as usize }
}

pub fn loaded_modules() -> Vec<Module> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, to: *mut c_void) -> c_int {
        // SAFETY: the C library passes a module's valid description, and our own vector.
        let (info, modules, path, headers) = unsafe {
            let info = &*info;
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (info, &mut *to.cast::<Vec<Module>>(), CStr::from_ptr(info.dlpi_name), headers)
        };
        let segments = |flags: u32| {
            let chosen = headers.iter().filter(|h| (h.p_type, h.p_flags) == (libc::PT_LOAD, flags));
            let start = |h: &libc::Elf64_Phdr| info.dlpi_addr.wrapping_add(h.p_vaddr) as usize;
            chosen.map(|h| start(h)..start(h) + h.p_filesz as usize).collect()
        };
        modules.push(Module {
            path: path.to_string_lossy().into(),
            code: segments(libc::PF_R | libc::PF_X),
            read_only: segments(libc::PF_R),
        });
        0
    }
    let mut modules = Vec::<Module>::new();
    // SAFETY: `add` expects just this vector.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut modules).cast()) };
    modules
}
