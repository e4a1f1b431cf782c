//! Kernels whose native handle the program has, and whose state it shares with the adapter.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

use crate::command_buffers::support::{PLAIN, Ties, UPDATABLE, Update};
use crate::common::rig::{Argument::*, *};
use crate::common::*;

/// A kernel that is made with Level Zero, and wrapped as SYCL's `make_kernel` does it.
pub fn adopted(rig: &Rig, source: &str, name: &CStr) -> (ze_kernel_handle_t, ur_kernel_handle_t) {
    let (program, mut native) = (rig.built(source), null_mut());
    let module: usize = get!(urProgramGetNativeHandle(program));
    let stype = ze_structure_type_t::KERNEL_DESC;
    let description = ze_kernel_desc_t { stype, pKernelName: name.as_ptr(), ..Default::default() };
    ze!(zeKernelCreate(module as _, &description, &mut native));
    let owned = ur_kernel_native_properties_t { isNativeHandleOwned: true, ..Default::default() };
    let kernel = get!(urKernelCreateWithNativeHandle(native as _, rig.context, program, &owned));
    rig.defer(move || ok!(urKernelRelease(kernel)));
    (native, kernel)
}

pub fn set_natively<T>(kernel: ze_kernel_handle_t, index: u32, value: T) {
    ze!(zeKernelSetArgumentValue(kernel, index, size_of::<T>(), (&raw const value).cast()));
}

fn exported(kernel: ur_kernel_handle_t) -> (ze_kernel_handle_t, ur_kernel_handle_t) {
    let native: usize = get!(urKernelGetNativeHandle(kernel));
    (native as _, kernel)
}

fn add_at(queue: Queue, kernel: ur_kernel_handle_t, data: Shared<i32>, offset: Option<usize>) {
    let values = [Pointer(data.start()), Int(1)];
    let arguments = &c_arguments(&values);
    let launch = Launch { kernel, arguments, global: 1, offset, ..Launch::default() };
    assert_eq!(queue.try_launch(launch, null_mut()), ur_result_t::SUCCESS);
    queue.finish();
}

#[test]
fn a_launch_may_leave_out_the_arguments_that_were_set_natively() {
    on_each_submit_mode(|rig| {
        let queue = rig.queue(IN_ORDER);
        for (native, kernel) in [adopted(rig, KERNELS, c"add"), exported(rig.kernel(c"add"))] {
            let (first, second) = (rig.host(&[0]), rig.host(&[0]));
            set_natively(native, 0, first.start());
            set_natively(native, 1, 5);
            queue.run(kernel, 1, &[]);
            queue.run(kernel, 1, &[]);
            queue.run(kernel, 1, &[Pointer(second.start())]);
            assert_eq!([first.read(), second.read()], [[10], [5]]);
        }
    });
}

#[test]
fn so_may_a_recorded_launch() {
    with_rig(&[], |rig| {
        let (native, kernel) = adopted(rig, KERNELS, c"add");
        let (sum, queue) = (rig.host(&[0]), rig.queue(IN_ORDER));
        set_natively(native, 0, sum.start());
        set_natively(native, 1, 5);
        let [plain, updatable] = [PLAIN, UPDATABLE].map(|kind| rig.commands(kind));
        plain.launch(kernel, 1, &[], Ties::default());
        let command = updatable.launch(kernel, 1, &[], Ties::default()).command;
        plain.finalize().run(queue);
        updatable.finalize().run(queue);
        updatable.update(&[Update::of(command, &[(1, Int(100))])]);
        updatable.run(queue);
        assert_eq!(sum.read(), [110]);
    });
}

#[test]
fn no_offset_passes_between_the_wrappers_of_one_native_kernel() {
    with_rig(&[], |rig| {
        let (queue, data) = (rig.queue(IN_ORDER), rig.host(&[0; 4]));
        let (native, first) = adopted(rig, KERNELS, c"add");
        ze!(zeKernelSetGlobalOffsetExp(native, 1, 0, 0));
        let second =
            get!(urKernelCreateWithNativeHandle(native as _, rig.context, null_mut(), null()));
        add_at(queue, second, data, None);
        add_at(queue, first, data, Some(3));
        add_at(queue, second, data, None);
        ok!(urKernelRelease(second));
        assert_eq!(data.read(), [2, 0, 0, 1]);
    });
}

#[test]
fn a_wrapper_with_another_program_keeps_the_native_kernel_alive() {
    with_rig(&[], |rig| {
        let program = rig.built(KERNELS);
        let (native, first) = exported(get!(urKernelCreate(program, c"add".as_ptr())));
        let module: usize = get!(urProgramGetNativeHandle(program));
        let other =
            rig.keep_program(get!(urProgramCreateWithNativeHandle(module, rig.context, null())));
        let second = get!(urKernelCreateWithNativeHandle(native as _, rig.context, other, null()));
        ok!(urKernelRelease(first));
        let sum = rig.host(&[0]);
        add_at(rig.queue(IN_ORDER), second, sum, None);
        let owner = info!(urKernelGetInfo(second, ur_kernel_info_t::PROGRAM)).value();
        assert_eq!((sum.read(), other), (vec![1], owner));
        ok!(urKernelRelease(second));
        assert_eq!(soft_gpu::live("kernel"), 0);
    });
}
