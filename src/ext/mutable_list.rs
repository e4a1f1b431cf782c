//! Mutable command lists: regular lists whose launches can be changed after they are closed.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

use smallvec::SmallVec;
use ur_l0_sys::ze::*;

use super::table::{Source, table};
use crate::base::error::Result;
use crate::ze::{Context, Engine, KernelHandle, List, Tagged, call, produce};

/// Changes to the launches of one list, each launch named by its command id. The descriptors point at
/// values that live for `'a`. A small update needs no allocation.
#[derive(Default)]
pub struct Mutations<'a>(SmallVec<[Link; 8]>, PhantomData<&'a [u8]>);

/// One descriptor in the `pNext` chain of `zeCommandListUpdateMutableCommandsExp`.
enum Link {
    Argument(ze_mutable_kernel_argument_exp_desc_t),
    GroupCount(ze_mutable_group_count_exp_desc_t),
    GroupSize(ze_mutable_group_size_exp_desc_t),
    Offset(ze_mutable_global_offset_exp_desc_t),
}

impl<'a> Mutations<'a> {
    /// Without a value, the argument is local memory of that size.
    #[inline]
    pub fn argument(&mut self, id: u64, index: usize, (size, value): (usize, Option<&'a [u8]>)) {
        self.0.push(Link::Argument(ze_mutable_kernel_argument_exp_desc_t {
            commandId: id,
            argIndex: index as u32,
            argSize: size,
            pArgValue: value.map_or(null(), |bytes| bytes[..size].as_ptr().cast()),
            ..Tagged::new()
        }));
    }

    pub fn group_count(&mut self, id: u64, counts: &'a [u32; 3]) {
        self.0.push(Link::GroupCount(ze_mutable_group_count_exp_desc_t {
            commandId: id,
            // `ze_group_count_t` is three `u32`s.
            pGroupCount: counts.as_ptr().cast(),
            ..Tagged::new()
        }));
    }

    pub fn group_size(&mut self, id: u64, size: [u32; 3]) {
        let mut link = ze_mutable_group_size_exp_desc_t { commandId: id, ..Tagged::new() };
        [link.groupSizeX, link.groupSizeY, link.groupSizeZ] = size;
        self.0.push(Link::GroupSize(link));
    }

    pub fn offset(&mut self, id: u64, offset: [u32; 3]) {
        let mut link = ze_mutable_global_offset_exp_desc_t { commandId: id, ..Tagged::new() };
        [link.offsetX, link.offsetY, link.offsetZ] = offset;
        self.0.push(Link::Offset(link));
    }
}

impl Link {
    /// Puts this link in front of `next`, and returns its address.
    fn precede(&mut self, next: *const c_void) -> *const c_void {
        macro_rules! link {
            ($description:ident) => {{
                $description.pNext = next;
                std::ptr::from_ref($description).cast()
            }};
        }
        match self {
            Self::Argument(description) => link!(description),
            Self::GroupCount(description) => link!(description),
            Self::GroupSize(description) => link!(description),
            Self::Offset(description) => link!(description),
        }
    }
}

table! {
    MutableListFns since 10 {
        zeCommandListGetNextCommandIdExp = CommandListExp.pfnGetNextCommandIdExp,
        zeCommandListGetNextCommandIdWithKernelsExp =
            CommandListExp.pfnGetNextCommandIdWithKernelsExp,
        zeCommandListUpdateMutableCommandsExp = CommandListExp.pfnUpdateMutableCommandsExp,
        zeCommandListUpdateMutableCommandSignalEventExp =
            CommandListExp.pfnUpdateMutableCommandSignalEventExp,
        zeCommandListUpdateMutableCommandWaitEventsExp =
            CommandListExp.pfnUpdateMutableCommandWaitEventsExp,
        zeCommandListUpdateMutableCommandKernelsExp =
            CommandListExp.pfnUpdateMutableCommandKernelsExp,
    }
}

impl MutableListFns {
    fn kernel(&self, kernel: KernelHandle) -> ze_kernel_handle_t {
        self.source.translate(zel_handle_type_t::ZEL_HANDLE_KERNEL, kernel.raw())
    }

