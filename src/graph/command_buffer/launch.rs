//! Recorded launches, and what an update needs to know of them.

use std::sync::Arc;

use ur_l0_sys::ur::ur_command_t;

use super::operands::Operands;
use super::{CommandBuffer, Node, State};
use crate::abi::{Counted, Handle};
use crate::base::error::{Code, Result, require};
use crate::device::Device;
use crate::memory::RecordedBuffer;
use crate::program::{Argument, Kernel, Launch, Range, StoredValue};
use crate::{ext, ze};

/// A recorded launch that has a command handle, and so can be updated.
pub struct MutableLaunch {
    /// The driver's command id. `None` if the driver can change nothing of a launch.
    pub id: Option<u64>,
    /// The kernel that was recorded, and then its alternatives.
    pub choices: Vec<Choice>,
    /// The index in `choices` of the kernel that runs.
    pub chosen: usize,
    pub geometry: Geometry,
}

/// A kernel that the launch may run. If an update switches the launch back to an earlier kernel,
/// that kernel keeps the arguments that it last had in this launch.
pub struct Choice {
    pub kernel: Arc<Kernel>,
    /// The handle by which the driver's list knows the kernel.
    pub native: ze::KernelHandle,
    pub arguments: Vec<Option<BoundArgument>>,
}

/// A validated range, with its group size and group counts.
#[derive(Clone, Copy)]
pub struct Geometry {
    pub dimensions: usize,
    /// `range.local` is always `Some(group)`.
    pub range: Range,
    pub group: [u32; 3],
    pub counts: [u32; 3],
}

pub struct BoundArgument {
    pub value: StoredValue,
    /// For a buffer, keeps the memory at the address in `value` allocated.
    _buffer: Option<Arc<RecordedBuffer>>,
}

impl CommandBuffer {
    pub fn append_launch(
        &self,
        launch: Launch,
        dimensions: usize,
        alternatives: &[&Kernel],
        node: Node,
    ) -> Result {
        let is_repeated = alternatives.iter().any(|other| other.handle() == launch.kernel.handle());
        let why = "the kernel is among its own alternatives";
        require(!is_repeated, Code::ERROR_INVALID_VALUE, why)?;
        self.context.heap.expect_kernels_on(self.device)?;
        let mut has_narrow_kernel = false;
        for kernel in alternatives.iter().chain([&launch.kernel]) {
            let is_ours = kernel.context.native.raw() == self.context.native.raw();
            require(is_ours, Code::ERROR_INVALID_KERNEL, "the kernel is of another context")?;
            has_narrow_kernel |= kernel.widen_if_needed(&self.context, self.device)?;
        }
        let parameters = launch.kernel.variant_for(self.device)?.info.parameters as usize;
        let indices = || launch.arguments.iter().map(|argument| argument.index() as usize);
        // A program that has the native handle may have set the missing arguments itself, but a
        // switch to an alternative kernel would lose them.
        let is_enough = launch.arguments.len() == parameters
            || launch.kernel.is_exposed() && alternatives.is_empty();
        require(
            is_enough && indices().chain([parameters]).is_sorted_by(|a, b| a < b),
            Code::ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
            "a recorded launch gives each of the kernel's arguments, in order",
        )?;

        let state = &mut *self.state.lock();
        self.check_node(state, &node)?;
        state.has_narrow_kernel |= has_narrow_kernel;
        if node.command.is_none() && !Argument::any_is_object(launch.arguments) {
            return self.add(state, ur_command_t::KERNEL_LAUNCH, node, |recorder| {
                recorder.launch(&launch).map(|()| None)
            });
        }
        let _guard = (self.context.pin_buffers(), self.context.pin_images());
        if node.command.is_some() {
            return self.append_mutable(state, launch, dimensions, alternatives, node);
        }
        let add = |argument| state.operands.add_argument(self, argument).transpose();
        let recorded = launch.arguments.iter().filter_map(add).collect::<Result<Vec<_>>>()?;
        self.add(state, ur_command_t::KERNEL_LAUNCH, node, |recorder| {
            recorded.iter().for_each(|buffer| recorder.keep_alive.shared(buffer));
            recorder.launch(&launch).map(|()| None)
        })
    }

    #[inline(never)]
    fn append_mutable(
        &self,
        state: &mut State,
        launch: Launch,
        dimensions: usize,
        alternatives: &[&Kernel],
        node: Node,
    ) -> Result {
        let (mut choices, mut natives) = (Vec::new(), Vec::new());
        for kernel in [&launch.kernel].into_iter().chain(alternatives) {
            let variant = kernel.variant_to_launch(self.device)?;
            let arguments = (0..variant.info.parameters).map(|_| None).collect();
            let native = variant.native();
            choices.push(Choice { kernel: kernel.share(), native, arguments });
            natives.push(native);
        }
        for argument in launch.arguments {
            let bound = BoundArgument::new(self, &mut state.operands, argument)?;
            choices[0].arguments[argument.index() as usize] = Some(bound);
        }
        // Validate before taking a command id, which the driver ties to whichever command comes
        // next.
        let geometry = choices[0].validate_launch(self.device, dimensions, launch.range)?;
        let mutations = self.device.mutations()?;
        let functions = self.device.driver.can.mutable_lists.as_ref().filter(|_| mutations != 0);
        self.add(state, ur_command_t::KERNEL_LAUNCH, node, |recorder| {
            let next_id = |functions: &ext::MutableListFns| {
                functions.next_id(recorder.list, mutations, &natives)
            };
            let id = functions.map(next_id).transpose()?;
            let launch = Launch { range: geometry.range, ..launch };
            match id {
                Some(_) => recorder.mutable_launch(&launch, alternatives),
                None => recorder.launch(&launch),
            }?;
            Ok(Some(MutableLaunch { id, choices, chosen: 0, geometry }))
        })
    }
}

impl BoundArgument {
    #[inline]
    pub fn new(owner: &CommandBuffer, to: &mut Operands, argument: &Argument) -> Result<Self> {
        let _buffer = to.add_argument(owner, argument)?;
        Ok(Self { value: argument.store(owner.device)?, _buffer })
    }
}

impl Choice {
    pub fn values(&self) -> impl Iterator<Item = &StoredValue> {
        self.arguments.iter().flatten().map(|bound| &bound.value)
    }

    /// Validates a launch of the kernel with its stored arguments.
    pub fn validate_launch(
        &self,
        device: &Device,
        dimensions: usize,
        mut range: Range,
    ) -> Result<Geometry> {
        if range.is_empty() && range.local.is_none() {
            // `zeKernelSuggestGroupSize` has no answer for an empty range.
            range.local = self.kernel.variant_for(device)?.info.required_group.or(Some([1; 3]));
        }
        let given = self.arguments.iter().enumerate();
        let given = given.filter_map(|(index, bound)| Some((index, &bound.as_ref()?.value)));
        let (group, counts) = self.kernel.validate_launch(device, &range, given)?;
        Ok(Geometry { dimensions, range: Range { local: Some(group), ..range }, group, counts })
    }
}
