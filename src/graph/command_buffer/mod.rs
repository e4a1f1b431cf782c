//! Command buffers: commands recorded once in regular lists, and run many times.
//!
//! `lists` explains how commands are recorded and ordered, `update` how launches are changed
//! afterwards, and `operands` how buffers and images stay at their recorded addresses.

mod events;
mod launch;
mod lists;
#[allow(unsafe_code, reason = "reads lists from C")]
mod node;
mod operands;
#[allow(unsafe_code, reason = "reads descriptors from C")]
mod request;
mod update;

use std::sync::{Arc, Weak};

use lists::CommandLists;
pub use node::{Node, WaitList};
pub use request::UpdateList;
use ur_l0_sys::ur::*;

use crate::abi::{Address, Counted, Handle, Header, handle};
use crate::base::error::{Code, Result, require};
use crate::base::lock_order::{COMMAND_BUFFER, Mutex};
use crate::command::Recorder;
use crate::context::Context;
use crate::device::Device;
use crate::event::EventRef;
use crate::memory::Buffer;
use crate::queue::{Dependencies, Queue, segments};
use crate::usm::Kind;
use crate::ze;

#[repr(C)]
pub struct CommandBuffer {
    header: Header<Weak<Self>>,
    pub options: Options,
    state: Mutex<State, COMMAND_BUFFER>,
    device: &'static Device,
    context: Arc<Context>,
}
handle!(counted CommandBuffer => ur_exp_command_buffer_handle_t_);

#[derive(Clone, Copy)]
pub struct Options {
    pub is_updatable: bool,
    pub is_in_order: bool,
    pub is_profiled: bool,
}

/// The handle by which an update names a command. The command buffer owns it.
#[repr(C)]
pub struct Command {
    header: Header<Weak<Self>>,
    buffer: Weak<CommandBuffer>,
    index: usize,
}
handle!(counted Command => ur_exp_command_buffer_command_handle_t_);

struct State {
    status: Status,
    /// The end of the latest submission.
    running: Option<EventRef>,
    lists: CommandLists,
    /// The commands that have handles.
    entries: Vec<Entry>,
    operands: operands::Operands,
    /// Whether a recorded kernel may have 32-bit offsets.
    has_narrow_kernel: bool,
    /// The journal of `update`. It is empty between updates, and kept for its capacity.
    journal: Vec<update::Change>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Open,
    Finalized,
    /// The driver failed in an update, and again in rolling it back.
    Damaged,
}

/// A command that has a handle.
struct Entry {
    _handle: Arc<Command>,
    segment: usize,
    /// Whether the command was appended with a wait list, and with an event.
    has_waits: bool,
    has_signal: bool,
    /// For a profiled command, the segment before `segment` has its wait list and its start event.
    is_profiled: bool,
    launch: Option<launch::MutableLaunch>,
}

impl CommandBuffer {
    pub fn new(context: &Context, device: &'static Device, options: Options) -> Result<Arc<Self>> {
        context.member_for(device)?;
        let mut is_mutable = false;
        if options.is_updatable {
            let why = "the device can't update command buffers";
            require(device.update_capabilities()? != 0, Code::ERROR_UNSUPPORTED_FEATURE, why)?;
            is_mutable = device.mutations()? != 0;
        }
        let state = Mutex::new(State {
            status: Status::Open,
            running: None,
            lists: CommandLists::new(context, device, options.is_in_order, is_mutable)?,
            entries: Vec::new(),
            operands: Default::default(),
            has_narrow_kernel: false,
            journal: Vec::new(),
        });
        Ok(Arc::new_cyclic(|this| Self {
            header: Header::new(this),
            options,
            state,
            device,
            context: context.share(),
        }))
    }

    /// Appends a command other than a launch. `buffers` are migrated to the device before `record`
    /// runs.
    pub fn append(
        &self,
        command: ur_command_t,
        buffers: &[&Buffer],
        node: Node,
        record: impl FnOnce(&mut Recorder) -> Result,
    ) -> Result {
        let state = &mut *self.state.lock();
        self.check_node(state, &node)?;
        let _guard = self.context.pin_buffers();
        let add = |buffer: &&Buffer| state.operands.add_buffer(self, buffer);
        let recorded = buffers.iter().map(add).collect::<Result<Vec<_>>>()?;
        self.add(state, command, node, |recorder| {
            recorded.iter().for_each(|buffer| recorder.keep_alive.shared(buffer));
            record(recorder).map(|()| None)
        })
    }

    /// A recorded command runs on one device, so it can't pass its bytes through the host.
    pub fn require_reachable(&self, address: Address) -> Result {
        let why = "the memory is on a card without peer access; run the command outside the graph";
        let is_reached = self.context.device_reaching(address, self.device)? == self.device;
        require(is_reached, Code::ERROR_UNSUPPORTED_FEATURE, why)
    }

    /// Lets the program append to the native list, as one command.
    pub fn append_native(&self, node: Node, add_work: impl FnOnce()) -> Result {
        self.append(ur_command_t::ENQUEUE_NATIVE_EXP, &[], node, |_| Ok(())).map(|()| add_work())
    }

