//! The DLL that a caller lies in, and its constants.

use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;

use windows_sys::Win32::System::LibraryLoader::GetModuleFileNameW;
use windows_sys::Win32::System::Memory::{
    MEM_IMAGE, MEMORY_BASIC_INFORMATION, PAGE_READONLY, VirtualQuery,
};

use crate::base::os::Module;

/// In UTF-16 units.
const LONGEST_PATH: usize = 32768;

/// Exports a function of two integer arguments, which passes its return address as a third.
macro_rules! export_with_caller {
    ($export:ident => $function:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $export() {
            ::core::arch::naked_asm!("mov r8, [rsp]", "jmp {}", sym $function)
        }
    };
}
pub(crate) use export_with_caller;

/// An image is one allocation, whose start is the module's handle.
pub fn module_at(address: usize) -> Option<Module> {
    let image = region_at(address).filter(|region| region.Type == MEM_IMAGE)?.AllocationBase;
    let range = |region: &MEMORY_BASIC_INFORMATION| {
        region.BaseAddress as usize..region.BaseAddress as usize + region.RegionSize
    };
    let read_only = std::iter::successors(region_at(image as usize), |it| region_at(range(it).end))
        .take_while(|region| region.AllocationBase == image)
        .filter(|region| region.Protect == PAGE_READONLY)
        .map(|region| range(&region));

    let mut path = vec![0; LONGEST_PATH];
    // SAFETY: the vector has the room that is passed.
    let length = unsafe { GetModuleFileNameW(image, path.as_mut_ptr(), path.len() as u32) };
    let path = OsString::from_wide(&path[..length as usize]).into();
    Some(Module { path, read_only: read_only.collect(), likely_ranges: Vec::new() })
}

fn region_at(address: usize) -> Option<MEMORY_BASIC_INFORMATION> {
    let mut region = MEMORY_BASIC_INFORMATION::default();
    // SAFETY: any address may be asked about, and there is room for the answer.
    let written = unsafe { VirtualQuery(address as _, &mut region, size_of_val(&region)) };
    (written != 0).then_some(region)
}
