//! Records, runs and updates command buffers.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use crate::common::last_error;
use crate::common::rig::*;

pub type Command = ur_exp_command_buffer_command_handle_t;

pub const ALL_UPDATES: u32 = 0b11_1111;
pub const EVENT_UPDATES: u32 = UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_EVENTS;

#[derive(Clone, Copy, Default)]
pub struct Kind {
    pub is_updatable: bool,
    pub is_in_order: bool,
    pub is_profiled: bool,
}

pub const PLAIN: Kind = Kind { is_updatable: false, is_in_order: false, is_profiled: false };
pub const ORDERED: Kind = Kind { is_in_order: true, ..PLAIN };
pub const UPDATABLE: Kind = Kind { is_updatable: true, ..PLAIN };

pub fn description(kind: Kind) -> ur_exp_command_buffer_desc_t {
    ur_exp_command_buffer_desc_t {
        stype: ur_structure_type_t::EXP_COMMAND_BUFFER_DESC,
        isUpdatable: kind.is_updatable.into(),
        isInOrder: kind.is_in_order.into(),
        enableProfiling: kind.is_profiled.into(),
        ..Default::default()
    }
}

pub fn capabilities(device: ur_device_handle_t) -> u32 {
    info!(urDeviceGetInfo(device, ur_device_info_t::COMMAND_BUFFER_UPDATE_CAPABILITIES_EXP)).value()
}

#[derive(Clone, Copy)]
pub struct Commands(pub ur_exp_command_buffer_handle_t, pub Kind);

/// How a launch is tied to others, and what is asked of it.
#[derive(Clone, Copy, Default)]
pub struct Ties<'a> {
    pub after: &'a [u32],
    pub waits: &'a [ur_event_handle_t],
    pub alternatives: &'a [ur_kernel_handle_t],
    pub signals: bool,
}

pub fn after(after: &[u32]) -> Ties<'_> {
    Ties { after, ..Ties::default() }
}

/// The caller releases `event`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Appended {
    pub sync_point: u32,
    pub event: ur_event_handle_t,
    pub command: Command,
}

fn first<T>(items: &[T]) -> *const T {
    if items.is_empty() { null() } else { items.as_ptr() }
}

impl Rig<'_> {
    pub fn commands(&self, kind: Kind) -> Commands {
        let commands = Commands::new(self, kind);
        self.defer(move || ok!(urCommandBufferReleaseExp(commands.0)));
        commands
    }
}

impl Commands {
    /// For the caller to release.
    pub fn new(rig: &Rig, kind: Kind) -> Self {
        Self(get!(urCommandBufferCreateExp(rig.context, rig.gpu.device, &description(kind))), kind)
    }

    pub fn try_launch(
        self,
        kernel: ur_kernel_handle_t,
        global: usize,
        arguments: &[Argument],
        Ties { after, waits, alternatives, signals }: Ties,
    ) -> Result<Appended, ur_result_t> {
        let (arguments, mut out) = (c_arguments(arguments), Appended::default());
        let code = ur!(urCommandBufferAppendKernelLaunchWithArgsExp(
            self.0,
            kernel,
            1,
            null(),
            &global,
            null(),
            arguments.len() as u32,
            first(&arguments),
            alternatives.len() as u32,
            first(alternatives).cast_mut(),
            after.len() as u32,
            first(after),
            waits.len() as u32,
            first(waits),
            &mut out.sync_point,
            if signals { &mut out.event } else { null_mut() },
            if self.1.is_updatable { &mut out.command } else { null_mut() },
        ));
        if code == ur_result_t::SUCCESS { Ok(out) } else { Err(code) }
    }

    #[track_caller]
    pub fn launch(
        self,
        kernel: ur_kernel_handle_t,
        global: usize,
        arguments: &[Argument],
        ties: Ties,
    ) -> Appended {
        let outcome = self.try_launch(kernel, global, arguments, ties);
        outcome.unwrap_or_else(|code| panic!("{code:?}: {}", last_error()))
    }