    fn check_node(&self, state: &State, node: &Node) -> Result {
        const INVALID: Code = Code::ERROR_INVALID_OPERATION;
        require(state.status == Status::Open, INVALID, "the command buffer is finalized")?;
        let why = "only an updatable command buffer has command handles";
        require(node.command.is_none() || self.options.is_updatable, INVALID, why)?;
        if !node.deps.waits.is_empty() || node.deps.event.is_some() {
            self.require_command_events()?;
        }
        state.lists.check(node.after)
    }

    fn require_command_events(&self) -> Result {
        let why = "a command's events need a driver with counter-based events";
        require(self.device.has_command_events(), Code::ERROR_UNSUPPORTED_FEATURE, why)
    }

    fn add(
        &self,
        state: &mut State,
        command: ur_command_t,
        node: Node,
        record: impl FnOnce(&mut Recorder) -> Result<Option<launch::MutableLaunch>>,
    ) -> Result {
        let Dependencies { waits, event, .. } = node.deps;
        let signal = event.is_some().then(|| self.new_signal(command)).transpose()?;
        let is_profiled = event.is_some() && self.options.is_profiled;
        let start = is_profiled.then(|| self.new_signal(command)).transpose()?;
        let (sync_point, launch) =
            state.lists.add(node.after, waits, start, signal.as_deref(), record)?;
        if let Some(out) = node.command {
            let (buffer, index) = (self.this().clone(), state.entries.len());
            let handle =
                Arc::new_cyclic(|this| Command { header: Header::new(this), buffer, index });
            out.put(handle.handle());
            state.entries.push(Entry {
                _handle: handle,
                segment: state.lists.segments.len() - 1,
                has_waits: !waits.is_empty(),
                has_signal: signal.is_some(),
                is_profiled,
                launch,
            });
        }
        node.sync_point.inspect(|out| out.put(sync_point));
        if let Some((out, signal)) = event.zip(signal) {
            out.put(signal);
        }
        Ok(())
    }

    /// An event for a command to signal. As UR asks, it is complete until the first submission.
    fn new_signal(&self, command: ur_command_t) -> Result<EventRef> {
        let signal = self.context.reusable_event(self.device, self.options.is_profiled)?;
        signal.assign(Default::default(), command, Default::default());
        Ok(signal)
    }

    /// Lets go of the program's reference. Dropping the last one waits for the latest run, so that is
    /// deferred. But a program that owns the native context may destroy it next, and so has to wait.
    pub fn release(self: Arc<Self>) {
        if Arc::strong_count(&self) > 1 || self.context.is_borrowed {
            return;
        }
        let mut state = self.state.lock();
        let Some(end) = state.running.take() else { return };
        let size = (Kind::Device(self.device).memory(), state.operands.bytes());
        drop(state);
        self.context.heap.deferred.clone().drop_after(self, &end, size);
    }

    pub fn finalize(&self) -> Result {
        let state = &mut *self.state.lock();
        let why = "the command buffer is finalized already";
        require(state.status == Status::Open, Code::ERROR_INVALID_OPERATION, why)?;
        state.lists.close()?;
        state.status = Status::Finalized;
        Ok(())
    }

    /// The list that the next command goes to, or the last list once the buffer is finalized.
    pub fn native(&self) -> Result<ze::ListHandle> {
        let state = &mut *self.state.lock();
        state.lists.expose(state.status == Status::Open)
    }

    pub fn enqueue(&self, queue: &Queue, deps: Dependencies) -> Result {
        let is_ours = std::ptr::eq(queue.context(), &*self.context)
            && queue.device().native == self.device.native;
        let why = "the queue is not of the command buffer's context and device";
        require(is_ours, Code::ERROR_INVALID_QUEUE, why)?;
        let state = &mut *self.state.lock();
        state.require_finalized()?;
        if state.has_narrow_kernel {
            crate::program::require_no_large_allocation(&self.context)?;
        }
        state.wait()?;
        let _guard = state.operands.restore(self)?;
        let end = segments::run(queue, &state.lists.segments, &state.lists.kernels, deps.waits)?;
        state.operands.note_run(self, &end);
        state.lists.link_start_times();
        deps.event.inspect(|out| out.put(end.share()));
        state.running = Some(end);
        Ok(())
    }
}

impl State {
    fn require_finalized(&self) -> Result {
        let why = "a failed update left the command buffer in an unknown state; record it again";
        require(self.status != Status::Damaged, Code::ERROR_INVALID_COMMAND_BUFFER_EXP, why)?;
        let why = "the command buffer is not finalized";
        require(self.status == Status::Finalized, Code::ERROR_INVALID_OPERATION, why)
    }

    /// A regular list can't be submitted, changed or destroyed while it runs.
    fn wait(&mut self) -> Result {
        self.running.as_ref().map_or(Ok(()), |end| end.wait())?;
        self.running = None;
        Ok(())
    }
}

impl Drop for CommandBuffer {
    fn drop(&mut self) {
        // Only a lost device fails here, and its next use will say so.
        let _ = self.state.get_mut().wait();
    }
}
