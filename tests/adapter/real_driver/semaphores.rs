//! External semaphores, over the emulated device's sync objects.

use std::os::fd::AsRawFd;

use testkit::open_descriptors;
use ur_l0_sys::ur::ur_exp_external_semaphore_type_t as Type;

use super::{expecting_refusal, queues};
use crate::common::external::{contents, memory_file};
use crate::common::rig::{IN_ORDER, Rig, is_complete, let_work_run};
use crate::semaphores::{Semaphore, await_value, set, try_import};
use crate::virtual_memory::fill;

on_real_driver! {
    an_import_leaves_the_descriptor_to_the_program
    each_wait_is_for_its_own_value
    a_signal_follows_the_work_before_it
}

fn an_import_leaves_the_descriptor_to_the_program(rig: &Rig) {
    let (descriptors, empty) = (open_descriptors(), memory_file(&[]));
    let import = || try_import(rig, empty.as_raw_fd(), Type::OPAQUE_FD);
    assert!(expecting_refusal("zeDeviceImportExternalSemaphoreExt", import).is_err());
    let semaphore = Semaphore::new(rig, Type::TIMELINE_FD);
    assert_eq!([contents(&empty), contents(&semaphore.file)], [vec![], vec![0; 8]]);
    drop((empty, semaphore));
    assert_eq!(open_descriptors(), descriptors);
}

fn each_wait_is_for_its_own_value(rig: &Rig) {
    let semaphore = Semaphore::new(rig, Type::TIMELINE_FD);
    for (value, queue) in (1..).zip(queues(rig)) {
        let waited = rig.keep(semaphore.wait(queue, value, &[]));
        let_work_run();
        assert!(!is_complete(waited), "the wait for {value} has passed");
        set(&semaphore.file, value);
        ok!(urEventWait(1, &waited));
    }
}

fn a_signal_follows_the_work_before_it(rig: &Rig) {
    let (queue, data) = (rig.queue(IN_ORDER), rig.host(&[0; 4]));
    for (kind, value) in [(Type::OPAQUE_FD, 1), (Type::TIMELINE_FD, 5)] {
        let [gate, done] = [kind; 2].map(|kind| Semaphore::new(rig, kind));
        rig.keep(gate.wait(queue, value, &[]));
        fill(queue, data.start(), 16, value as i32);
        rig.keep(done.signal(queue, value, &[]));
        let_work_run();
        assert_eq!(contents(&done.file), [0; 8]);
        set(&gate.file, value);
        await_value(&done.file, value);
        assert_eq!(data.read(), [value as i32; 4]);
        queue.finish();
    }
}
