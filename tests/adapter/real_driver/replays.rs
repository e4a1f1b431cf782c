//! Each run of a command buffer or a graph moves the right bytes, in its place in the order.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use testkit::xe::{self, Hold, Recording};
use ur_l0_sys::ur::*;

use super::held::MUST_RETURN;
use super::{needs_l3_flush, queues};
use crate::command_buffers::support::*;
use crate::common::rig::Argument::*;
use crate::common::rig::*;
use crate::common::tree::ask;

on_real_driver! {
    each_run_copies_the_bytes_of_its_time a_run_is_complete_only_after_its_kernel
    a_commands_event_follows_its_kernel
}

const SIZE: usize = 100_000;

#[derive(Clone, Copy, Debug)]
enum Form {
    OrderedBuffer,
    /// Its commands are ordered by sync points.
    PlainBuffer,
    UpdatableBuffer,
    Graph,
    /// Every second command is on a fork.
    ForkedGraph,
}

#[derive(Clone, Copy)]
enum Step {
    Copy {
        to: *mut c_void,
        from: *mut c_void,
    },
    /// Of so many work-items.
    Launch(usize),
}

/// Enqueues a run after some events, and gives its event.
type Run<'a> = Box<dyn Fn(Queue, &[ur_event_handle_t]) -> ur_event_handle_t + 'a>;

struct Studio<'a> {
    rig: &'a Rig<'a>,
    kernel: ur_kernel_handle_t,
    arguments: [Argument; 2],
}

impl<'a> Studio<'a> {
    fn new(rig: &'a Rig) -> Self {
        let arguments = [Pointer(rig.host(&[0; 64]).start()), Int(1)];
        Self { rig, kernel: rig.kernel(c"add"), arguments }
    }

    fn forms(&self) -> &'static [Form] {
        use Form::*;
        let all = &[OrderedBuffer, PlainBuffer, UpdatableBuffer, Graph, ForkedGraph];
        let support = ur_device_info_t::GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP;
        if ask(self.rig.gpu.device, support).is_true() { all } else { &all[..3] }
    }

    fn enqueue(&self, queue: Queue, step: Step, waits: &[ur_event_handle_t]) -> ur_event_handle_t {
        let count = waits.len() as u32;
        self.rig.keep(match step {
            Step::Copy { to, from } => {
                get!(urEnqueueUSMMemcpy(queue.0, false, to, from, SIZE, count, wait_list(waits)))
            }
            Step::Launch(size) => queue.launch(self.kernel, size, &self.arguments, waits),
        })
    }

    /// Records steps of which each follows the one before.
    fn record(&self, form: Form, steps: &[Step]) -> Run<'a> {
        match form {
            Form::OrderedBuffer => self.command_buffer(ORDERED, steps),
            Form::PlainBuffer => self.command_buffer(PLAIN, steps),
            Form::UpdatableBuffer => self.command_buffer(UPDATABLE, steps),
            Form::Graph => self.graph(1, steps),
            Form::ForkedGraph => self.graph(2, steps),
        }
    }

    fn command_buffer(&self, kind: Kind, steps: &[Step]) -> Run<'a> {
        let (rig, commands, mut last) = (self.rig, self.rig.commands(kind), None);
        for step in steps {
            let (before, mut own) = (last.as_slice(), 0);
            let (count, points) =
                (before.len() as u32, last.as_ref().map_or(null(), std::ptr::from_ref));
            match *step {
                Step::Copy { to, from } => ok!(urCommandBufferAppendUSMMemcpyExp(
                    commands.0,
                    to,
                    from,
                    SIZE,
                    count,
                    points,
                    0,
                    null(),
                    &mut own,
                    null_mut(),
                    null_mut()
                )),
                Step::Launch(size) => {
                    own = commands
                        .launch(self.kernel, size, &self.arguments, after(before))
                        .sync_point
                }
            }
            last = Some(own);
        }
        commands.finalize();
        Box::new(move |queue, waits| {
            let (count, waits) = (waits.len() as u32, wait_list(waits));
            rig.keep(get!(urEnqueueCommandBufferExp(queue.0, commands.0, count, waits)))
        })
    }

    fn graph(&self, branches: usize, steps: &[Step]) -> Run<'a> {
        let (rig, mut last) = (self.rig, None);
        let queues = [(); 2].map(|()| rig.queue(IN_ORDER));
        ok!(urQueueBeginGraphCaptureExp(queues[0].0));
        for (index, step) in steps.iter().enumerate() {
            last = Some(self.enqueue(queues[index % branches], *step, last.as_slice()));
        }
        ok!(urEnqueueEventsWait(queues[0].0, 1, last.as_slice().as_ptr(), null_mut()));
        let graph = get!(urQueueEndGraphCaptureExp(queues[0].0));
        let instance = get!(urGraphInstantiateGraphExp(graph));
        ok!(urGraphDestroyExp(graph));
        rig.defer(move || ok!(urGraphExecutableGraphDestroyExp(instance)));
        Box::new(move |queue, waits| {
            let (count, waits) = (waits.len() as u32, wait_list(waits));
            rig.keep(get!(urEnqueueGraphExp(queue.0, instance, count, waits)))
        })
    }
}

