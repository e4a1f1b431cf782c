//! Runs a case on the adapter.
//!
//! A step hands its cells through channels to the next steps that use them. So a thread waits only
//! until those before it are enqueued, and threads with other cells run side by side.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::mpsc::{Receiver, Sender, channel};

use ur_l0_sys::ur::*;

use super::gates::Gates;
use super::oracle::{Oracle, Uses};
use super::*;
use crate::command_buffers::support::{Commands, PLAIN, Ties, description};
use crate::common::tree::ask;
use crate::progress::{MIB, watchdog};

const MIX: &str = "kernel void mix_in(global uint *to, global uint *from, uint salt) {
    *to = *to * 31 + *from + salt;
}";

pub struct Machine<'a> {
    gpu: &'a Gpu,
    driver: Driver,
    context: ur_context_handle_t,
    kernel: ur_kernel_handle_t,
    has_graphs: bool,
    /// Some device can't reach another's memory.
    is_split: bool,
}

// SAFETY: UR's handles may be used from any thread.
unsafe impl Sync for Machine<'_> {}

struct Cell {
    storage: Storage,
    /// An address, or a buffer.
    memory: *mut c_void,
    size: usize,
    /// The latest command that used it, and the index of that command's queue.
    last: (ur_event_handle_t, usize),
    /// The last gate that this command may be waiting for.
    gate: usize,
}

// SAFETY: as above.
unsafe impl Send for Cell {}

/// Where a step gets a cell from, and where it leaves it.
type Handover = (Receiver<Cell>, Sender<Cell>);

/// The host's copy of a cell, which a command may still be writing.
struct Reading {
    event: ur_event_handle_t,
    words: Vec<u32>,
}

// SAFETY: as above.
unsafe impl Send for Reading {}

/// A command that can take any [`Route`].
#[derive(Clone, Copy)]
enum Work<'a> {
    Launch(&'a [Argument]),
    Copy { to: &'a Cell, from: &'a Cell },
    Fill(&'a Cell, u32),
}

/// One thread's view of a case.
struct Worker<'a> {
    machine: &'a Machine<'a>,
    queues: &'a [Queue; QUEUES],
    flags: [u32; QUEUES],
    size: usize,
    gates: &'a Gates,
    oracle: Option<&'a Oracle>,
    /// How many of this thread's stalled waits are accounted for.
    stalls: u64,
}

impl<'a> Machine<'a> {
    pub fn new(rig: &'a Rig, driver: Driver) -> Self {
        let graphs = ur_device_info_t::GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP;
        let (devices, support) = (&rig.gpu.devices, ur_exp_peer_info_t::UR_PEER_ACCESS_SUPPORT);
        let reaches = |from, to| {
            from == to || info!(urUsmP2PPeerAccessGetInfoExp(from, to, support)).value::<i32>() == 1
        };
        Self {
            gpu: rig.gpu,
            driver,
            context: rig.context,
            kernel: rig.kernel_of(rig.built(MIX), c"mix_in"),
            has_graphs: ask(rig.gpu.device, graphs).is_true(),
            is_split: devices.iter().any(|from| devices.iter().any(|to| !reaches(*from, *to))),
        }
    }

    fn device_of(&self, queue: usize) -> ur_device_handle_t {
        self.gpu.devices[queue % self.gpu.devices.len()]
    }

    fn stalled_waits(&self) -> u64 {
        if self.driver == Driver::Software { soft_gpu::stalled_waits() } else { 0 }
    }

    fn new_queue(&self, index: usize, flags: u32) -> Queue {
        Queue(get!(urQueueCreate(self.context, self.device_of(index), &queue_properties(flags))))
    }

