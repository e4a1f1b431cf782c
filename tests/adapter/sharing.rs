//! Memory and events shared between processes, exported memory, and registered host memory.

use std::ffi::c_void;
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::ptr::{null, null_mut};

use testkit::{SecondProcess, message_from_first_process, open_descriptors};
use ur_l0_sys::ur::*;

use crate::common::rig::Argument::{Int, Pointer};
use crate::common::rig::{
    IN_ORDER, Queue, Rig, is_complete, let_work_run, on_each_queue, with_rig,
};
use crate::common::{on_gpu, soft_gpu};
use crate::virtual_memory::{PAGE, READ_WRITE, fill, reserve};

const ADVERSARIAL: &[(&str, &str)] = &[("SOFT_GPU_SEED", "1")];
const OPAQUE_FD: ur_exp_external_mem_type_t = ur_exp_external_mem_type_t::OPAQUE_FD;

/// An IPC handle, and a copy of its bytes.
struct Handle(*mut c_void, Vec<u8>);

/// The [`Handle`] from a call whose last two arguments are left out here.
macro_rules! handle {
    ($name:ident($($argument:expr),*)) => {{
        let mut data = null_mut();
        let size = get!($name($($argument,)* &mut data));
        Handle::at(data, size)
    }};
}

impl Handle {
    fn at(data: *mut c_void, size: usize) -> Self {
        // SAFETY: the adapter gave this many bytes.
        Self(data, unsafe { std::slice::from_raw_parts(data.cast(), size) }.to_vec())
    }

    fn send(&self) -> SecondProcess {
        // Under Yama, a child needs leave to copy its parent's descriptors. Elsewhere this fails.
        // SAFETY: the call takes only numbers.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(std::process::id())) };
        testkit::second_process(&self.1)
    }
}

fn try_open(rig: &Rig, bytes: &[u8]) -> Result<*mut c_void, ur_result_t> {
    let (data, mut start) = (bytes.as_ptr().cast_mut().cast(), null_mut());
    match ur!(urIPCOpenMemHandleExp(rig.context, rig.gpu.device, data, bytes.len(), &mut start)) {
        ur_result_t::SUCCESS => Ok(start),
        code => Err(code),
    }
}

fn shareable_physical(
    context: ur_context_handle_t,
    device: ur_device_handle_t,
) -> ur_physical_mem_handle_t {
    let (stype, flags) =
        (ur_structure_type_t::PHYSICAL_MEM_PROPERTIES, UR_PHYSICAL_MEM_FLAG_ENABLE_IPC);
    let properties = ur_physical_mem_properties_t { stype, flags, pNext: null_mut() };
    get!(urPhysicalMemCreate(context, device, PAGE, &properties))
}

fn event_description(flags: u32) -> ur_exp_event_desc_t {
    ur_exp_event_desc_t { stype: ur_structure_type_t::EXP_EVENT_DESC, pNext: null(), flags }
}

fn shareable_event(rig: &Rig) -> ur_event_handle_t {
    let description = event_description(UR_EXP_EVENT_FLAG_IPC_EXP);
    rig.keep(get!(urEventCreateExp(rig.context, rig.gpu.device, &description)))
}

fn open_event(rig: &Rig, bytes: &[u8]) -> ur_event_handle_t {
    rig.keep(get!(urIPCOpenEventHandleExp(rig.context, bytes.as_ptr().cast(), bytes.len())))
}

fn signal_after(queue: Queue, wait: ur_event_handle_t, mut event: ur_event_handle_t) {
    ok!(urEnqueueEventsWaitWithBarrierExt(queue.0, null(), 1, &wait, &mut event));
}

/// Two pages of ordinary memory.
#[repr(align(4096))]
struct Pages([i32; 2048]);

