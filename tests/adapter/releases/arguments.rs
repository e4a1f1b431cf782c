//! Arguments that are set on a kernel, and the launches that take them.

use std::ptr::{null, null_mut};

use testkit::releases::Release;
use ur_l0_sys::release::{v2025_1_1, v2025_2_2, v2025_3_2, v2026_1_2};
use ur_l0_sys::ur::{ur_result_t as Code, *};

use super::{served_in, with_rig_under};
use crate::command_buffers::support::{ORDERED, PLAIN};
use crate::common::rig::{Argument::*, *};
use crate::common::*;
use crate::native_kernels::{adopted, set_natively};

/// The result of a function that 2026.2 has dropped.
macro_rules! older {
    ($name:ident $arguments:tt) => {
        call!(UR_LOADER, $name as v2026_1_2::$name, $arguments)
    };
}

fn releases() -> Vec<Release> {
    served_in(..(2026, 2))
}

fn try_set(kernel: ur_kernel_handle_t, index: u32, argument: &Argument) -> Code {
    match *argument {
        Pointer(pointer) => older!(urKernelSetArgPointer(kernel, index, null(), pointer)),
        Int(int) => older!(urKernelSetArgValue(kernel, index, 4, null(), (&raw const int).cast())),
        Local(size) => older!(urKernelSetArgLocal(kernel, index, size, null())),
        Buffer(it) | Image(it) => older!(urKernelSetArgMemObj(kernel, index, null(), it)),
        Sampler(sampler) => older!(urKernelSetArgSampler(kernel, index, null(), sampler)),
    }
}

#[track_caller]
pub fn set(kernel: ur_kernel_handle_t, arguments: &[Argument]) {
    for (index, argument) in (0..).zip(arguments) {
        assert_eq!(try_set(kernel, index, argument), Code::SUCCESS, "{}", last_error());
    }
}

/// One group of `size` items. `properties` are those of 2025.3.
pub fn launch_with_array(
    queue: Queue,
    kernel: ur_kernel_handle_t,
    size: usize,
    properties: &[v2025_3_2::ur_kernel_launch_property_t],
) -> Code {
    let (count, first) = (properties.len() as u32, properties.as_ptr());
    call!(
        UR_LOADER,
        urEnqueueKernelLaunch as v2025_3_2::urEnqueueKernelLaunch,
        (queue.0, kernel, 1, null(), &size, &size, count, first, 0, null(), null_mut())
    )
}

fn try_launch(release: &Release, queue: Queue, kernel: ur_kernel_handle_t, size: usize) -> Code {
    if release.version < [2025, 3, 0] {
        return call!(
            UR_LOADER,
            urEnqueueKernelLaunch as v2025_2_2::urEnqueueKernelLaunch,
            (queue.0, kernel, 1, &0, &size, &size, 0, null(), null_mut())
        );
    }
    if release.version[0] == 2025 {
        return launch_with_array(queue, kernel, size, &[]);
    }
    let (queue, size) = (queue.0, &size);
    older!(urEnqueueKernelLaunch(
        queue,
        kernel,
        1,
        null(),
        size,
        size,
        null(),
        0,
        null(),
        null_mut()
    ))
}

#[track_caller]
fn launch(release: &Release, queue: Queue, kernel: ur_kernel_handle_t, size: usize) {
    assert_eq!(try_launch(release, queue, kernel, size), Code::SUCCESS, "{}", last_error());
}