    pub fn run(&self, case: &Case) -> Outcome {
        let queues = std::array::from_fn(|index| self.new_queue(index, case.queues[index]));
        let (flags, size) = (case.queues, case.words * size_of::<u32>());
        let gates = Gates::new(self.context, case.steps.iter().filter(|it| it.is_gated).count());
        let oracle = case.news.map(|_| Oracle::default());
        let worker = || Worker {
            machine: self,
            queues: &queues,
            flags,
            size,
            gates: &gates,
            oracle: oracle.as_ref(),
            stalls: self.stalled_waits(),
        };
        watchdog::step("a case's start");
        let mut latest = case.cells.map(|storage| {
            let (sender, receiver) = channel();
            let (mut cell, mut waits) = worker().new_cell(storage, 0, size);
            cell.last.0 = cell.fill(queues[0], FIRST_VALUE, &waits);
            waits.drain(..).for_each(|event| ok!(urEventRelease(event)));
            sender.send(cell).unwrap();
            receiver
        });
        let mut plans: [Vec<(usize, Step, [Handover; 2])>; THREADS] = Default::default();
        for (number, step) in case.steps.iter().enumerate() {
            let handovers = [step.to, step.from].map(|cell| {
                let (sender, receiver) = channel();
                (std::mem::replace(&mut latest[cell], receiver), sender)
            });
            plans[step.thread].push((number, *step, handovers));
        }

        let (mut readings, mut faults) = (Vec::new(), Vec::new());
        std::thread::scope(|scope| {
            for thread in plans.map(|plan| scope.spawn(|| worker().follow(plan))) {
                let (own_readings, own_faults) = thread.join().unwrap();
                readings.extend(own_readings);
                faults.extend(own_faults);
            }
        });
        for last_gate in [0, usize::MAX] {
            gates.open_up_to(last_gate);
            let verdict = oracle.as_ref().zip(case.news).map(|(it, news)| it.check(&gates, news));
            faults.extend(verdict.and_then(Result::err));
        }

        watchdog::step("a case's end, with all gates open");
        let mut reads = Vec::from_iter(readings.into_iter().map(|(step, it)| (step, it.finish())));
        reads.sort();
        let cells = latest.map(|receiver| {
            let cell = receiver.recv().unwrap();
            let reading = cell.read(queues[0], true, &[cell.last.0]);
            worker().free(cell, 0, reading.event);
            reading.finish()
        });
        for queue in queues {
            queue.finish();
            ok!(urQueueRelease(queue.0));
        }
        gates.destroy();
        Outcome { reads, cells, faults }
    }
}

