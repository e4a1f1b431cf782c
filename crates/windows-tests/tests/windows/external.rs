//! Win32 handles. The software GPU takes a section for memory, and for a semaphore its first word.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use ur_l0_sys::ur::{
    ur_exp_external_mem_type_t as MemoryType, ur_exp_external_semaphore_type_t as SemaphoreType,
    ur_structure_type_t as Tag, *,
};
use windows_sys::Win32::Foundation::{CloseHandle, HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::Memory::*;
use windows_sys::w;
use windows_tests::session::{SIZE, Session};
use windows_tests::{fails, get, info, ok, ur};

use crate::in_session;

fn section(size: usize, name: *const u16) -> HANDLE {
    // SAFETY: the name is null or a terminated wide string.
    unsafe { CreateFileMappingW(INVALID_HANDLE_VALUE, null(), PAGE_READWRITE, 0, size as _, name) }
}

fn words_of(section: HANDLE) -> &'static [AtomicU64] {
    // SAFETY: each section has at least `SIZE` bytes, and the view is never ended.
    unsafe {
        let view = MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, 0).Value;
        assert!(!view.is_null(), "{section:?} is no section");
        std::slice::from_raw_parts(view.cast(), SIZE / size_of::<u64>())
    }
}

fn close(handle: HANDLE) {
    // SAFETY: the handle is the test's own.
    assert_ne!(unsafe { CloseHandle(handle) }, 0, "the handle was closed already");
}

fn by_handle(handle: HANDLE) -> ur_exp_win32_handle_t {
    ur_exp_win32_handle_t { stype: Tag::EXP_WIN32_HANDLE, pNext: null(), handle }
}

fn import_memory<Link>(
    session: &Session,
    kind: MemoryType,
    link: &Link,
) -> Result<ur_exp_external_mem_handle_t, ur_result_t> {
    let (pointer, mut memory) = (std::ptr::from_ref(link).cast(), null_mut());
    let chain =
        &mut ur_exp_external_mem_desc_t { stype: Tag::EXP_EXTERNAL_MEM_DESC, pNext: pointer };
    let Session { context, device, .. } = *session;
    match ur!(urBindlessImagesImportExternalMemoryExp(
        context,
        device,
        2 * SIZE,
        kind,
        chain,
        &mut memory
    )) {
        ur_result_t::SUCCESS => Ok(memory),
        error => Err(error),
    }
}

fn import_semaphore<Link>(
    session: &Session,
    kind: SemaphoreType,
    link: &Link,
) -> Result<ur_exp_external_semaphore_handle_t, ur_result_t> {
    let chain = &mut ur_exp_external_semaphore_desc_t {
        stype: Tag::EXP_EXTERNAL_SEMAPHORE_DESC,
        pNext: std::ptr::from_ref(link).cast(),
    };
    let (&Session { context, device, .. }, mut out) = (session, null_mut());
    match ur!(urBindlessImagesImportExternalSemaphoreExp(context, device, kind, chain, &mut out)) {
        ur_result_t::SUCCESS => Ok(out),
        error => Err(error),
    }
}

#[test]
fn imported_memory_outlives_the_programs_handle() {
    in_session(&[], |session| {
        let Session { context, device, queue, .. } = *session;
        let handle = section(2 * SIZE, null());
        let words = words_of(handle);
        let memory = import_memory(session, MemoryType::WIN32_NT, &by_handle(handle)).unwrap();
        close(handle);
        let start: *mut c_void =
            get!(urBindlessImagesMapExternalLinearMemoryExp(context, device, 8, SIZE as _, memory));
        ok!(urEventRelease(session.fill(start as usize, &[0x11])));
        ok!(urQueueFinish(queue));
        assert_eq!([words[0].load(SeqCst), words[1].load(SeqCst)], [0, 0x1111_1111_1111_1111]);
        ok!(urBindlessImagesFreeMappedLinearMemoryExp(context, device, start));
        ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
    });
}

#[test]
fn exported_memory_is_a_whole_handle() {
    in_session(&[], |session| {
        let (&Session { context, device, queue, .. }, kind) = (session, MemoryType::WIN32_NT);
        let start = get!(urMemoryExportAllocExportableMemoryExp(context, device, 0, SIZE, kind));
        let mut handle = usize::MAX as HANDLE;
        let out = (&raw mut handle).cast();
        ok!(urMemoryExportExportMemoryHandleExp(context, device, kind, start, out));
        assert_eq!(handle as usize >> 32, 0);
        ok!(urEventRelease(session.fill(start as usize, &[0x22])));
        ok!(urQueueFinish(queue));
        assert_eq!(words_of(handle)[1].load(SeqCst), 0x2222_2222_2222_2222);
        ok!(urMemoryExportFreeExportableMemoryExp(context, device, start));
    });
}

