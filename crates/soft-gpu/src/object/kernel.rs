//! A kernel: compiled code, and the state that its setters leave for the next launch.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard};
use ur_l0_sys::ze::*;

use super::image::{Image, Sampler};
use super::list::List;
use super::lock_alone;
use super::memory::{self, Allocation, Kind};
use super::module::Module;
use crate::compiler::{Argument, Code, GroupCounts, Launch, Parameter, Shape, Signature};
use crate::config::settings;
use crate::engine::{Command, L3, Work};
use crate::error::{Result, error};
use crate::handle::{Identity, Object, object};
use crate::os::{self, ThreadId};
use crate::report::{breach, refusal};

pub struct Kernel {
    identity: Identity,
    module: Arc<Module>,
    pub signature: Signature,
    pub code: Arc<Code>,
    state: Mutex<State>,
}
object!(Kernel, _ze_kernel_handle_t, "kernel");

#[derive(Clone)]
pub struct State {
    arguments: Vec<Option<Argument>>,
    group_size: [u32; 3],
    offset: [u32; 3],
    pub indirect_access: ze_kernel_indirect_access_flags_t,
    /// The thread that wrote each setting since the last launch.
    writers: BTreeMap<Setting, ThreadId>,
    /// Settings that a thread wrote, and another replaced before any launch.
    overwritten: Vec<(Setting, ThreadId)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Setting {
    Argument(usize),
    GroupSize,
    Offset,
}

impl State {
    pub fn set_argument(&mut self, index: usize, argument: Argument) {
        self.arguments[index] = Some(argument);
        self.note_write(Setting::Argument(index));
    }

    pub fn set_offset(&mut self, offset: [u32; 3]) {
        self.offset = offset;
        self.note_write(Setting::Offset);
    }

    fn note_write(&mut self, setting: Setting) {
        let thread = os::thread_id();
        self.overwritten.retain(|&lost| lost != (setting, thread));
        let earlier = self.writers.insert(setting, thread).filter(|&earlier| earlier != thread);
        self.overwritten.extend(earlier.map(|earlier| (setting, earlier)));
    }

    /// Starts afresh for the next launch, and tells whether this thread's settings were replaced.
    fn take_lost_writes(&mut self) -> bool {
        let (thread, before) = (os::thread_id(), self.overwritten.len());
        self.writers.clear();
        self.overwritten.retain(|&(_, writer)| writer != thread);
        self.overwritten.len() < before
    }
}

impl Kernel {
    pub fn new(module: Arc<Module>, name: &CStr) -> Result<Self> {
        let (signature, code) = module.code(name)?;
        let signature = signature.clone();
        let state = Mutex::new(State {
            arguments: vec![None; signature.parameters.len()],
            group_size: signature.required_group_size.unwrap_or([1; 3]),
            offset: [0; 3],
            indirect_access: 0,
            writers: BTreeMap::new(),
            overwritten: Vec::new(),
        });
        module.live_kernels.fetch_add(1, Relaxed);
        Ok(Self { identity: Identity::new(), module, signature, code, state })
    }

    pub fn destroy(&self) -> Result {
        super::destroy(self)?;
        self.module.live_kernels.fetch_sub(1, Relaxed);
        Ok(())
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock_alone(self, &self.state)
    }

    pub fn set_group_size(&self, state: &mut State, size: [u32; 3]) -> Result {
        let limit = settings().gpu.max_group_size;
        if size.contains(&0) {
            return Err(error!(ERROR_INVALID_ARGUMENT, "a group of {size:?} is empty"));
        }
        if size
            .iter()
            .try_fold(1_u32, |total, &length| total.checked_mul(length))
            .is_none_or(|total| total > limit)
        {
            return Err(error!(
                ERROR_INVALID_GROUP_SIZE_DIMENSION,
                "a group of {size:?} has over {limit} items"
            ));
        }
        if let Some(required) =
            self.signature.required_group_size.filter(|&required| required != size)
        {
            return Err(error!(
                ERROR_INVALID_GROUP_SIZE_DIMENSION,
                "the kernel requires groups of {required:?}"
            ));
        }
        state.group_size = size;
        state.note_write(Setting::GroupSize);
        Ok(())
    }

    /// The command that launches the kernel on `list` as `state` stands.
    pub fn launch(
        self: &Arc<Self>,
        state: &mut State,
        list: &List,
        group_counts: GroupCounts,
    ) -> Result<Command> {
        if state.take_lost_writes() {
            breach!(
                "another thread changed {} between this thread's setters and its launch",
                self.label()
            );
        }
        list.note_launch(self, state, group_counts);
        self.command(state, list, group_counts)
    }

    /// The kernel's state, as a mutable launch that changes to it finds it.
    pub fn blank_state(&self) -> State {
        let mut state = self.state.lock().clone();
        state.arguments.fill(None);
        State { offset: [0; 3], ..state }
    }