impl Worker<'_> {
    /// Gives the steps' readings, and their faults.
    fn follow(
        mut self,
        plan: Vec<(usize, Step, [Handover; 2])>,
    ) -> (Vec<(usize, Reading)>, Vec<String>) {
        let (mut reads, mut faults) = (Vec::new(), Vec::new());
        for (number, step, handovers) in plan {
            let mut cells = handovers.each_ref().map(|(receiver, _)| receiver.recv().unwrap());
            let storages = cells.each_ref().map(|cell| cell.storage);
            watchdog::step(format_args!("{step:?} on {storages:?}"));
            cells.iter().for_each(|cell| self.gates.pass_on(cell.gate, step.queue));
            let ties = cells.iter().zip(step.ties);
            let ties = ties.filter_map(|(cell, tie)| self.tie(step.queue, cell, tie));
            let mut waits = Vec::from_iter(ties);
            if step.is_gated {
                ok!(urEventRetain(*waits.push_mut(self.gates.take(step.queue))));
            }
            // The host moves a buffer to another card, and first waits for the buffer's users.
            let has_cards = self.machine.gpu.devices.len() > 1;
            let buffers = cells.iter().filter(|cell| has_cards && cell.buffer().is_some());
            let (event, read) = match buffers.map(|cell| cell.gate).max() {
                Some(gate) => {
                    waiting(self.machine, self.gates, gate, || self.act(step, &mut cells, waits))
                }
                None => self.act(step, &mut cells, waits),
            };
            reads.extend(read.map(|reading| (number, reading)));
            ok!(urEventRetain(event));
            for (mut cell, (_, sender)) in cells.into_iter().zip(handovers) {
                let (earlier, _) = std::mem::replace(&mut cell.last, (event, step.queue));
                if !earlier.is_null() {
                    ok!(urEventRelease(earlier));
                }
                cell.gate = self.gates.of_queue(step.queue);
                sender.send(cell).unwrap();
            }
            // Another thread may have ended that wait by chance, so the watchdog can miss it.
            if std::mem::replace(&mut self.stalls, self.machine.stalled_waits()) != self.stalls {
                faults.push(format!("step {number} waits for a shut gate: {step:?}, {storages:?}"));
            }
        }
        (reads, faults)
    }

    /// Puts the next command of a queue behind the cell's last. Gives an event to wait for and then
    /// to release, if that takes one.
    fn tie(&self, on: usize, cell: &Cell, tie: Tie) -> Option<ur_event_handle_t> {
        let (queue, (event, earlier)) = (self.queues[on].0, cell.last);
        match tie {
            Tie::QueueOrder if earlier == on && self.flags[on] & OUT_OF_ORDER == 0 => {}
            Tie::QueueOrder if earlier == on => {
                ok!(urEnqueueEventsWaitWithBarrier(queue, 0, null(), null_mut()))
            }
            Tie::WaitList | Tie::QueueOrder => {
                ok!(urEventRetain(event));
                return Some(event);
            }
            Tie::Barrier => ok!(urEnqueueEventsWaitWithBarrier(queue, 1, &event, null_mut())),
            Tie::Marker => {
                let marker = get!(urEnqueueEventsWait(self.queues[earlier].0, 0, null()));
                self.gates.pass_on(self.gates.of_queue(earlier), on);
                return Some(marker);
            }
            Tie::HostWait => {
                waiting(self.machine, self.gates, cell.gate, || ok!(urEventWait(1, &event)))
            }
            Tie::Finish => self.gates.while_all_are_open(|| self.queues[earlier].finish()),
        }
        None
    }

    fn act(
        &mut self,
        step: Step,
        [to, from]: &mut [Cell; 2],
        mut waits: Vec<ur_event_handle_t>,
    ) -> (ur_event_handle_t, Option<Reading>) {
        let (queue, mut read) = (self.queues[step.queue], None);
        let event = match step.action {
            Action::Mix(route, salt) => {
                let arguments = [to.argument(), from.argument(), Argument::Int(salt as i32)];
                self.submit(step.queue, route, Work::Launch(&arguments), &waits)
            }
            Action::Copy(route) => self.submit(step.queue, route, Work::Copy { to, from }, &waits),
            Action::Fill(route, value) => {
                self.submit(step.queue, route, Work::Fill(to, value), &waits)
            }
            Action::Read { blocks } => {
                let enqueue = || to.read(queue, blocks, &waits);
                // Intel's driver may do a copy to memory that isn't USM on the host.
                let reading = match blocks || self.machine.driver == Driver::Intel {
                    true => self.gates.while_all_are_open(enqueue),
                    false => enqueue(),
                };
                let event = read.insert(reading).event;
                ok!(urEventRetain(event));
                event
            }
            Action::Move(storage) => {
                let (new, allocated) = self.new_cell(storage, step.queue, self.size);
                waits.extend(allocated);
                let event = new.copy(queue, to, &waits);
                self.free(std::mem::replace(to, new), step.queue, event);
                event
            }
            Action::Scratch(storage) => self.use_scratch(storage, step.queue, &mut waits),
        };
        waits.into_iter().for_each(|event| ok!(urEventRelease(event)));
        (event, read)
    }

    fn use_scratch(
        &mut self,
        storage: Storage,
        on: usize,
        waits: &mut Vec<ur_event_handle_t>,
    ) -> ur_event_handle_t {
        // USM stays within the sizes that are pooled, whose frees don't wait.
        let bytes = match storage {
            _ if self.oracle.is_none() => self.size,
            Storage::Host | Storage::Device => 2 * MIB,
            _ => 6 * MIB,
        };
        let born = self.oracle.map_or(0, Oracle::now);
        let (mut block, allocated) = self.new_cell(storage, on, bytes);
        waits.extend(allocated);
        block.size = size_of::<u32>();
        let event = block.fill(self.queues[on], 0, waits);
        ok!(urEventRetain(event));
        block.last.0 = event;
        let last = self.free(block, on, event);
        if let Some(oracle) = self.oracle {
            let uses = Uses::Block { bytes, born };
            oracle.note(last.unwrap_or(event), self.gates.of_queue(on), uses);
        }
        last.inspect(|last| ok!(urEventRelease(*last)));
        event
    }

    fn submit(
        &self,
        on: usize,
        route: Route,
        work: Work,
        waits: &[ur_event_handle_t],
    ) -> ur_event_handle_t {
        let (machine, queue, count) = (self.machine, self.queues[on], waits.len() as u32);
        let event = match route {
            Route::CommandBuffer => {
                let (device, plain) = (machine.device_of(on), description(PLAIN));
                let handle = get!(urCommandBufferCreateExp(machine.context, device, &plain));
                let commands = Commands(handle, PLAIN);
                work.record(machine.kernel, commands);
                commands.finalize();
                let event =
                    get!(urEnqueueCommandBufferExp(queue.0, handle, count, wait_list(waits)));
                ok!(urCommandBufferReleaseExp(handle));
                event
            }
            // A graph can't have a buffer that may move.
            Route::Graph if machine.has_graphs && !(work.has_buffer() && machine.is_split) => {
                let recorder = machine.new_queue(on, self.flags[on]);
                ok!(urQueueBeginGraphCaptureExp(recorder.0));
                ok!(urEventRelease(work.enqueue(machine.kernel, recorder, &[])));
                let graph = get!(urQueueEndGraphCaptureExp(recorder.0));
                let instance = get!(urGraphInstantiateGraphExp(graph));
                ok!(urGraphDestroyExp(graph));
                ok!(urQueueRelease(recorder.0));
                let event = get!(urEnqueueGraphExp(queue.0, instance, count, wait_list(waits)));
                ok!(urGraphExecutableGraphDestroyExp(instance));
                event
            }
            _ => work.enqueue(machine.kernel, queue, waits),
        };
        let names_its_memory = matches!(route, Route::Direct) && !matches!(work, Work::Launch(_));
        if let Some(oracle) = self.oracle.filter(|_| !names_its_memory) {
            oracle.note(event, self.gates.of_queue(on), Uses::All(oracle.now()));
        }
        event
    }

    /// Also gives the event of its allocation, if it has one.
    fn new_cell(&self, storage: Storage, on: usize, size: usize) -> (Cell, Vec<ur_event_handle_t>) {
        let (context, device) = (self.machine.context, self.machine.device_of(on));
        let (mut memory, mut events) = (null_mut(), Vec::new());
        let (queue, is_split) = (self.queues[on].0, self.machine.is_split);
        match storage {
            Storage::Buffer => {
                let buffer: ur_mem_handle_t = get!(urMemBufferCreate(context, 0, size, null()));
                memory = buffer.cast();
            }
            Storage::Ordered if is_split => events.push(get!(urEnqueueUSMHostAllocExp(
                queue,
                null_mut(),
                size,
                null(),
                0,
                null(),
                &mut memory
            ))),
            Storage::Ordered => events.push(get!(urEnqueueUSMDeviceAllocExp(
                queue,
                null_mut(),
                size,
                null(),
                0,
                null(),
                &mut memory
            ))),
            Storage::Device if !is_split => {
                memory = get!(urUSMDeviceAlloc(context, device, null(), null_mut(), size))
            }
            Storage::Shared if !is_split => {
                memory = get!(urUSMSharedAlloc(context, device, null(), null_mut(), size))
            }
            _ => memory = get!(urUSMHostAlloc(context, null(), null_mut(), size)),
        }
        (Cell { storage, memory, size, last: (null_mut(), on), gate: 0 }, events)
    }

    /// The command of `user` may still be pending. With an oracle, gives the event of an async free
    /// of a scratch block, for the caller to release.
    fn free(
        &mut self,
        cell: Cell,
        on: usize,
        user: ur_event_handle_t,
    ) -> Option<ur_event_handle_t> {
        let (queue, context) = (self.queues[on].0, self.machine.context);
        let (before, mut event) = (self.machine.stalled_waits(), null_mut());
        match cell.storage {
            Storage::Buffer => ok!(urMemRelease(cell.memory.cast())),
            Storage::Ordered => {
                let is_wanted = self.oracle.is_some() && cell.last.0 == user;
                let out = if is_wanted { &raw mut event } else { null_mut() };
                ok!(urEnqueueUSMFreeExp(queue, null_mut(), cell.memory, 1, &user, out));
            }
            // It isn't pooled, so its free waits for every kernel that may use it.
            Storage::Shared => {
                self.gates.while_all_are_open(|| ok!(urUSMFree(context, cell.memory)))
            }
            Storage::Host | Storage::Device => ok!(urUSMFree(context, cell.memory)),
        }
        if matches!(cell.storage, Storage::Host | Storage::Device) && self.oracle.is_none() {
            // Enough to make the heap ask the queues, and reuse what they are done with.
            let allocate = || get!(urUSMHostAlloc(context, null(), null_mut(), 2 << 20));
            (0..8).for_each(|_| ok!(urUSMFree(context, allocate())));
        }
        ok!(urEventRelease(cell.last.0));
        // A release must return, but may first give its object's own users a moment.
        if cell.storage != Storage::Ordered {
            self.stalls += self.machine.stalled_waits() - before;
        }
        (!event.is_null()).then_some(event)
    }
}

