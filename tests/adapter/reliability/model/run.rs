//! Runs a case on the adapter.
//!
//! A step hands its cells through channels to the next steps that use them. So a thread waits only
//! until those before it are enqueued, and threads with other cells run side by side.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::mpsc::{Receiver, Sender, channel};

use ur_l0_sys::ur::*;

use super::*;
use crate::command_buffers::support::{Commands, PLAIN, Ties, description};
use crate::common::tree::ask;

const MIX: &str = "kernel void mix_in(global uint *to, global uint *from, uint salt) {
    *to = *to * 31 + *from + salt;
}";

pub struct Machine<'a> {
    gpu: &'a Gpu,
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
    /// These releases wait for their commands, which would hide a missing dependency.
    releases: Vec<Box<dyn FnOnce()>>,
}

impl<'a> Machine<'a> {
    pub fn new(rig: &'a Rig) -> Self {
        let graphs = ur_device_info_t::GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP;
        let (devices, support) = (&rig.gpu.devices, ur_exp_peer_info_t::UR_PEER_ACCESS_SUPPORT);
        let reaches = |from, to| {
            from == to || info!(urUsmP2PPeerAccessGetInfoExp(from, to, support)).value::<i32>() == 1
        };
        Self {
            gpu: rig.gpu,
            context: rig.context,
            kernel: rig.kernel_of(rig.built(MIX), c"mix_in"),
            has_graphs: ask(rig.gpu.device, graphs).is_true(),
            is_split: devices.iter().any(|from| devices.iter().any(|to| !reaches(*from, *to))),
        }
    }

    fn device_of(&self, queue: usize) -> ur_device_handle_t {
        self.gpu.devices[queue % self.gpu.devices.len()]
    }

    fn new_queue(&self, index: usize, flags: u32) -> Queue {
        Queue(get!(urQueueCreate(self.context, self.device_of(index), &queue_properties(flags))))
    }

    pub fn run(&self, case: &Case) -> Outcome {
        let queues = std::array::from_fn(|index| self.new_queue(index, case.queues[index]));
        let (flags, size) = (case.queues, case.words * size_of::<u32>());
        let worker =
            || Worker { machine: self, queues: &queues, flags, size, releases: Vec::new() };
        let mut latest = case.cells.map(|storage| {
            let (sender, receiver) = channel();
            let (mut cell, mut waits) = worker().new_cell(storage, 0);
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

        let mut reads: Vec<_> = std::thread::scope(|scope| {
            let threads = plans.map(|plan| scope.spawn(|| worker().follow(plan)));
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        reads.sort();
        let cells = latest.map(|receiver| {
            let cell = receiver.recv().unwrap();
            let reading = cell.read(queues[0], true, &[cell.last.0]);
            worker().free(cell, 0, reading.event);
            reading.finish()
        });
        queues.iter().for_each(|queue| ok!(urQueueRelease(queue.0)));
        Outcome { reads, cells }
    }
}

impl Worker<'_> {
    fn follow(mut self, plan: Vec<(usize, Step, [Handover; 2])>) -> Vec<(usize, Seen)> {
        let mut reads = Vec::<(usize, Reading)>::new();
        for (number, step, handovers) in plan {
            let mut cells = handovers.each_ref().map(|(receiver, _)| receiver.recv().unwrap());
            let ties = cells.iter().zip(step.ties);
            let waits = ties.filter_map(|(cell, tie)| self.tie(step.queue, cell, tie)).collect();
            let (event, read) = self.act(step, &mut cells, waits);
            reads.extend(read.map(|reading| (number, reading)));
            ok!(urEventRetain(event));
            for (mut cell, (_, sender)) in cells.into_iter().zip(handovers) {
                let (earlier, _) = std::mem::replace(&mut cell.last, (event, step.queue));
                if !earlier.is_null() {
                    ok!(urEventRelease(earlier));
                }
                sender.send(cell).unwrap();
            }
        }
        let reads = reads.into_iter().map(|(number, it)| (number, it.finish())).collect();
        self.releases.into_iter().for_each(|release| release());
        reads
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
                return Some(get!(urEnqueueEventsWait(self.queues[earlier].0, 0, null())));
            }
            Tie::HostWait => ok!(urEventWait(1, &event)),
            Tie::Finish => self.queues[earlier].finish(),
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
                let event = read.insert(to.read(queue, blocks, &waits)).event;
                ok!(urEventRetain(event));
                event
            }
            Action::Move(storage) => {
                let (new, allocated) = self.new_cell(storage, step.queue);
                waits.extend(allocated);
                let event = new.copy(queue, to, &waits);
                self.free(std::mem::replace(to, new), step.queue, event);
                event
            }
        };
        waits.into_iter().for_each(|event| ok!(urEventRelease(event)));
        (event, read)
    }

    fn submit(
        &mut self,
        on: usize,
        route: Route,
        work: Work,
        waits: &[ur_event_handle_t],
    ) -> ur_event_handle_t {
        let (machine, queue, count) = (self.machine, self.queues[on], waits.len() as u32);
        match route {
            Route::CommandBuffer => {
                let (device, plain) = (machine.device_of(on), description(PLAIN));
                let handle = get!(urCommandBufferCreateExp(machine.context, device, &plain));
                let commands = Commands(handle, PLAIN);
                work.record(machine.kernel, commands);
                commands.finalize();
                self.releases.push(Box::new(move || ok!(urCommandBufferReleaseExp(handle))));
                get!(urEnqueueCommandBufferExp(queue.0, handle, count, wait_list(waits)))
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
                self.releases
                    .push(Box::new(move || ok!(urGraphExecutableGraphDestroyExp(instance))));
                get!(urEnqueueGraphExp(queue.0, instance, count, wait_list(waits)))
            }
            _ => work.enqueue(machine.kernel, queue, waits),
        }
    }

    /// Also gives the event of its allocation, if it has one.
    fn new_cell(&self, storage: Storage, on: usize) -> (Cell, Vec<ur_event_handle_t>) {
        let (context, device) = (self.machine.context, self.machine.device_of(on));
        let (mut memory, mut events) = (null_mut(), Vec::new());
        let (queue, is_split, size) = (self.queues[on].0, self.machine.is_split, self.size);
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
        (Cell { storage, memory, size, last: (null_mut(), on) }, events)
    }

    /// The command of `user` may still be pending.
    fn free(&self, cell: Cell, on: usize, user: ur_event_handle_t) {
        ok!(urEventRelease(cell.last.0));
        let queue = self.queues[on].0;
        match cell.storage {
            Storage::Buffer => ok!(urMemRelease(cell.memory.cast())),
            Storage::Ordered => {
                ok!(urEnqueueUSMFreeExp(queue, null_mut(), cell.memory, 1, &user, null_mut()))
            }
            _ => {
                let context = self.machine.context;
                ok!(urUSMFree(context, cell.memory));
                // Enough to make the heap ask the queues, and reuse what they are done with.
                let allocate = || get!(urUSMHostAlloc(context, null(), null_mut(), 2 << 20));
                (0..8).for_each(|_| ok!(urUSMFree(context, allocate())));
            }
        }
    }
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