    pub fn command(
        self: &Arc<Self>,
        state: &State,
        list: &List,
        group_counts: GroupCounts,
    ) -> Result<Command> {
        if !list.target.group.computes() {
            return Err(refusal!(
                ERROR_INVALID_COMMAND_LIST_TYPE,
                "a copy engine can't run a kernel"
            ));
        }
        if self.module.device.card != list.target.device.card {
            return Err(refusal!(
                ERROR_INVALID_ARGUMENT,
                "{} was built for another card",
                self.label()
            ));
        }
        let argument = |(index, argument): (usize, &Option<Argument>)| {
            argument.clone().ok_or_else(|| {
                refusal!(ERROR_INVALID_ARGUMENT, "argument {index} of {} is not set", self.label())
            })
        };
        let arguments =
            state.arguments.iter().enumerate().map(argument).collect::<Result<Vec<_>>>()?;
        self.check_local_memory(state)?;
        let (group_size, offset) = (state.group_size, state.offset);
        let (name, shape) = (&self.signature.name, Shape { group_size, offset, is_split: false });
        let splits = self.code.needs_splitting(group_counts);
        let code = match splits.then(|| self.module.split_code(name, shape)).flatten() {
            Some(code) => code,
            None if self.code.needs_flattening(group_size) => {
                self.module.flattened_code(name, shape)?
            }
            None => self.code.clone(),
        };

        let launch = Launch { code, arguments, group_counts, group_size, offset };
        launch.check()?;

        let mut command = Command::default();
        self.bind_memory(&mut command, list, &launch.arguments, state.indirect_access)?;
        command.needs(self.clone());
        command.needs(self.module.clone());
        command.work = Work::Launch(launch);
        Ok(command)
    }

    /// The kernel's own, and that of the arguments which are set, rounded as Intel's driver does.
    fn local_memory(&self, state: &State) -> usize {
        let of_arguments = state.arguments.iter().map(|argument| match argument {
            Some(Argument::Local(size)) => u32::try_from(*size).unwrap_or(u32::MAX) as usize,
            _ => 0,
        });
        self.code.local_memory as usize + of_arguments.sum::<usize>().next_multiple_of(1024)
    }

    /// For the queries, which any thread may make.
    pub fn local_memory_now(&self) -> usize {
        self.local_memory(&self.state.lock())
    }

    pub fn check_local_memory(&self, state: &State) -> Result {
        let needed = self.local_memory(state);
        let limit = settings().gpu.local_memory;
        if needed > limit as usize {
            return Err(error!(
                ERROR_OUT_OF_DEVICE_MEMORY,
                "the kernel needs {needed} bytes of local memory, of {limit}"
            ));
        }
        Ok(())
    }

    /// Ties to `command` what the arguments name or point to, directly or from a structure.
    fn bind_memory(
        &self,
        command: &mut Command,
        list: &List,
        arguments: &[Argument],
        indirect_access: u32,
    ) -> Result {
        let (mut named, mut embedded) = (Vec::new(), Vec::new());
        for (argument, parameter) in arguments.iter().zip(&self.signature.parameters) {
            match (argument, parameter) {
                (Argument::Pointer(address), _) => {
                    list.touch(command, *address, 0)?;
                    named.extend(memory::find(*address).inspect(|it| self.check_addressable(it)));
                }
                (Argument::Value(bytes), Parameter::Value { pointers, .. }) => {
                    let words =
                        pointers.iter().filter_map(|&offset| bytes.get(offset..)?.first_chunk());
                    embedded
                        .extend(words.filter_map(|&word| memory::find(usize::from_ne_bytes(word))));
                }
                (Argument::Image { handle, .. }, _) => {
                    Image::from_handle(*handle as _)?.bind_to_launch(command, list)?;
                }
                (Argument::Sampler { handle, .. }, _) => {
                    command.needs(Sampler::from_handle(*handle as _)?);
                }
                _ => {}
            }
        }
        self.check_atomics(list, named.iter().chain(&embedded));
        let gpu = &settings().gpu;
        let is_given_host_memory = named.iter().chain(&embedded).any(|it| it.is_in_host_memory());
        if gpu.needs_l3_flush && gpu.walker_post_sync && is_given_host_memory {
            command.l3 = L3::Dirtied;
        }
        for allocation in embedded {
            if !command.uses.contains(&allocation.id) {
                self.check_addressable(&allocation);
                self.check_indirect_use(list, &allocation, indirect_access)?;
                allocation.note_use(list.target.engine());
                command.needs(allocation);
            }
        }
        command.is_indirect = indirect_access != 0;
        Ok(())
    }

    /// Which memory an atomic will hit isn't known, so this speaks up only if all of it is a peer's.
    fn check_atomics<'a>(&self, list: &List, given: impl Iterator<Item = &'a Arc<Allocation>>) {
        let is_across_pcie = |allocation: &Arc<Allocation>| matches!(&allocation.kind, Kind::Device(owner) if list.target.device.is_across_pcie_from(owner));
        let mut given = given.peekable();
        if self.signature.has_atomics && given.peek().is_some() && given.all(is_across_pcie) {
            breach!("{} uses atomics on a peer's memory, which PCIe doesn't carry", self.label());
        }
    }

    fn check_addressable(&self, allocation: &Allocation) {
        let is_large =
            settings().gpu.allocation_limit.is_some() && allocation.size > u32::MAX as usize;
        if is_large && !self.module.addresses_large_buffers() {
            breach!(
                "{} is given {allocation}, but was built without \
                 -ze-opt-greater-than-4GB-buffer-required",
                self.label()
            );
        }
    }

    /// Memory that no argument names must be made resident, by hand or by the kernel's flags.
    fn check_indirect_use(
        &self,
        list: &List,
        allocation: &Allocation,
        indirect_access: u32,
    ) -> Result {
        let device = &list.target.device;
        allocation.open_to(device)?;
        if allocation.is_resident(device) {
            return Ok(());
        }
        let flag = match &allocation.kind {
            Kind::Device(owner) if owner.card != device.card => {
                breach!(
                    "{} uses a peer's {allocation}, which was not made resident on card {}",
                    self.label(),
                    device.card
                );
                return Ok(());
            }
            Kind::Device(_) => ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE,
            Kind::Host => ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST,
            Kind::Shared(_) => ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED,
        };
        if indirect_access & flag == 0 {
            breach!(
                "{} reaches {allocation} through a structure, without indirect access to it",
                self.label()
            );
        }
        Ok(())
    }
}