/// For a call that waits for the commands behind the gates up to `gate`.
fn waiting<T>(machine: &Machine, gates: &Gates, gate: usize, call: impl FnOnce() -> T) -> T {
    if machine.driver == Driver::Intel {
        return gates.while_all_are_open(call);
    }
    gates.open_up_to(gate);
    call()
}

impl Cell {
    fn buffer(&self) -> Option<ur_mem_handle_t> {
        (self.storage == Storage::Buffer).then_some(self.memory.cast())
    }

    fn argument(&self) -> Argument {
        self.buffer().map_or(Argument::Pointer(self.memory), Argument::Buffer)
    }

    fn fill(
        &self,
        Queue(queue): Queue,
        value: u32,
        waits: &[ur_event_handle_t],
    ) -> ur_event_handle_t {
        let (count, waits, value) =
            (waits.len() as u32, wait_list(waits), (&raw const value).cast());
        match self.buffer() {
            Some(to) => {
                get!(urEnqueueMemBufferFill(queue, to, value, 4, 0, self.size, count, waits))
            }
            None => get!(urEnqueueUSMFill(queue, self.memory, 4, value, self.size, count, waits)),
        }
    }

    fn copy(
        &self,
        Queue(queue): Queue,
        from: &Self,
        waits: &[ur_event_handle_t],
    ) -> ur_event_handle_t {
        let (count, waits) = (waits.len() as u32, wait_list(waits));
        let (target, source, size) = (self.memory, from.memory, self.size);
        match (self.buffer(), from.buffer()) {
            (Some(to), Some(from)) => {
                get!(urEnqueueMemBufferCopy(queue, from, to, 0, 0, size, count, waits))
            }
            (Some(to), None) => {
                get!(urEnqueueMemBufferWrite(queue, to, false, 0, size, source, count, waits))
            }
            (None, Some(from)) => {
                get!(urEnqueueMemBufferRead(queue, from, false, 0, size, target, count, waits))
            }
            (None, None) => {
                get!(urEnqueueUSMMemcpy(queue, false, target, source, size, count, waits))
            }
        }
    }