/// Waits for `first`, which the test signals, and then signals `second`.
fn relay(
    session: &Session,
    semaphore: ur_exp_external_semaphore_handle_t,
    value: &AtomicU64,
    [first, second]: [u64; 2],
) {
    let Session { context, device, queue, .. } = *session;
    let waited =
        get!(urBindlessImagesWaitExternalSemaphoreExp(queue, semaphore, true, first, 0, null()));
    let status = info!(u32, urEventGetInfo(waited, ur_event_info_t::COMMAND_EXECUTION_STATUS));
    assert_ne!(status, ur_event_status_t::COMPLETE.0);
    let signalled =
        get!(urBindlessImagesSignalExternalSemaphoreExp(queue, semaphore, true, second, 0, null()));
    value.store(first, SeqCst);
    ok!(urQueueFinish(queue));
    assert_eq!(value.load(SeqCst), second);
    [waited, signalled].into_iter().for_each(|event| ok!(urEventRelease(event)));
    ok!(urBindlessImagesReleaseExternalSemaphoreExp(context, device, semaphore));
}

#[test]
fn each_type_of_semaphore_is_waited_for_and_signalled() {
    in_session(&[], |session| {
        for (kind, points) in [
            (SemaphoreType::WIN32_NT, [2, 1]),
            (SemaphoreType::TIMELINE_WIN32_NT, [5, 9]),
            (SemaphoreType::WIN32_NT_DX12_FENCE, [5, 9]),
            (SemaphoreType::WIN32_NT_DX11_FENCE, [5, 9]),
        ] {
            let handle = section(SIZE, null());
            let value = &words_of(handle)[0];
            let semaphore = import_semaphore(session, kind, &by_handle(handle)).unwrap();
            close(handle);
            relay(session, semaphore, value, points);
        }
    });
}

#[test]
fn a_semaphore_is_found_by_its_name() {
    in_session(&[], |session| {
        let name = w!("a fence named \u{3b1}");
        let value = &words_of(section(SIZE, name))[0];
        let link =
            ur_exp_win32_name_t { stype: Tag::EXP_WIN32_NAME, pNext: null(), name: name.cast() };
        let semaphore = import_semaphore(session, SemaphoreType::WIN32_NT_DX12_FENCE, &link);
        relay(session, semaphore.unwrap(), value, [1, 2]);
    });
}

#[test]
fn what_is_no_handle_is_refused() {
    in_session(&[], |session| {
        let (memory, semaphore) = (MemoryType::WIN32_NT, SemaphoreType::WIN32_NT);
        let invalid = Some(ur_result_t::ERROR_INVALID_VALUE);
        let open = section(2 * SIZE, null()) as usize;
        for handle in [0, usize::MAX, open | 1 << 40] {
            assert_eq!(import_memory(session, memory, &by_handle(handle as _)).err(), invalid);
            assert_eq!(
                import_semaphore(session, semaphore, &by_handle(handle as _)).err(),
                invalid
            );
        }
        assert_eq!(import_memory(session, memory, &by_handle(0x7ff0 as _)).err(), invalid);
        let no_name = ur_exp_win32_name_t { stype: Tag::EXP_WIN32_NAME, ..Default::default() };
        assert_eq!(import_memory(session, memory, &no_name).err(), invalid);
    });
}

#[test]
fn what_needs_linux_is_unsupported_and_not_claimed() {
    in_session(&[], |session| {
        let unsupported = Some(ur_result_t::ERROR_UNSUPPORTED_FEATURE);
        let file =
            ur_exp_file_descriptor_t { stype: Tag::EXP_FILE_DESCRIPTOR, pNext: null(), fd: 4 };
        assert_eq!(import_memory(session, MemoryType::OPAQUE_FD, &file).err(), unsupported);
        assert_eq!(import_semaphore(session, SemaphoreType::OPAQUE_FD, &file).err(), unsupported);
        fails!(
            ERROR_UNSUPPORTED_FEATURE,
            urIPCGetMemHandleExp(session.context, session.memory, &mut null_mut(), &mut 0)
        );
        for query in [
            ur_device_info_t::IPC_MEMORY_SUPPORT_EXP,
            ur_device_info_t::IPC_PHYSICAL_MEMORY_SUPPORT_EXP,
            ur_device_info_t::IPC_EVENT_SUPPORT_EXP,
        ] {
            assert_eq!(info!(u8, urDeviceGetInfo(session.device, query)), 0, "{query:?}");
        }
    });
}