#[test]
fn every_kind_of_argument_reaches_the_kernel() {
    for (release, vars) in releases().iter().zip(SUBMIT_MODES.iter().cycle()) {
        with_rig_under(release, vars, |rig| {
            let queue = rig.queue(IN_ORDER);
            let run = |kernel, size, arguments: &[Argument]| {
                set(kernel, arguments);
                launch(release, queue, kernel, size);
                queue.finish();
            };
            let buffer = rig.buffer(&[1, 2, 3, 4]);
            run(rig.kernel(c"reverse"), 4, &[Buffer(buffer), Local(16)]);
            assert_eq!(queue.read_buffer::<i32>(buffer, 4), [4, 3, 2, 1]);

            let (is_null, out) = (rig.kernel(c"is_null"), rig.host(&[-1]));
            for (maybe, expected) in
                [(Buffer(null_mut()), 1), (Buffer(buffer), 0), (Pointer(null_mut()), 1)]
            {
                run(is_null, 1, &[Pointer(out.start()), maybe]);
                assert_eq!(out.read(), [expected]);
            }

            let (from, to, how) =
                (rig.row(&[5]), rig.row(&[0]), rig.sampler(images::plain_modes()));
            run(rig.image_kernel(c"add"), 1, &[Image(from), Image(to), Sampler(how), Int(3)]);
            assert_eq!(queue.read_row(to, 1), [8]);
        });
    }
}

#[test]
fn an_argument_lasts_until_it_is_set_again_which_changes_no_earlier_launch() {
    for (release, vars) in releases().iter().zip(SUBMIT_MODES.iter().rev().cycle()) {
        with_rig_under(release, vars, |rig| {
            let (kernel, number, queue) =
                (rig.kernel(c"shift_in"), rig.host(&[0]), rig.queue(IN_ORDER));
            soft_gpu::pause(true);
            set(kernel, &[Pointer(number.start()), Int(1)]);
            for digit in [None, None, Some(2), Some(3), None] {
                digit.inspect(|it| assert_eq!(try_set(kernel, 1, &Int(*it)), Code::SUCCESS));
                launch(release, queue, kernel, 1);
            }
            soft_gpu::pause(false);
            queue.finish();
            assert_eq!(number.read(), [11233]);
        });
    }
}

#[test]
fn a_command_buffer_keeps_the_arguments_of_each_append() {
    for (release, kind) in releases().iter().zip([PLAIN, ORDERED].into_iter().cycle()) {
        with_rig_under(release, SUBMIT_MODES[0], |rig| {
            let (kernel, number, queue) =
                (rig.kernel(c"shift_in"), rig.host(&[0]), rig.queue(IN_ORDER));
            let (commands, mut points) = (rig.commands(kind).0, Vec::new());
            for digit in [1, 2] {
                set(kernel, &[Pointer(number.start()), Int(digit)]);
                let (count, mut point) = (points.len() as u32, 0);
                let after = points.first().map_or(null(), std::ptr::from_ref);
                #[rustfmt::skip]
                ok!(urCommandBufferAppendKernelLaunchExp(
                    commands, kernel, 1, &0, &1, null(), 0, null_mut(),
                    count, after, 0, null(), &mut point, null_mut(), null_mut()
                ));
                points.push(point);
            }
            set(kernel, &[Pointer(null_mut()), Int(9)]);
            ok!(urCommandBufferFinalizeExp(commands));
            for _ in 0..2 {
                let code = match release.version < [2025, 2, 0] {
                    true => call!(
                        UR_LOADER,
                        urCommandBufferEnqueueExp as v2025_1_1::urCommandBufferEnqueueExp,
                        (commands, queue.0, 0, null(), null_mut())
                    ),
                    false => {
                        ur!(urEnqueueCommandBufferExp(queue.0, commands, 0, null(), null_mut()))
                    }
                };
                assert_eq!(code, Code::SUCCESS, "{}", last_error());
            }
            queue.finish();
            assert_eq!(number.read(), [1212]);
        });
    }
}