#[test]
fn another_process_works_on_a_pooled_allocation() {
    with_rig(ADVERSARIAL, |rig| {
        let queue = rig.queue(IN_ORDER);
        if let Some(bytes) = message_from_first_process() {
            let (start, descriptors) = (try_open(rig, &bytes).unwrap(), open_descriptors());
            fill(queue, start.wrapping_byte_add(4), 4, 7);
            ok!(urIPCCloseMemHandleExp(rig.context, start));
            return assert_eq!(open_descriptors(), descriptors);
        }
        let chunks = [(); 3].map(|()| rig.device_memory(8));
        assert_eq!(soft_gpu::calls("zeMemAllocDevice"), 1, "they share a slab");
        chunks.into_iter().for_each(|chunk| fill(queue, chunk, 8, 1));
        queue.finish();

        let handle = handle!(urIPCGetMemHandleExp(rig.context, chunks[1]));
        handle.send().join();
        ok!(urIPCPutMemHandleExp(rig.context, handle.0));
        assert_eq!(chunks.map(|chunk| queue.read::<i32>(chunk, 2)), [[1, 1], [1, 7], [1, 1]]);
    });
}

#[test]
fn a_slab_is_opened_once_and_closed_with_its_last_chunk() {
    on_each_queue(|rig, queue| {
        let (chunks, before) =
            ([(); 2].map(|()| rig.device_memory(4)), soft_gpu::calls("zeMemOpenIpcHandle"));
        let handles = chunks.map(|chunk| handle!(urIPCGetMemHandleExp(rig.context, chunk)));
        let [first, again, second] =
            [0, 0, 1].map(|index| try_open(rig, &handles[index].1).unwrap());
        assert_eq!((first, soft_gpu::calls("zeMemOpenIpcHandle")), (again, before + 1));

        for (opened, value) in [(first, 1), (again, 2), (second, 3)] {
            fill(queue, opened, 4, value);
            ok!(urIPCCloseMemHandleExp(rig.context, opened));
        }
        fails!(ERROR_INVALID_VALUE, urIPCCloseMemHandleExp(rig.context, first));
        assert_eq!(chunks.map(|chunk| queue.read::<i32>(chunk, 1)), [[2], [3]]);
        handles.iter().for_each(|handle| ok!(urIPCPutMemHandleExp(rig.context, handle.0)));
        assert_eq!(soft_gpu::live("ipc handle"), 0);
        assert_eq!(try_open(rig, &handles[0].1), Err(ur_result_t::ERROR_INVALID_VALUE));
    });
}

#[test]
fn a_handle_may_be_put_back_after_its_memory_is_freed() {
    with_rig(&[("UR_L0_DISABLE_USM_ALLOCATOR", "1")], |rig| {
        let descriptors = open_descriptors();
        let start = get!(urUSMDeviceAlloc(rig.context, rig.gpu.device, null(), null_mut(), PAGE));
        let stale = handle!(urIPCGetMemHandleExp(rig.context, start));
        ok!(urUSMFree(rig.context, start));
        assert_eq!(open_descriptors(), descriptors);

        // This one gets the number of the closed descriptor.
        let live = handle!(urIPCGetMemHandleExp(rig.context, rig.device_memory(PAGE)));
        assert_eq!(try_open(rig, &stale.1), Err(ur_result_t::ERROR_INVALID_VALUE));
        ok!(urIPCPutMemHandleExp(rig.context, stale.0));
        ok!(urIPCCloseMemHandleExp(rig.context, try_open(rig, &live.1).unwrap()));
        ok!(urIPCPutMemHandleExp(rig.context, live.0));
    });
}

