//! IPC between two processes, and memory as a file descriptor.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use testkit::{message_from_first_process, open_descriptors, second_process};

use crate::support::*;

fn received() -> Option<[c_char; 64]> {
    message_from_first_process().map(|bytes| std::array::from_fn(|index| bytes[index] as c_char))
}

fn read(gpu: Gpu, from: *mut c_void) -> Vec<i32> {
    let (list, out) = (gpu.immediate(IN_ORDER), gpu.ints(&[0; 2]));
    assert_eq!(list.try_copy(out.0, from, 8), Code::SUCCESS);
    list.finish();
    out.read()
}

fn write(gpu: Gpu, to: *mut c_void, size: usize, value: i32) {
    let list = gpu.immediate(IN_ORDER);
    assert_eq!(list.try_fill(to, &value.to_ne_bytes(), size, NO_EVENT), Code::SUCCESS);
    list.finish();
}

#[test]
fn two_processes_see_one_allocation() {
    in_both_modes(|gpu| {
        if let Some(data) = received() {
            let start =
                get!(zeMemOpenIpcHandle(gpu.context, gpu.device, ze_ipc_mem_handle_t { data }, 0));
            assert_eq!(read(gpu, start), [1, 1]);
            write(gpu, start, 4, 2);
            return ok!(zeMemCloseIpcHandle(gpu.context, start));
        }
        let (start, descriptors) = (gpu.device_memory(1 << 20), open_descriptors());
        write(gpu, start, 8, 1);
        let handle: ze_ipc_mem_handle_t = get!(zeMemGetIpcHandle(gpu.context, start));
        second_process(&handle.data.map(|byte| byte as u8)).join();
        assert_eq!(read(gpu, start), [2, 1]);
        ok!(zeMemPutIpcHandle(gpu.context, handle));
        ok!(zeMemFree(gpu.context, start));
        assert_eq!(open_descriptors(), descriptors);
    });
}

#[test]
fn a_handle_may_hold_nothing_but_a_descriptor() {
    correct(&[], |gpu| {
        let start = gpu.device_memory(8);
        write(gpu, start, 8, 5);
        let mut handle: ze_ipc_mem_handle_t = get!(zeMemGetIpcHandle(gpu.context, start));
        handle.data[4..].fill(0);
        assert_eq!(read(gpu, get!(zeMemOpenIpcHandle(gpu.context, gpu.device, handle, 0))), [5, 5]);
        handle.data.fill(0);
        let empty = ze!(zeMemOpenIpcHandle(gpu.context, gpu.device, handle, 0, &mut null_mut()));
        assert_eq!(empty, Code::ERROR_INVALID_ARGUMENT);
    });
}

#[test]
fn an_import_outlives_the_exporters_allocation() {
    in_both_modes(|gpu| {
        let (start, flags) = (gpu.device_memory(8), ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD);
        let stype = Tag::EXTERNAL_MEMORY_EXPORT_FD;
        let mut export = ze_external_memory_export_fd_t { stype, flags, ..Default::default() };
        let mut properties = ze_memory_allocation_properties_t {
            pNext: (&raw mut export).cast(),
            ..Default::default()
        };
        ok!(zeMemGetAllocProperties(gpu.context, start, &mut properties, null_mut()));

        let (stype, fd) = (Tag::EXTERNAL_MEMORY_IMPORT_FD, export.fd);
        let import = ze_external_memory_import_fd_t { stype, flags, fd, ..Default::default() };
        let desc = ze_device_mem_alloc_desc_t { pNext: link(&import), ..Default::default() };
        let imported = get!(zeMemAllocDevice(gpu.context, &desc, 8, 0, gpu.device));
        write(gpu, start, 8, 3);
        ok!(zeMemFree(gpu.context, start));
        assert_eq!(read(gpu, imported), [3, 3]);
        let again = ze!(zeMemAllocDevice(gpu.context, &desc, 8, 0, gpu.device, &mut null_mut()));
        assert_eq!(
            again,
            Code::ERROR_INVALID_ARGUMENT,
            "the descriptor closed with the allocation"
        );
    });
}

#[test]
fn misused_handles_of_memory_are_breaches() {
    let expected = [
        "no open IPC handle",
        "must be closed",
        "is closed while commands",
        "after its allocation",
    ];
    breaching(&[], &expected, |gpu| {
        let (list, start) = (gpu.immediate(IN_ORDER), gpu.device_memory(8));
        let handle: ze_ipc_mem_handle_t = get!(zeMemGetIpcHandle(gpu.context, start));
        let opened = get!(zeMemOpenIpcHandle(gpu.context, gpu.device, handle, 0));
        assert_ne!(ze!(zeMemCloseIpcHandle(gpu.context, start)), Code::SUCCESS);
        assert_ne!(ze!(zeMemFree(gpu.context, opened)), Code::SUCCESS);
        pause(true);
        assert_eq!(list.try_fill(opened, &[1], 8, NO_EVENT), Code::SUCCESS);
        ok!(zeMemCloseIpcHandle(gpu.context, opened));
        pause(false);
        ok!(zeMemFree(gpu.context, start));
        assert_ne!(ze!(zeMemPutIpcHandle(gpu.context, handle)), Code::SUCCESS);
        let stale = ze!(zeMemOpenIpcHandle(gpu.context, gpu.device, handle, 0, &mut null_mut()));
        assert_eq!(stale, Code::ERROR_INVALID_ARGUMENT);
    });
}

#[test]
fn a_shared_event_stands_for_its_latest_signal_from_either_side() {
    breaching(ADVERSARIAL, &["not created for IPC", "must be closed"], |gpu| {
        let event = gpu.counter_event(ZEX_COUNTER_BASED_EVENT_FLAG_IPC);
        let mut handle = get!(zeEventCounterBasedGetIpcHandle(event));
        let opened = get!(zeEventCounterBasedOpenIpcHandle(gpu.context, handle));
        for (value, signalled, awaited) in [(1, event, opened), (2, opened, event)] {
            let (gate, from, to) = (gpu.event(), gpu.ints(&[0]), gpu.ints(&[0]));
            let [writer, reader] = [(); 2].map(|()| gpu.immediate(IN_ORDER));
            writer.wait_for(gate);
            writer.fill(from, value, signalled);
            reader.wait_for(awaited);
            reader.copy(to, from);
            assert_eq!(ze!(zeEventQueryStatus(awaited)), Code::NOT_READY);
            ok!(zeEventHostSignal(gate));
            reader.finish();
            assert_eq!(to.read(), [value]);
        }
        assert_ne!(ze!(zeEventCounterBasedGetIpcHandle(opened, &mut handle)), Code::SUCCESS);
        ok!(zeEventDestroy(opened));
    });
}
