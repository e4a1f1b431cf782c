//! Plays the other API: its memory and semaphores are `memfd`s, as the software GPU takes them.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::ptr::null;

use ur_l0_sys::ur::*;

use super::rig::Rig;

pub const OPAQUE_FD: ur_exp_external_mem_type_t = ur_exp_external_mem_type_t::OPAQUE_FD;

/// A child process inherits it.
pub fn memory_file(contents: &[u8]) -> File {
    // SAFETY: the name is a C string, and the descriptor is new.
    let file = unsafe { File::from_raw_fd(libc::memfd_create(c"test".as_ptr(), 0)) };
    file.write_all_at(contents, 0).unwrap();
    file
}

pub fn contents(file: &File) -> Vec<u8> {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    bytes
}

pub fn link(fd: RawFd) -> ur_exp_file_descriptor_t {
    ur_exp_file_descriptor_t { stype: ur_structure_type_t::EXP_FILE_DESCRIPTOR, pNext: null(), fd }
}

pub fn try_import_memory(
    rig: &Rig,
    descriptor: RawFd,
    kind: ur_exp_external_mem_type_t,
    size: usize,
) -> Result<ur_exp_external_mem_handle_t, ur_result_t> {
    let (link, stype) = (link(descriptor), ur_structure_type_t::EXP_EXTERNAL_MEM_DESC);
    let mut description = ur_exp_external_mem_desc_t { stype, pNext: (&raw const link).cast() };
    let (context, device, mut memory) = (rig.context, rig.gpu.device, std::ptr::null_mut());
    match ur!(urBindlessImagesImportExternalMemoryExp(
        context,
        device,
        size,
        kind,
        &mut description,
        &mut memory
    )) {
        ur_result_t::SUCCESS => Ok(memory),
        code => Err(code),
    }
}

/// The caller releases it.
pub fn import_memory(rig: &Rig, file: &File) -> ur_exp_external_mem_handle_t {
    let size = file.metadata().unwrap().len() as usize;
    try_import_memory(rig, file.as_raw_fd(), OPAQUE_FD, size).unwrap()
}
