//! Recorded launches, and what an update needs to know of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use ur_l0_sys::ur::ur_command_t;

use super::{CommandBuffer, Node};
use crate::abi::{Counted, Handle};
use crate::error::{Code, Result, require};
use crate::memory::Anchor;
use crate::program::{Argument, Kernel, Launch, Range, Stored};
use crate::ze::{self, Mutation};

/// A launch that has a handle.
pub struct Mutable {
    /// `None` if the driver can change nothing of a launch.
    pub id: Option<u64>,
    /// The first kernel and its alternatives.
    pub kernels: Vec<Arc<Kernel>>,
    pub current: Snapshot,
}

/// All that an update can change.
#[derive(Clone)]
pub struct Snapshot {
    pub kernel: Arc<Kernel>,
    pub dimensions: usize,
    /// Its local size is `group`, once checked.
    pub range: Range,
    pub group: [u32; 3],
    pub counts: [u32; 3],
    /// By index. An argument that was given again is a new object, even with the same bytes: its
    /// address may be that of a new allocation.
    pub arguments: Vec<Arc<Bound>>,
    /// By their handles, the kernels that the launch had before, with their last arguments.
    pub former: BTreeMap<usize, Vec<Arc<Bound>>>,
}

pub struct Bound {
    pub value: Stored,
    pub anchor: Option<Arc<Anchor>>,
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
        require(
            !is_repeated,
            Code::ERROR_INVALID_VALUE,
            "the kernel is among its own alternatives",
        )?;
        let kernels: Vec<_> = [&[launch.kernel], alternatives].concat();
        for kernel in &kernels {
            let is_ours = kernel.context.native.raw() == self.context.native.raw();
            require(is_ours, Code::ERROR_INVALID_KERNEL, "the kernel is of another context")?;
        }
        let parameters = launch.kernel.variant_for(self.device)?.facts.parameters;
        require(
            launch.arguments.iter().map(Argument::index).eq(0..parameters),
            Code::ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
            "a recorded launch gives each of the kernel's arguments, in order",
        )?;

        let state = &mut *self.state.lock();
        self.check_node(state, &node)?;
        let _pinned = (self.context.pin_buffers(), self.context.pin_images());
        let bind = |argument| self.bind(&mut state.operands, argument);
        let arguments = launch.arguments.iter().map(bind).collect::<Result<Vec<_>>>()?;
        if node.command.is_none() {
            return self.add(state, ur_command_t::KERNEL_LAUNCH, node, |recorder| {
                let anchors = arguments.iter().filter_map(|bound| bound.anchor.as_ref());
                anchors.for_each(|anchor| recorder.held.shared(anchor));
                recorder.launch(&launch).map(|()| None)
            });
        }

        // Checked first, since the driver ties an id to whichever command comes next.
        let current =
            Snapshot::new(self, launch.kernel.share(), dimensions, launch.range, arguments)?;
        let natives = kernels.iter().map(|kernel| kernel.native_for(self.device));
        let natives = natives.collect::<Result<Vec<_>>>()?;
        let mutations = self.device.mutations()?;
        let functions = self.device.driver.can.mutable_lists.as_ref().filter(|_| mutations != 0);
        self.add(state, ur_command_t::KERNEL_LAUNCH, node, |recorder| {
            let next_id = |functions: &ze::MutableListFns| {
                functions.next_id(recorder.list, mutations, &natives)
            };
            let id = functions.map(next_id).transpose()?;
            recorder.launch(&Launch { range: current.range, ..launch })?;
            let kernels = kernels.iter().map(|kernel| kernel.share()).collect();
            Ok(Some(Mutable { id, kernels, current }))
        })
    }

    pub(super) fn bind(
        &self,
        operands: &mut super::operands::Operands,
        argument: &Argument,
    ) -> Result<Arc<Bound>> {
        let anchor = operands.admit(self, argument)?;
        Ok(Arc::new(Bound { value: argument.store(self.device)?, anchor }))
    }
}

impl Snapshot {
    /// Has the driver judge the launch.
    pub fn new(
        owner: &CommandBuffer,
        kernel: Arc<Kernel>,
        dimensions: usize,
        range: Range,
        arguments: Vec<Arc<Bound>>,
    ) -> Result<Self> {
        let why = "a launch that can be updated needs a global size above zero";
        require(!range.is_empty(), Code::ERROR_INVALID_WORK_DIMENSION, why)?;
        let values = arguments.iter().map(|bound| &bound.value);
        let (group, counts) = kernel.rehearse(owner.device, &range, values)?;
        let range = Range { local: Some(group), ..range };
        Ok(Self { kernel, dimensions, range, group, counts, arguments, former: BTreeMap::new() })
    }

    pub fn has_kernel_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.kernel, &other.kernel)
    }

    /// What turns `old` into this. The driver forgets everything when the kernel changes.
    pub fn mutations_from<'a>(&'a self, old: &Self) -> Vec<Mutation<'a>> {
        let is_new = !self.has_kernel_of(old);
        let mut mutations = Vec::new();
        if is_new || self.group != old.group {
            mutations.push(Mutation::GroupSize(self.group));
        }
        if is_new || self.counts != old.counts {
            mutations.push(Mutation::GroupCount(self.counts));
        }
        if is_new || self.range.offset != old.range.offset {
            mutations.push(Mutation::Offset(self.range.offset));
        }
        for (index, bound) in (0..).zip(&self.arguments) {
            if is_new || !Arc::ptr_eq(bound, &old.arguments[index as usize]) {
                let (size, value) = bound.value.parts();
                mutations.push(Mutation::Argument { index, size, value });
            }
        }
        mutations
    }
}