    fn read(&self, Queue(queue): Queue, blocks: bool, waits: &[ur_event_handle_t]) -> Reading {
        let (size, mut words) = (self.size, vec![0; self.size / size_of::<u32>()]);
        let (count, waits, to) = (waits.len() as u32, wait_list(waits), words.as_mut_ptr().cast());
        let event = match self.buffer() {
            Some(from) => {
                get!(urEnqueueMemBufferRead(queue, from, blocks, 0, size, to, count, waits))
            }
            None => get!(urEnqueueUSMMemcpy(queue, blocks, to, self.memory, size, count, waits)),
        };
        // A blocking read must be whole without a later wait.
        Reading { event, words: if blocks { words.clone() } else { words } }
    }
}

impl Reading {
    fn finish(self) -> Seen {
        ok!(urEventWait(1, &self.event));
        ok!(urEventRelease(self.event));
        self.words.iter().all(|word| *word == self.words[0]).then_some(self.words[0])
    }
}

impl Work<'_> {
    fn has_buffer(self) -> bool {
        match self {
            Self::Launch(arguments) => arguments.iter().any(|it| matches!(it, Argument::Buffer(_))),
            Self::Copy { to, from } => to.buffer().or(from.buffer()).is_some(),
            Self::Fill(to, _) => to.buffer().is_some(),
        }
    }

    fn enqueue(
        self,
        kernel: ur_kernel_handle_t,
        queue: Queue,
        waits: &[ur_event_handle_t],
    ) -> ur_event_handle_t {
        match self {
            Self::Launch(arguments) => queue.launch(kernel, 1, arguments, waits),
            Self::Copy { to, from } => to.copy(queue, from, waits),
            Self::Fill(to, value) => to.fill(queue, value, waits),
        }
    }

    fn record(self, kernel: ur_kernel_handle_t, commands: Commands) {
        macro_rules! append {
            ($name:ident($($argument:expr),*)) => {
                ok!($name(commands.0, $($argument,)* 0, null(), 0, null(), null_mut(), null_mut(), null_mut()))
            };
        }
        match self {
            Self::Launch(arguments) => {
                commands.launch(kernel, 1, arguments, Ties::default());
            }
            Self::Copy { to, from } => {
                let (target, source, size) = (to.memory, from.memory, to.size);
                match (to.buffer(), from.buffer()) {
                    (Some(to), Some(from)) => {
                        append!(urCommandBufferAppendMemBufferCopyExp(from, to, 0, 0, size))
                    }
                    (Some(to), None) => {
                        append!(urCommandBufferAppendMemBufferWriteExp(to, 0, size, source))
                    }
                    (None, Some(from)) => {
                        append!(urCommandBufferAppendMemBufferReadExp(from, 0, size, target))
                    }
                    (None, None) => {
                        append!(urCommandBufferAppendUSMMemcpyExp(target, source, size))
                    }
                }
            }
            Self::Fill(cell, value) => {
                let (value, size) = ((&raw const value).cast(), cell.size);
                match cell.buffer() {
                    Some(to) => {
                        append!(urCommandBufferAppendMemBufferFillExp(to, value, 4, 0, size))
                    }
                    None => append!(urCommandBufferAppendUSMFillExp(cell.memory, value, 4, size)),
                }
            }
        }
    }
}