#[test]
fn what_is_no_handle_of_memory_is_refused() {
    with_rig(&[], |rig| {
        let (start, mut plain) = (rig.device_memory(8), 0u8);
        let handle = handle!(urIPCGetMemHandleExp(rig.context, start));
        let size: usize = get!(urIPCGetMemHandleExp(rig.context, start, null_mut()));
        assert_eq!(size, handle.1.len());

        let of_event = handle!(urIPCGetEventHandleExp(shareable_event(rig)));
        for bytes in [&handle.1[1..], &[&handle.1[..], &[0]].concat(), &vec![0; size], &of_event.1]
        {
            assert_eq!(try_open(rig, bytes), Err(ur_result_t::ERROR_INVALID_VALUE));
        }
        let plain = (&raw mut plain).cast();
        fails!(
            ERROR_INVALID_VALUE,
            urIPCGetMemHandleExp(rig.context, plain, &mut null_mut(), &mut 0)
        );
        fails!(ERROR_INVALID_VALUE, urIPCCloseMemHandleExp(rig.context, start));
        fails!(ERROR_INVALID_VALUE, urIPCPutMemHandleExp(rig.context, of_event.0));
        ok!(urIPCPutMemHandleExp(rig.context, handle.0));
        fails!(ERROR_INVALID_VALUE, urIPCPutMemHandleExp(rig.context, handle.0));
    });
}

#[test]
fn another_process_maps_physical_memory() {
    with_rig(ADVERSARIAL, |rig| {
        let (context, device) = (rig.context, rig.gpu.device);
        let (queue, start, descriptors) =
            (rig.queue(IN_ORDER), reserve(rig, PAGE), open_descriptors());
        if let Some(bytes) = message_from_first_process() {
            let memory = get!(urIPCOpenPhysMemHandleExp(
                context,
                device,
                bytes.as_ptr().cast(),
                bytes.len()
            ));
            ok!(urVirtualMemMap(context, start, PAGE, memory, 0, READ_WRITE));
            fill(queue, start, PAGE, 9);
            ok!(urIPCClosePhysMemHandleExp(context, memory));
        } else {
            let memory = shareable_physical(context, device);
            ok!(urVirtualMemMap(context, start, PAGE, memory, 0, READ_WRITE));
            let [stale, live] =
                [(); 2].map(|()| handle!(urIPCGetPhysMemHandleExp(context, memory)));
            ok!(urIPCPutPhysMemHandleExp(context, stale.0));
            let (data, size) = (stale.1.as_ptr().cast(), stale.1.len());
            fails!(
                ERROR_INVALID_VALUE,
                urIPCOpenPhysMemHandleExp(context, device, data, size, &mut null_mut())
            );

            live.send().join();
            assert_eq!(queue.read::<i32>(start, PAGE / 4), [9; PAGE / 4]);
            ok!(urIPCPutPhysMemHandleExp(context, live.0));
            ok!(urPhysicalMemRelease(memory));
        }
        ok!(urVirtualMemUnmap(context, start, PAGE));
        queue.finish();
        assert_eq!(open_descriptors(), descriptors);
    });
}

#[test]
fn another_process_waits_for_an_event_and_answers_through_one() {
    with_rig(ADVERSARIAL, |rig| {
        let (gate, queue) = (rig.gate(), rig.queue(IN_ORDER));
        if let Some(bytes) = message_from_first_process() {
            let (question, answer) = bytes.split_at(bytes.len() / 2);
            let [question, answer] = [question, answer].map(|bytes| open_event(rig, bytes));
            assert!(!is_complete(question));
            signal_after(queue, question, answer);
            return queue.finish();
        }
        let [question, answer] = [(); 2].map(|()| shareable_event(rig));
        let handles = [question, answer].map(|event| handle!(urIPCGetEventHandleExp(event)));
        signal_after(queue, gate.event, question);
        let second = testkit::second_process(&[&handles[0].1[..], &handles[1].1].concat());
        // It turns pending when the other process enqueues its signal.
        assert!((0..1000).any(|_| {
            let_work_run();
            !is_complete(answer)
        }));
        gate.open();
        ok!(urEventWait(1, &answer));
        assert!(is_complete(question));
        second.join();
        handles.iter().for_each(|handle| ok!(urIPCPutEventHandleExp(rig.context, handle.0)));
    });
}