#[test]
fn bad_arguments_are_refused_and_leave_the_good_ones() {
    for release in &releases() {
        with_rig_under(release, &[], |rig| {
            let (kernel, data, queue) = (rig.kernel(c"add"), rig.host(&[0]), rig.queue(IN_ORDER));
            let launched = || try_launch(release, queue, kernel, 1);
            let value = |size, start| older!(urKernelSetArgValue(kernel, 1, size, null(), start));
            set(kernel, &[Pointer(data.start())]);
            assert_eq!(launched(), Code::ERROR_INVALID_KERNEL_ARGS);
            assert!(last_error().ends_with("argument 1 is missing"));
            assert_eq!(value(1, data.start()), Code::SUCCESS);
            assert_eq!(launched(), Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE);

            set(kernel, &[Pointer(data.start()), Int(6)]);
            assert_eq!(try_set(kernel, 2, &Int(1)), Code::ERROR_INVALID_KERNEL_ARGUMENT_INDEX);
            assert_eq!(try_set(kernel, 1, &Sampler(null_mut())), Code::ERROR_INVALID_NULL_HANDLE);
            assert_eq!(value(4, null_mut()), Code::ERROR_INVALID_NULL_POINTER);
            for size in [0, 1 << 40] {
                assert_eq!(value(size, data.start()), Code::ERROR_INVALID_KERNEL_ARGUMENT_SIZE);
            }
            assert_eq!(launched(), Code::SUCCESS);
            queue.finish();
            assert_eq!(data.read(), [6]);
        });
    }
}

#[test]
fn a_kernel_keeps_no_buffer_alive_and_is_not_launched_on_a_released_one() {
    for release in &releases() {
        with_rig_under(release, &[], |rig| {
            let (kernel, queue) = (rig.kernel(c"add"), rig.queue(IN_ORDER));
            let buffer = get!(urMemBufferCreate(rig.context, 0, 4, null()));
            set(kernel, &[Buffer(buffer), Int(1)]);
            launch(release, queue, kernel, 1);
            queue.finish();
            let count = info!(urMemGetInfo(buffer, ur_mem_info_t::REFERENCE_COUNT));
            assert_eq!(count.value::<u32>(), 1);
            ok!(urMemRelease(buffer));
            assert_eq!(try_launch(release, queue, kernel, 1), Code::ERROR_INVALID_MEM_OBJECT);
            set(kernel, &[Pointer(rig.host(&[0]).start())]);
            launch(release, queue, kernel, 1);
        });
    }
}

#[test]
#[cfg(not(sanitized))]
fn warm_setting_and_launching_is_one_driver_call_and_no_allocation() {
    use crate::fast_path::{NO_GATHERING, REPEATS, cost};

    for release in &releases() {
        with_rig_under(release, &[NO_GATHERING], |rig| {
            let (queue, data) = (rig.queue(IN_ORDER), rig.host(&[0; 2]));
            let (add, reverse) = (rig.kernel(c"add"), rig.kernel(c"reverse"));
            let buffers = [rig.buffer(&[1, 2]), rig.buffer(&[3, 4])];
            let (mut amount, mut turn) = (0, 0);
            let with_usm = cost(|| {
                amount += 1;
                set(add, &[Pointer(data.start()), Int(amount)]);
                launch(release, queue, add, 2);
            });
            let with_buffers = cost(|| {
                turn += 1;
                set(reverse, &[Buffer(buffers[turn % 2]), Local(8)]);
                launch(release, queue, reverse, 2);
            });
            assert_eq!([with_usm, with_buffers], [(REPEATS, 0); 2]);
            queue.finish();
            assert_eq!(data.read(), [(1..=amount).sum::<i32>(); 2]);
        });
    }
}

#[test]
fn of_the_arguments_set_natively_and_through_ur_the_latest_count() {
    for release in &releases() {
        with_rig_under(release, &[], |rig| {
            let (native, kernel) = adopted(rig, KERNELS, c"shift_in");
            let (number, queue) = (rig.host(&[0]), rig.queue(IN_ORDER));
            set_natively(native, 0, number.start());
            set_natively(native, 1, 1);
            launch(release, queue, kernel, 1);
            assert_eq!(try_set(kernel, 1, &Int(2)), Code::SUCCESS);
            launch(release, queue, kernel, 1);
            launch(release, queue, kernel, 1);
            set_natively(native, 1, 3);
            launch(release, queue, kernel, 1);
            queue.finish();
            assert_eq!(number.read(), [1223]);
        });
    }
}