    /// The id of the launch that is appended next, which may become any of `kernels`.
    pub fn next_id(&self, list: &mut List, flags: u32, kernels: &[KernelHandle]) -> Result<u64> {
        const SWAP: u32 = ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION;
        let list = self.source.list(list);
        let swaps = flags & SWAP != 0 && kernels.len() > 1;
        let flags = if swaps { flags } else { flags & !SWAP };
        let description = ze_mutable_command_id_exp_desc_t { flags, ..Tagged::new() };
        if !swaps {
            // SAFETY: a live handle, a tagged description, and room for the answer.
            return produce(|id| unsafe {
                call!(self => zeCommandListGetNextCommandIdExp(list, &description, id))
            });
        }
        let mut kernels: Vec<_> = kernels.iter().map(|kernel| self.kernel(*kernel)).collect();
        let (count, first) = (kernels.len() as u32, kernels.as_mut_ptr());
        // SAFETY: live handles, a tagged description, and room for the answer.
        produce(|id| unsafe {
            call!(self => zeCommandListGetNextCommandIdWithKernelsExp(list, &description, count, first, id))
        })
    }

    /// Switches a launch's kernel. The launch then has no arguments, sizes or offset until an
    /// update gives them.
    pub fn set_kernel(&self, list: &mut List, mut id: u64, kernel: KernelHandle) -> Result {
        let (list, mut kernel) = (self.source.list(list), self.kernel(kernel));
        // SAFETY: live handles, and an id of this list.
        unsafe {
            call!(self => zeCommandListUpdateMutableCommandKernelsExp(list, 1, &mut id, &mut kernel))
        }
    }

    /// The list must not be running, and has to be closed again afterwards.
    pub fn update(&self, list: &mut List, mutations: &mut Mutations) -> Result {
        let first = mutations.0.iter_mut().rfold(null(), |next, link| link.precede(next));
        let description = ze_mutable_commands_exp_desc_t { pNext: first, ..Tagged::new() };
        // SAFETY: a live handle, ids of this list, and a chain of tagged descriptions.
        unsafe {
            call!(self => zeCommandListUpdateMutableCommandsExp(self.source.list(list), &description))
        }
    }

    /// Finds out whether the driver has these functions, if its DDI tables can't be read. Each is
    /// called on a scratch list with nothing to change. Any result but "unsupported" proves that it
    /// is there.
    pub fn are_in_driver(&self, context: &Context, engine: &Engine) -> Result<bool> {
        let mut scratch = match List::mutable(context, engine) {
            Err(error) if error.is_missing_function() => return Ok(false),
            created => created?,
        };
        let flags = ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT;
        let mut id = match self.next_id(&mut scratch, flags, &[]) {
            Err(error) if error.is_missing_function() => return Ok(false),
            id => id?,
        };
        let description = ze_mutable_command_id_exp_desc_t { flags, ..Tagged::new() };
        let list = self.source.list(&scratch);
        // SAFETY: a live handle, an id of its list, and empty arrays.
        let outcomes = unsafe {
            [
                self.update(&mut scratch, &mut Mutations::default()),
                call!(self => zeCommandListUpdateMutableCommandSignalEventExp(list, id, null_mut())),
                call!(self => zeCommandListUpdateMutableCommandWaitEventsExp(list, id, 0, null_mut())),
                call!(self => zeCommandListUpdateMutableCommandKernelsExp(list, 0, &mut id, &mut null_mut())),
                call!(self => zeCommandListGetNextCommandIdWithKernelsExp(list, &description, 0, null_mut(), &mut id)),
            ]
        };
        Ok(!outcomes.into_iter().filter_map(Result::err).any(|error| error.is_missing_function()))
    }
}
