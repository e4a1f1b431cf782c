//! What warm calls cost, in driver calls and in heap allocations.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;

use crate::command_buffers::support::{Kind, ORDERED, Ties, UPDATABLE};
use crate::common::rig::{Argument::*, *};
use crate::common::*;

pub const REPEATS: u64 = 1000;
/// For exact counts of driver calls: whether launches are close enough to gather depends on the machine.
pub const NO_GATHERING: (&str, &str) = ("UR_L0_RS_GATHER", "0");

thread_local! {
    /// `Some` while this thread's allocations are being counted.
    static ALLOCATIONS: Cell<Option<u64>> = const { Cell::new(None) };
}

fn count_allocation() {
    if let Some(count) = ALLOCATIONS.take() {
        ALLOCATIONS.set(Some(count + u64::from(!soft_gpu::is_inside_driver())));
    }
}

/// Takes the place of a C library function for the whole process, the adapter included.
macro_rules! counted {
    ($($name:ident => $real:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> *mut c_void {
            unsafe extern "C" {
                fn $real($($argument: $type),*) -> *mut c_void;
            }
            count_allocation();
            // SAFETY: the caller's arguments go unchanged to the function that it meant.
            unsafe { $real($($argument),*) }
        }
    )*};
}

counted! {
    malloc => __libc_malloc(size: usize);
    calloc => __libc_calloc(count: usize, size: usize);
    realloc => __libc_realloc(old: *mut c_void, size: usize);
    memalign => __libc_memalign(alignment: usize, size: usize);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(out: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    const ENOMEM: c_int = 12;
    // SAFETY: the caller gives a valid alignment, and room for the answer.
    unsafe {
        *out = memalign(alignment, size);
        if (*out).is_null() { ENOMEM } else { 0 }
    }
}

/// The driver calls and the allocations outside the driver that `REPEATS` warm runs make.
pub fn cost(mut operation: impl FnMut()) -> (u64, u64) {
    soft_gpu::is_inside_driver();
    (0..16).for_each(|_| operation());
    let mut allocations = None;
    let calls = soft_gpu::calls_during(|| {
        ALLOCATIONS.set(Some(0));
        (0..REPEATS).for_each(|_| operation());
        allocations = ALLOCATIONS.take();
    });
    (calls, allocations.unwrap())
}

#[test]
fn the_adapters_allocations_are_seen() {
    with_rig(&[], |rig| {
        let create = || get!(urMemBufferCreate(rig.context, 0, 64, null()));
        let (_, allocations) = cost(|| ok!(urMemRelease(create())));
        assert!(allocations >= REPEATS);
    });
}

#[test]
fn a_warm_launch_is_one_driver_call_and_no_allocation() {
    for preset in ["bmg", "pvc"] {
        with_rig(&[("SOFT_GPU_PRESET", preset), NO_GATHERING], |rig| {
            let (kernel, data, queue) =
                (rig.kernel(c"add"), rig.host(&[0; 8]), rig.queue(IN_ORDER));
            let values = [Pointer(data.start()), Int(1)];
            for local in [Some(4), None] {
                let launch = Launch {
                    kernel,
                    arguments: &c_arguments(&values),
                    global: 8,
                    local,
                    ..Launch::default()
                };
                let plain =
                    cost(|| assert_eq!(queue.try_launch(launch, null_mut()), ur_result_t::SUCCESS));
                assert_eq!(plain, (REPEATS, 0));
            }
            queue.finish();
            assert_eq!(data.read(), [2 * (16 + REPEATS as i32); 8]);
        });
    }
}

#[test]
fn so_is_one_with_a_buffer_an_event_and_a_wait_on_either_kind_of_queue() {
    with_rig(&[NO_GATHERING], |rig| {
        for flags in [IN_ORDER, OUT_OF_ORDER] {
            let (kernel, buffer, queue) = (rig.kernel(c"add"), rig.buffer(&[0]), rig.queue(flags));
            let values = [Buffer(buffer), Int(1)];
            let (arguments, mut last) =
                (&c_arguments(&values), queue.launch(kernel, 1, &values, &[]));
            let chained = cost(|| {
                let waits = &[last];
                let launch = Launch { kernel, arguments, global: 1, waits, ..Launch::default() };
                assert_eq!(queue.try_launch(launch, &mut last), ur_result_t::SUCCESS);
                ok!(urEventRelease(waits[0]));
            });
            assert_eq!(chained, (REPEATS, 0));
            rig.keep(last);
            assert_eq!(queue.read_buffer::<i32>(buffer, 1), [17 + REPEATS as i32]);
        }
    });
}

#[test]
fn so_is_one_with_images_and_a_sampler() {
    with_rig(&[NO_GATHERING], |rig| {
        let (kernel, queue, to) = (rig.image_kernel(c"add"), rig.queue(IN_ORDER), rig.row(&[0]));
        let values =
            [Image(rig.row(&[1])), Image(to), Sampler(rig.sampler(images::plain_modes())), Int(1)];
        let launch =
            Launch { kernel, arguments: &c_arguments(&values), global: 1, ..Launch::default() };
        let warm = cost(|| assert_eq!(queue.try_launch(launch, null_mut()), ur_result_t::SUCCESS));
        assert_eq!((warm, queue.read_row(to, 1)), ((REPEATS, 0), vec![2]));
    });
}

#[test]
fn a_gathered_launch_is_one_driver_call_and_a_share_of_its_batch() {
    with_rig(&[NO_BATCH_TIMER], |rig| {
        let (kernel, data, queue) = (rig.kernel(c"add"), rig.host(&[0]), rig.queue(IN_ORDER));
        let values = [Pointer(data.start()), Int(1)];
        let arguments = &c_arguments(&values);
        let launch = Launch { kernel, arguments, global: 1, ..Launch::default() };
        let [_, (calls, allocations)] = [0; 2].map(|_| {
            queue.finish();
            cost(|| assert_eq!(queue.try_launch(launch, null_mut()), ur_result_t::SUCCESS))
        });
        // Nine batches are closed and appended.
        assert_eq!((calls, allocations), (REPEATS + 2 * 9, 0));
        queue.finish();
    });
}

#[test]
fn a_copy_is_one_driver_call_and_pooled_memory_none() {
    with_rig(&[], |rig| {
        let allocate =
            || get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), 1000));
        assert_eq!(cost(|| ok!(urUSMFree(rig.context, allocate()))), (0, 0));
        let (to, from, queue) =
            (rig.device_memory(1024), rig.device_memory(1024), rig.queue(IN_ORDER));
        let copy =
            cost(|| ok!(urEnqueueUSMMemcpy(queue.0, false, to, from, 1024, 0, null(), null_mut())));
        assert_eq!(copy, (REPEATS, 0));
        let is_capturing = || -> bool { get!(urQueueIsGraphCaptureEnabledExp(queue.0)) };
        assert_eq!(cost(|| assert!(!is_capturing())), (0, 0));
    });
}

