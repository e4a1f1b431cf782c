//! The arguments with which every `urCommandBufferAppend*Exp` ends.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use crate::abi::{FromC, Out};
use crate::base::error::{Code, Result, require};
use crate::event::Event;
use crate::queue::Dependencies;

pub type SyncPoint = ur_exp_command_buffer_sync_point_t;

/// A command's dependencies, and the outputs for its sync point, event and handle. The outputs are
/// written only if the command was appended.
pub struct Node<'a> {
    pub(super) after: &'a [SyncPoint],
    pub(super) deps: Dependencies<'a>,
    pub(super) sync_point: Option<Out<SyncPoint>>,
    pub(super) command: Option<Out<ur_exp_command_buffer_command_handle_t>>,
}

type Arguments = (
    u32,
    *const SyncPoint,
    u32,
    *const ur_event_handle_t,
    *mut SyncPoint,
    *mut ur_event_handle_t,
    *mut ur_exp_command_buffer_command_handle_t,
);

impl FromC<Arguments> for Node<'_> {
    unsafe fn from_c(
        (count, after, wait_count, waits, sync_point, event, command): Arguments,
    ) -> Result<Self> {
        require(
            count == 0 || !after.is_null(),
            Code::ERROR_INVALID_COMMAND_BUFFER_SYNC_POINT_WAIT_LIST_EXP,
            "the list of sync points is null",
        )?;
        // SAFETY: the caller's promise is passed on.
        unsafe {
            Ok(Self {
                after: FromC::from_c((count, after))?,
                deps: FromC::from_c((wait_count, waits, event))?,
                sync_point: FromC::from_c(sync_point)?,
                command: FromC::from_c(command)?,
            })
        }
    }
}

/// A native command has no events and no handle.
impl FromC<(u32, *const SyncPoint, *mut SyncPoint)> for Node<'_> {
    unsafe fn from_c((count, after, own): (u32, *const SyncPoint, *mut SyncPoint)) -> Result<Self> {
        let all: Arguments = (count, after, 0, null(), own, null_mut(), null_mut());
        // SAFETY: the caller's promise is passed on.
        unsafe { Self::from_c(all) }
    }
}

pub struct WaitList<'a>(pub &'a [&'a Event]);

impl FromC<(u32, *const ur_event_handle_t)> for WaitList<'_> {
    unsafe fn from_c((count, waits): (u32, *const ur_event_handle_t)) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        unsafe { Dependencies::from_c((count, waits, null_mut())) }.map(|deps| Self(deps.waits))
    }
}