#[test]
fn a_queue_waits_for_its_own_event_once_another_has_signalled_it() {
    with_rig(&[], |rig| {
        let (gate, ours, theirs) = (rig.gate(), rig.queue(IN_ORDER), rig.queue(IN_ORDER));
        let (event, data) = (shareable_event(rig), rig.host(&[0]));
        let opened = open_event(rig, &handle!(urIPCGetEventHandleExp(event)).1);
        fails!(ERROR_INVALID_EVENT, urIPCGetEventHandleExp(opened, &mut null_mut(), &mut 0));
        signal_after(ours, opened, event);
        signal_after(theirs, gate.event, opened);

        let done = rig.keep(ours.launch(
            rig.kernel(c"add"),
            1,
            &[Pointer(data.start()), Int(1)],
            &[event],
        ));
        let_work_run();
        assert_eq!(data.read(), [0]);
        gate.open();
        ok!(urEventWait(1, &done));
        assert_eq!(data.read(), [1]);
    });
}

#[test]
fn an_older_machine_refuses_what_it_does_not_claim() {
    let vars = [
        ("SOFT_GPU_API_VERSION", "1.13"),
        ("SOFT_GPU_EXTENSIONS", "-ZE_extension_external_memmap_sysmem"),
    ];
    with_rig(&vars, |rig| {
        use ur_device_info_t as Info;
        let (context, device, mut pages) = (rig.context, rig.gpu.device, Pages([0; _]));
        for name in [
            Info::IPC_EVENT_SUPPORT_EXP,
            Info::IPC_PHYSICAL_MEMORY_SUPPORT_EXP,
            Info::USM_HOST_ALLOC_REGISTER_SUPPORT_EXP,
        ] {
            assert!(!info!(urDeviceGetInfo(device, name)).is_true());
        }
        let (description, start) =
            (event_description(UR_EXP_EVENT_FLAG_IPC_EXP), pages.0.as_mut_ptr().cast());
        fails!(
            ERROR_UNSUPPORTED_FEATURE,
            urEventCreateExp(context, device, &description, &mut null_mut())
        );
        fails!(ERROR_UNSUPPORTED_FEATURE, urUSMHostAllocRegisterExp(context, start, 4096, null()));
    });
}

#[test]
fn exported_memory_is_read_through_its_descriptor() {
    on_each_queue(|rig, queue| {
        let (context, device, descriptors) = (rig.context, rig.gpu.device, open_descriptors());
        let start = get!(urMemoryExportAllocExportableMemoryExp(context, device, 0, 8, OPAQUE_FD));
        let mut descriptor = -1;
        let out = (&raw mut descriptor).cast();
        ok!(urMemoryExportExportMemoryHandleExp(context, device, OPAQUE_FD, start, out));
        // SAFETY: the descriptor is open until the memory is freed.
        let file =
            File::from(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().unwrap());

        fill(queue, start, 8, 0x0403_0201);
        ok!(urMemoryExportFreeExportableMemoryExp(context, device, start));
        queue.finish();
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes, 0).unwrap();
        assert_eq!((bytes, open_descriptors()), ([1, 2, 3, 4, 1, 2, 3, 4], descriptors + 1));
        fails!(ERROR_INVALID_VALUE, urMemoryExportFreeExportableMemoryExp(context, device, start));
    });
}

#[test]
fn bad_requests_for_exportable_memory_get_their_codes() {
    with_rig(&[], |rig| {
        use {ur_exp_external_mem_type_t as Type, ur_result_t as Code};
        for (alignment, size, kind, code) in [
            (3, 8, OPAQUE_FD, Code::ERROR_UNSUPPORTED_ALIGNMENT),
            (0, 0, OPAQUE_FD, Code::ERROR_INVALID_USM_SIZE),
            (0, usize::MAX, OPAQUE_FD, Code::ERROR_UNSUPPORTED_SIZE),
            (0, 8, Type::WIN32_NT, Code::ERROR_UNSUPPORTED_FEATURE),
            (0, 8, Type(5), Code::ERROR_INVALID_ENUMERATION),
        ] {
            let (context, device, out) = (rig.context, rig.gpu.device, &mut null_mut());
            assert_eq!(
                ur!(urMemoryExportAllocExportableMemoryExp(
                    context, device, alignment, size, kind, out
                )),
                code
            );
        }
    });
}