/// A value passes through each kind of memory. It is written behind a held kernel, so a command that
/// runs early copies the previous run's value.
fn each_run_copies_the_bytes_of_its_time(rig: &Rig) {
    xe::delay_at_random(2);
    let (studio, queues, mut ordinary) = (Studio::new(rig), queues(rig), vec![0_u8; SIZE]);
    let shared = get!(urUSMSharedAlloc(rig.context, rig.gpu.device, null(), null_mut(), SIZE));
    let (shared, last) =
        (Shared(rig.owned(shared).cast::<u8>(), SIZE), rig.host(&vec![0_u8; SIZE]));
    let [first, second] = [(); 2].map(|()| rig.device_memory(SIZE));
    let chain = [first, second, shared.start(), ordinary.as_mut_ptr().cast(), last.start()];
    let steps = Vec::from_iter(chain.windows(2).map(|it| Step::Copy { to: it[1], from: it[0] }));
    let (writer, mut value) = (rig.queue(IN_ORDER), 0_u8);
    for form in studio.forms() {
        let run = studio.record(*form, &steps);
        for (index, queue) in queues[..5].iter().enumerate() {
            value += 1;
            let (hold, pattern) = (Hold::new(3), (&raw const value).cast());
            studio.enqueue(writer, Step::Launch(3), &[]);
            let written =
                rig.keep(get!(urEnqueueUSMFill(writer.0, first, 1, pattern, SIZE, 0, null())));
            let (end, _) = hold.during(MUST_RETURN, || {
                let end = run(*queue, &[written]);
                ok!(urQueueFlush(queue.0));
                let_work_run();
                end
            });
            ok!(urEventWait(1, &end));
            let is_right = [last, shared].map(|it| it.read().iter().all(|byte| *byte == value));
            assert_eq!(is_right, [true; 2], "{form:?} on queue {index}");
        }
    }
}

/// Nor does the queue's next command start before, and the kernel's writes are flushed by then.
fn a_run_is_complete_only_after_its_kernel(rig: &Rig) {
    let (studio, queues) = (Studio::new(rig), queues(rig));
    for form in studio.forms() {
        let run = studio.record(*form, &[Step::Launch(2), Step::Launch(3)]);
        for (index, &queue) in queues[..5].iter().enumerate() {
            let case = format!("{form:?} on queue {index}");
            // The later kernel keeps the driver from stopping its ring, which would flush.
            let (recording, hold, later) = (Recording::start(), Hold::new(3), Hold::new(5));
            let end = run(queue, &[]);
            studio.enqueue(queue, Step::Launch(5), &[end]);
            ok!(urQueueFlush(queue.0));
            recording.kernel(3);
            let is_done = hold.during(MUST_RETURN, || is_complete(end) || queue.is_empty());
            assert_eq!(is_done, (false, true), "{case}");
            recording.kernel(5);
            let (kernel, returned) = later.during(MUST_RETURN, || {
                ok!(urEventWait(1, &end));
                recording.kernel(3)
            });
            assert!(returned, "{case} waits for a later kernel");
            assert!(kernel.is_flushed || !needs_l3_flush(), "{case} ends before a flush");
            let in_turn = [2, 3, 5].map(|size| recording.kernel(size));
            assert!(in_turn.is_sorted_by(|a, b| a.end < b.start), "{case}: {in_turn:?}");
            queue.finish();
        }
    }
}

fn a_commands_event_follows_its_kernel(rig: &Rig) {
    let (Studio { kernel, arguments, .. }, queues) = (Studio::new(rig), queues(rig));
    for kind in [PLAIN, ORDERED, Kind { is_profiled: true, ..ORDERED }] {
        let commands = rig.commands(kind);
        let first =
            commands.launch(kernel, 3, &arguments, Ties { signals: true, ..Ties::default() });
        commands.launch(kernel, 5, &arguments, after(&[first.sync_point]));
        let (commands, event) = (commands.finalize(), rig.keep(first.event));
        for (index, &queue) in queues[..5].iter().enumerate() {
            let case = format!("profiled: {}, on queue {index}", kind.is_profiled);
            let (recording, hold, later) = (Recording::start(), Hold::new(3), Hold::new(5));
            commands.submit(queue);
            ok!(urQueueFlush(queue.0));
            recording.kernel(3);
            assert_eq!(hold.during(MUST_RETURN, || is_complete(event)), (false, true), "{case}");
            recording.kernel(5);
            let (kernel, returned) = later.during(MUST_RETURN, || {
                ok!(urEventWait(1, &event));
                recording.kernel(3)
            });
            assert!(returned, "{case}: the event waits for a later kernel");
            assert!(
                kernel.is_flushed || !needs_l3_flush(),
                "{case}: it is complete before a flush"
            );
            queue.finish();
        }
    }
}
