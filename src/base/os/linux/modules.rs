//! A function's caller, and the ELF module that it lies in.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use libc::{Elf64_Phdr, PF_R, PF_X, PT_DYNAMIC, PT_GNU_EH_FRAME, PT_LOAD};

use crate::base::os::Module;

/// The tags of the dynamic section that give a table's address and its size.
const SYMBOL_NAMES: [usize; 2] = [5, 10];
const RELOCATIONS: [[usize; 2]; 2] = [[7, 8], [23, 2]];
/// The largest table of symbol names that is searched, in bytes: several times a UR loader's. A
/// SYCL runtime with a built-in loader has a far larger one.
const MAX_SYMBOL_NAMES: usize = 128 << 10;

/// Exports a function of two integer arguments, which passes its return address as a third.
/// Unwinding the stack to find it would take longer than all the rest of a loader's start.
macro_rules! export_with_caller {
    ($export:ident => $function:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $export() {
            ::core::arch::naked_asm!("mov rdx, [rsp]", "jmp {}", sym $function)
        }
    };
}
pub(crate) use export_with_caller;

pub fn module_at(address: usize) -> Option<Module> {
    type Search = (usize, Option<Module>);
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, to: *mut c_void) -> c_int {
        // SAFETY: the C library passes a module's valid description, and our own search.
        let (image, (address, found)) = unsafe {
            let info = &*info;
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let (base, path) = (info.dlpi_addr as usize, CStr::from_ptr(info.dlpi_name));
            (Image { base, path, headers }, &mut *to.cast::<Search>())
        };
        if image.segments(|it| it.p_type == PT_LOAD).any(|segment| segment.contains(address)) {
            *found = Some(image.describe());
        }
        found.is_some().into()
    }
    let mut search: Search = (address, None);
    // SAFETY: `visit` expects just this search.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

struct Image<'a> {
    base: usize,
    path: &'a CStr,
    headers: &'a [Elf64_Phdr],
}

impl Image<'_> {
    fn describe(&self) -> Module {
        let loaded = |flags| self.segments(move |it| (it.p_type, it.p_flags) == (PT_LOAD, flags));
        let mut read_only: Vec<_> = loaded(PF_R).collect();
        if read_only.is_empty() {
            // Older linkers put constants in the code's segment.
            read_only.extend(loaded(PF_R | PF_X));
        }
        let exports = self.table(SYMBOL_NAMES).filter(|names| names.len() <= MAX_SYMBOL_NAMES);
        let is_readable = |part: &Range<usize>| {
            read_only.iter().any(|all| all.start <= part.start && part.end <= all.end)
        };
        let likely_ranges = exports.into_iter().chain(self.literals(&read_only));
        let likely_ranges = likely_ranges.filter(is_readable).collect();
        Module { path: OsStr::from_bytes(self.path.to_bytes()).into(), read_only, likely_ranges }
    }

    /// The range that holds `.rodata`. Section headers aren't loaded, but linkers put that section
    /// after the relocations and before the unwinding tables.
    fn literals(&self, read_only: &[Range<usize>]) -> Option<Range<usize>> {
        let end = self.segments(|it| it.p_type == PT_GNU_EH_FRAME).next()?.start;
        let segment = read_only.iter().find(|segment| segment.contains(&end))?;
        let relocations = RELOCATIONS.into_iter().filter_map(|tags| self.table(tags));
        Some(relocations.map(|table| table.end).fold(segment.start, usize::max)..end)
    }

    fn table(&self, tags: [usize; 2]) -> Option<Range<usize>> {
        let dynamic = self.segments(|it| it.p_type == PT_DYNAMIC).next()?;
        let count = dynamic.len() / size_of::<[usize; 2]>();
        // SAFETY: the dynamic section is loaded, and is made of tags with their values.
        let entries: &[[usize; 2]] =
            unsafe { std::slice::from_raw_parts(dynamic.start as _, count) };
        // glibc has added the base to the addresses. Where a C library hasn't, `describe` drops the
        // range as unreadable.
        let [start, size] = tags.map(|tag| entries.iter().find(|it| it[0] == tag).map(|it| it[1]));
        Some(start?..start?.checked_add(size?)?)
    }

    fn segments(
        &self,
        is_wanted: impl Fn(&&Elf64_Phdr) -> bool,
    ) -> impl Iterator<Item = Range<usize>> {
        self.headers.iter().filter(is_wanted).map(|header| {
            let start = self.base.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_filesz as usize
        })
    }
}