#[test]
fn a_new_queue_takes_the_list_of_a_released_one() {
    with_rig(&[], |rig| {
        let create = || get!(urQueueCreate(rig.context, rig.gpu.device, null()));
        assert_eq!(cost(|| ok!(urQueueRelease(create()))).0, 0);
    });
}

#[test]
fn a_command_buffer_costs_a_call_to_record_a_launch_and_two_to_update_or_replay() {
    with_rig(&[], |rig| {
        let (kernel, data, queue) = (rig.kernel(c"add"), rig.host(&[0]), rig.queue(IN_ORDER));
        let arguments = [Pointer(data.start()), Int(1)];
        for (kind, calls) in [(ORDERED, 1), (Kind { is_updatable: true, ..ORDERED }, 2)] {
            let commands = rig.commands(kind);
            let record = cost(|| _ = commands.launch(kernel, 1, &arguments, Ties::default()));
            assert_eq!(record.0, calls * REPEATS);
        }

        let commands = rig.commands(UPDATABLE);
        let command = commands.launch(kernel, 1, &arguments, Ties::default()).command;
        commands.finalize();
        let amount = 3;
        let value = ur_exp_command_buffer_update_value_arg_desc_t {
            argIndex: 1,
            argSize: size_of::<i32>(),
            pNewValueArg: (&raw const amount).cast(),
            ..Default::default()
        };
        let update = ur_exp_command_buffer_update_kernel_launch_desc_t {
            hCommand: command,
            newWorkDim: 1,
            numNewValueArgs: 1,
            pNewValueArgList: &value,
            ..Default::default()
        };
        let updated = cost(|| ok!(urCommandBufferUpdateKernelLaunchExp(commands.0, 1, &update)));
        assert_eq!(updated, (2 * REPEATS, 0));
        assert_eq!(cost(|| commands.submit(queue)), (2 * REPEATS, 0));
        queue.finish();
        assert_eq!(data.read(), [amount * (16 + REPEATS as i32)]);
    });
}

#[test]
fn an_asynchronous_allocation_and_its_free_need_no_driver_call() {
    with_rig(&[], |rig| {
        let queue = rig.queue(IN_ORDER).0;
        let pair = cost(|| {
            let (mut start, no_event) = (null_mut(), null_mut());
            let (pool, size) = (null_mut(), 1000);
            ok!(urEnqueueUSMDeviceAllocExp(
                queue,
                pool,
                size,
                null(),
                0,
                null(),
                &mut start,
                no_event
            ));
            ok!(urEnqueueUSMFreeExp(queue, pool, start, 0, null(), no_event));
        });
        assert_eq!(pair, (0, 0));
    });
}

#[test]
fn a_fill_with_an_odd_pattern_doubles_its_way_through() {
    with_rig(&[], |rig| {
        let (to, queue, pattern) = (rig.host(&[0; 3 << 10]), rig.queue(IN_ORDER), [1, 2, 3]);
        let (start, pattern) = (to.start(), pattern.as_ptr().cast());
        let fill =
            || ok!(urEnqueueUSMFill(queue.0, start, 12, pattern, 12 << 10, 0, null(), null_mut()));
        assert_eq!(soft_gpu::calls_during(fill), 1 + 8);
        queue.finish();
        assert!(to.read() == [1, 2, 3].repeat(1 << 10));
    });
}

#[test]
fn a_free_among_many_busy_queues_seldom_asks_them() {
    with_rig(&[], |rig| {
        let gate = rig.gate();
        for _ in 0..200 {
            ok!(urEnqueueEventsWait(rig.queue(IN_ORDER).0, 1, &gate.event, null_mut()));
        }
        let allocate =
            || get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), 1000));
        let frees = 10_000;
        let churn = || (0..frees).for_each(|_| ok!(urUSMFree(rig.context, allocate())));
        let calls = soft_gpu::calls_during(churn);
        gate.open();
        assert!(calls < frees / 2, "{calls}");
    });
}
