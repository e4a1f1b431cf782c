//! The commands that launch a kernel.

use std::ffi::c_void;
use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::append::{Signal, events};
use super::kernel::{self, MAX_COOPERATIVE_GROUPS};
use crate::abi::argument::{Address, Array, Handles};
use crate::abi::chain::Chain;
use crate::compiler::{Argument, GroupCounts, Parameter};
use crate::error::{Result, error};
use crate::handle::Object;
use crate::object::event::Event;
use crate::object::kernel::Kernel;
use crate::object::list::List;
use crate::object::queue::require_driver;
use crate::report::refusal;

fn counts(counts: &ze_group_count_t, cooperative: bool) -> Result<GroupCounts> {
    let counts = [counts.groupCountX, counts.groupCountY, counts.groupCountZ];
    let total = counts.iter().fold(1_u32, |total, &count| total.saturating_mul(count));
    if cooperative && total > MAX_COOPERATIVE_GROUPS {
        return Err(error!(
            ERROR_INVALID_ARGUMENT,
            "{total} groups can't cooperate; {MAX_COOPERATIVE_GROUPS} can"
        ));
    }
    Ok(GroupCounts::Given(counts))
}

fn is_cooperative(parameters: Chain) -> bool {
    let found = parameters.get::<ze_command_list_append_launch_kernel_param_cooperative_desc_t>();
    found.is_some_and(|parameter| parameter.isCooperative != 0)
}

pub fn plain(
    list: Arc<List>,
    kernel: Arc<Kernel>,
    groups: &ze_group_count_t,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let command = kernel.launch(&mut kernel.lock(), &list, counts(groups, false)?)?;
    list.append(command, events(signal, wait_count, waits)?)
}

pub fn cooperative(
    list: Arc<List>,
    kernel: Arc<Kernel>,
    groups: &ze_group_count_t,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let command = kernel.launch(&mut kernel.lock(), &list, counts(groups, true)?)?;
    list.append(command, events(signal, wait_count, waits)?)
}

pub fn indirect(
    list: Arc<List>,
    kernel: Arc<Kernel>,
    groups: Address,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let groups = groups.non_null()?;
    let mut command = kernel.launch(&mut kernel.lock(), &list, GroupCounts::At(groups))?;
    list.touch(&mut command, groups, size_of::<ze_group_count_t>())?;
    list.append(command, events(signal, wait_count, waits)?)
}

pub fn with_parameters(
    list: Arc<List>,
    kernel: Arc<Kernel>,
    groups: &ze_group_count_t,
    parameters: Chain,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let command =
        kernel.launch(&mut kernel.lock(), &list, counts(groups, is_cooperative(parameters))?)?;
    list.append(command, events(signal, wait_count, waits)?)
}

/// As in Intel's driver, the sizes and arguments stay in the kernel afterwards.
pub fn with_arguments(
    list: Arc<List>,
    kernel: Arc<Kernel>,
    groups: ze_group_count_t,
    size: ze_group_size_t,
    values: Array<*mut c_void>,
    parameters: Chain,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    require_driver([1, 14, 36035], "launch-with-arguments");
    let mut state = kernel.lock();
    kernel.set_group_size(&mut state, [size.groupSizeX, size.groupSizeY, size.groupSizeZ])?;
    let expected = &kernel.signature.parameters;
    for (index, (parameter, &value)) in
        expected.iter().zip(values.read(expected.len())?).enumerate()
    {
        if value.is_null() && !matches!(parameter, Parameter::Pointer) {
            return Err(refusal!(
                ERROR_INVALID_NULL_POINTER,
                "argument {index} of {} is missing",
                kernel.label()
            ));
        }
        // SAFETY: the caller's array points to the value of each argument.
        let value = unsafe { Array::new(value.cast::<u8>()) };
        let argument = match parameter {
            Parameter::Local => Argument::Local(kernel::read_word(&value)?),
            _ => kernel::read_argument(parameter, usize::MAX, &value)?,
        };
        state.set_argument(index, argument);
    }
    let command = kernel.launch(&mut state, &list, counts(&groups, is_cooperative(parameters))?)?;
    drop(state);
    list.append(command, events(signal, wait_count, waits)?)
}