    pub fn fill(self, to: *mut c_void, pattern: &[i32], size: usize) -> u32 {
        let (start, length, mut sync_point) = (pattern.as_ptr().cast(), size_of_val(pattern), 0);
        ok!(urCommandBufferAppendUSMFillExp(
            self.0,
            to,
            start,
            length,
            size,
            0,
            null(),
            0,
            null(),
            &mut sync_point,
            null_mut(),
            null_mut()
        ));
        sync_point
    }

    #[track_caller]
    pub fn finalize(self) -> Self {
        ok!(urCommandBufferFinalizeExp(self.0));
        self
    }

    #[track_caller]
    pub fn submit(self, queue: Queue) {
        ok!(urEnqueueCommandBufferExp(queue.0, self.0, 0, null(), null_mut()));
    }

    #[track_caller]
    pub fn run(self, queue: Queue) {
        self.submit(queue);
        queue.finish();
    }

    pub fn try_update(self, updates: &[Update]) -> ur_result_t {
        let lists: Vec<_> = updates.iter().map(Update::lists).collect();
        let size =
            |size: &Option<usize>| size.as_ref().map_or(null(), std::ptr::from_ref).cast_mut();
        let describe = |(update, (memory, pointers, values)): (&Update, &Lists)| {
            ur_exp_command_buffer_update_kernel_launch_desc_t {
                stype: ur_structure_type_t::EXP_COMMAND_BUFFER_UPDATE_KERNEL_LAUNCH_DESC,
                pNext: null(),
                hCommand: update.command,
                hNewKernel: update.kernel,
                numNewMemObjArgs: memory.len() as u32,
                numNewPointerArgs: pointers.len() as u32,
                numNewValueArgs: values.len() as u32,
                newWorkDim: 1,
                pNewMemObjArgList: first(memory),
                pNewPointerArgList: first(pointers),
                pNewValueArgList: first(values),
                pNewGlobalWorkOffset: size(&update.offset),
                pNewGlobalWorkSize: size(&update.global),
                pNewLocalWorkSize: size(&update.local),
            }
        };
        let all: Vec<_> = updates.iter().zip(&lists).map(describe).collect();
        ur!(urCommandBufferUpdateKernelLaunchExp(self.0, all.len() as u32, all.as_ptr()))
    }

    #[track_caller]
    pub fn update(self, updates: &[Update]) {
        assert_eq!(self.try_update(updates), ur_result_t::SUCCESS, "{}", last_error());
    }
}

#[derive(Clone, Copy, Default)]
pub struct Update<'a> {
    pub command: Command,
    pub kernel: ur_kernel_handle_t,
    pub arguments: &'a [(u32, Argument)],
    pub offset: Option<usize>,
    pub global: Option<usize>,
    pub local: Option<usize>,
}

type Lists = (
    Vec<ur_exp_command_buffer_update_memobj_arg_desc_t>,
    Vec<ur_exp_command_buffer_update_pointer_arg_desc_t>,
    Vec<ur_exp_command_buffer_update_value_arg_desc_t>,
);

impl<'a> Update<'a> {
    pub fn of(command: Command, arguments: &'a [(u32, Argument)]) -> Self {
        Self { command, arguments, ..Self::default() }
    }

    fn lists(&self) -> Lists {
        let (mut memory, mut pointers, mut values) = Lists::default();
        for (index, argument) in self.arguments {
            let value = |size, value| ur_exp_command_buffer_update_value_arg_desc_t {
                argIndex: *index,
                argSize: size,
                pNewValueArg: value,
                ..Default::default()
            };
            match argument {
                Argument::Int(int) => values.push(value(4, std::ptr::from_ref(int).cast())),
                Argument::Local(size) => values.push(value(*size, null())),
                Argument::Pointer(pointer) => {
                    pointers.push(ur_exp_command_buffer_update_pointer_arg_desc_t {
                        argIndex: *index,
                        pNewPointerArg: std::ptr::from_ref(pointer).cast(),
                        ..Default::default()
                    })
                }
                Argument::Buffer(handle) | Argument::Image(handle) => {
                    memory.push(ur_exp_command_buffer_update_memobj_arg_desc_t {
                        argIndex: *index,
                        hNewMemObjArg: *handle,
                        ..Default::default()
                    });
                }
                _ => panic!("an update can't give that kind of argument"),
            }
        }
        (memory, pointers, values)
    }
}
