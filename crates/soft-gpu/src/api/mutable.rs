//! The functions of mutable command lists.

use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::{answer, kernel};
use crate::abi::argument::{Array, FromC, Handles};
use crate::abi::chain::{Chain, Extensible};
use crate::compiler::GroupCounts;
use crate::error::{Result, error};
use crate::object::event::Event;
use crate::object::kernel::Kernel;
use crate::object::list::List;

pub fn next_id(list: Arc<List>, desc: &ze_mutable_command_id_exp_desc_t, out: &mut u64) -> Result {
    answer(out, list.next_id(desc.flags, Vec::new())?)
}

pub fn next_id_with_kernels(
    list: Arc<List>,
    desc: &ze_mutable_command_id_exp_desc_t,
    count: u32,
    kernels: Handles<Kernel>,
    out: &mut u64,
) -> Result {
    answer(out, list.next_id(desc.flags, kernels.objects(count)?)?)
}

/// As in Intel's driver, the changes before one that fails stay.
pub fn update(list: Arc<List>, desc: &ze_mutable_commands_exp_desc_t) -> Result {
    desc.chain().links().try_for_each(|link| update_one(&list, link))
}

fn update_one(list: &List, link: Chain) -> Result {
    if let Some(desc) = link.head::<ze_mutable_kernel_argument_exp_desc_t>() {
        list.mutate(desc.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS, |draft| {
            let index = desc.argIndex as usize;
            let parameter = draft.kernel.signature.parameters.get(index);
            let parameter = parameter.ok_or_else(|| {
                error!(ERROR_INVALID_ARGUMENT, "the kernel has no argument {index}")
            })?;
            // SAFETY: the descriptor points to the value, if there is one.
            let value = unsafe { Array::new(desc.pArgValue.cast::<u8>()) };
            draft
                .settings
                .set_argument(index, kernel::read_argument(parameter, desc.argSize, &value)?);
            Ok(())
        })
    } else if let Some(desc) = link.head::<ze_mutable_group_count_exp_desc_t>() {
        // SAFETY: the descriptor points to the counts.
        let counts = unsafe { <&ze_group_count_t>::from_c(desc.pGroupCount) }?;
        let counts = [counts.groupCountX, counts.groupCountY, counts.groupCountZ];
        list.mutate(desc.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT, |draft| {
            answer(&mut draft.counts, Some(GroupCounts::Given(counts)))
        })
    } else if let Some(desc) = link.head::<ze_mutable_group_size_exp_desc_t>() {
        let size = [desc.groupSizeX, desc.groupSizeY, desc.groupSizeZ];
        list.mutate(desc.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE, |draft| {
            draft.kernel.set_group_size(&mut draft.settings, size)?;
            answer(&mut draft.has_group_size, true)
        })
    } else if let Some(desc) = link.head::<ze_mutable_global_offset_exp_desc_t>() {
        list.mutate(desc.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET, |draft| {
            draft.settings.set_offset([desc.offsetX, desc.offsetY, desc.offsetZ]);
            Ok(())
        })
    } else {
        Err(error!(ERROR_INVALID_ARGUMENT, "the chain holds a structure that is no update"))
    }
}

pub fn update_signal(list: Arc<List>, id: u64, signal: Option<Arc<Event>>) -> Result {
    list.set_signal(id, signal)
}

pub fn update_waits(list: Arc<List>, id: u64, count: u32, waits: Handles<Event>) -> Result {
    list.set_waits(id, waits.objects(count)?)
}

pub fn update_kernels(
    list: Arc<List>,
    count: u32,
    ids: Array<u64>,
    kernels: Handles<Kernel>,
) -> Result {
    let mut pairs = ids.read(count as usize)?.iter().zip(kernels.objects(count)?);
    pairs.try_for_each(|(id, kernel)| list.set_kernel(*id, kernel))
}
