//! DRM sync objects. A test plays the other API with a file in memory, whose first eight bytes hold
//! the latest signalled point. A binary object is signalled at any point but zero.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use super::{Errno, INVALID, NOT_FOUND, Result, array, unknown};
use crate::device::Device;
use crate::uapi::*;

#[derive(Default)]
pub struct SyncObjects(HashMap<u32, File>);

impl Device {
    pub(super) fn import_sync_object(&mut self, import: &mut drm_syncobj_handle) -> Result {
        let path = format!("/proc/self/fd/{}", import.fd);
        let file = File::options().read(true).write(true).open(path).map_err(|_| INVALID)?;
        point_of(&file)?;
        import.handle = self.new_id();
        self.sync_objects.0.insert(import.handle, file);
        Ok(())
    }
}

impl SyncObjects {
    pub(super) fn destroy(&mut self, handle: u32) -> Result {
        self.0.remove(&handle).map(drop).ok_or(INVALID)
    }

    /// `points` is zero for a binary object.
    ///
    /// # Safety
    /// There are `count` handles at `handles`, and as many points at any `points`.
    unsafe fn find(&self, handles: u64, points: u64, count: u32) -> Result<(&File, u64)> {
        if count != 1 {
            return Err(unknown(format_args!("list of {count} sync objects")));
        }
        // SAFETY: the caller's promise.
        let (handle, point) =
            unsafe { (array::<u32>(handles, 1)[0], array(points, u32::from(points != 0)).first()) };
        Ok((self.0.get(&handle).ok_or(NOT_FOUND)?, *point.unwrap_or(&1)))
    }

    /// # Safety
    /// As for [`Self::find`].
    pub(super) unsafe fn poll(&self, handles: u64, points: u64, count: u32, limit: i64) -> Result {
        if limit != 0 {
            return Err(unknown(format_args!("blocking wait for a sync object")));
        }
        // SAFETY: the caller's promise.
        let (file, point) = unsafe { self.find(handles, points, count) }?;
        if point_of(file)? >= point { Ok(()) } else { Err(Errno(libc::ETIME)) }
    }

    /// # Safety
    /// As for [`Self::find`].
    pub(super) unsafe fn signal(&self, handles: u64, points: u64, count: u32) -> Result {
        // SAFETY: the caller's promise.
        let (file, point) = unsafe { self.find(handles, points, count) }?;
        Ok(file.write_all_at(&point.to_le_bytes(), 0)?)
    }
}

fn point_of(file: &File) -> Result<u64> {
    let mut bytes = [0; 8];
    file.read_exact_at(&mut bytes, 0).map_err(|_| INVALID)?;
    Ok(u64::from_le_bytes(bytes))
}
