//! What a device can change in a finalized command buffer.

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

use super::Device;
use super::info::translate_flags;
use crate::base::error::Result;
use crate::ze;

const ARGUMENTS: u32 = ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS;
const OFFSET: u32 = ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET;
/// A new global size may need a new group size, and a new group size changes the count.
const SIZES: u32 = ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT | ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE;
/// A command with a new kernel needs its arguments, sizes and offset set again.
const KERNEL: u32 = ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION | ARGUMENTS | SIZES | OFFSET;

/// What the driver must be able to change, for each of UR's capabilities.
const CAPABILITIES: [(u32, u32); 5] = [
    (ARGUMENTS, UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_KERNEL_ARGUMENTS),
    (SIZES, UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_GLOBAL_WORK_SIZE),
    (SIZES, UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_LOCAL_WORK_SIZE),
    (OFFSET, UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_GLOBAL_WORK_OFFSET),
    (KERNEL, UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_KERNEL_HANDLE),
];

impl Device {
    /// Whether a command in a command buffer can have an event. Each submission signals that event
    /// again, which only a counter-based event allows.
    pub fn has_command_events(&self) -> bool {
        self.driver.can.counter_events()
    }

    pub fn update_capabilities(
        &self,
    ) -> Result<ur_device_command_buffer_update_capability_flags_t> {
        let events = match self.has_command_events() {
            true => UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_EVENTS,
            false => 0,
        };
        Ok(translate_flags(self.mutations()?, &CAPABILITIES) | events)
    }

    /// What the driver can change of a recorded launch. Where the driver's claim isn't enough, the
    /// first call tries the functions of mutable command lists.
    pub fn mutations(&self) -> Result<ze_mutable_command_exp_flags_t> {
        let Some(functions) = &self.driver.can.mutable_lists else { return Ok(0) };
        if let Some(known) = self.mutations.get() {
            return Ok(*known);
        }
        let claimed: ze_mutable_command_list_exp_properties_t = self.native.extension()?;
        let mut flags = claimed.mutableCommandFlags & KERNEL;
        if flags != 0 && self.driver.can.mutable_lists_need_trial {
            let context = ze::Context::new(self.driver.native)?;
            if !functions.are_in_driver(&context, &self.engine_without_offload())? {
                flags = 0;
            }
        }
        Ok(*self.mutations.get_or_init(|| flags))
    }
}