#[test]
fn registered_memory_is_host_usm_until_it_is_unregistered() {
    on_each_queue(|rig, queue| {
        let (context, mut pages) = (rig.context, Box::new(Pages([0; _])));
        let start: *mut c_void = pages.0.as_mut_ptr().cast();
        let second = start.wrapping_byte_add(4096);
        let kind = || {
            info!(urUSMGetMemAllocInfo(context, second, ur_usm_alloc_info_t::TYPE))
                .value::<ur_usm_type_t>()
        };
        ok!(urUSMHostAllocRegisterExp(context, second, 4096, null()));
        assert_eq!(kind(), ur_usm_type_t::HOST);
        for (start, size) in
            [(start, 8192), (start, 100), (start, 0), (start.wrapping_byte_add(8), 4096)]
        {
            fails!(ERROR_INVALID_VALUE, urUSMHostAllocRegisterExp(context, start, size, null()));
        }
        fails!(ERROR_INVALID_VALUE, urUSMHostAllocUnregisterExp(context, start));

        fill(queue, second, 4096, 6);
        ok!(urUSMHostAllocUnregisterExp(context, second));
        assert_eq!((&pages.0[1023..1025], kind()), (&[0, 6][..], ur_usm_type_t::UNKNOWN));
    });
}

#[test]
fn the_last_release_frees_all_that_was_left_shared_or_mapped() {
    on_gpu(&[], |gpu| {
        let (rig, mut pages, descriptors) = (Rig::new(gpu), Pages([0; _]), open_descriptors());
        let (context, device) = (rig.context, gpu.device);
        let handle = handle!(urIPCGetMemHandleExp(context, rig.device_memory(8)));
        let opened = try_open(&rig, &handle.1).unwrap();
        let (start, memory) = (reserve(&rig, PAGE), shareable_physical(context, device));
        ok!(urVirtualMemMap(context, start, PAGE, memory, 0, READ_WRITE));
        handle!(urIPCGetPhysMemHandleExp(context, memory));
        open_event(&rig, &handle!(urIPCGetEventHandleExp(shareable_event(&rig))).1);
        let exportable =
            get!(urMemoryExportAllocExportableMemoryExp(context, device, 0, 8, OPAQUE_FD));
        let out = pages.0.as_mut_ptr().cast();
        ok!(urMemoryExportExportMemoryHandleExp(context, device, OPAQUE_FD, exportable, out));
        ok!(urUSMHostAllocRegisterExp(context, pages.0.as_mut_ptr().cast(), 4096, null()));

        ok!(urAdapterRelease(gpu.adapter));
        assert_eq!((soft_gpu::all_live(), open_descriptors()), (0, descriptors));
        ok!(urIPCCloseMemHandleExp(context, opened));
        ok!(urIPCPutMemHandleExp(context, handle.0));
        ok!(urVirtualMemUnmap(context, start, PAGE));
    });
}

#[test]
fn a_peers_kernel_reaches_opened_memory_through_a_stored_pointer() {
    with_rig(&[("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "0>1,1>0")], |rig| {
        let source = "kernel void follow(global ulong *at) { *(global int *)*at = 7; }";
        let (kernel, queue) = (
            rig.kernel_of(rig.built(source), c"follow"),
            rig.queue_on(rig.gpu.devices[1], IN_ORDER),
        );
        let follow = |target: *mut c_void| {
            queue.run(kernel, 1, &[Pointer(rig.host(&[target]).start())]);
            assert_eq!((queue.read::<i32>(target, 1), soft_gpu::breaches()), (vec![7], 0));
        };
        let handle = handle!(urIPCGetMemHandleExp(rig.context, rig.device_memory(4)));
        let opened = try_open(rig, &handle.1).unwrap();
        follow(opened);
        ok!(urIPCCloseMemHandleExp(rig.context, opened));
        ok!(urIPCPutMemHandleExp(rig.context, handle.0));
    });
}
