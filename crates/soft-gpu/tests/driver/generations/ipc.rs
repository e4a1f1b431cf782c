//! How IPC handles go stale, or open the wrong memory.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};

use testkit::{message_from_first_process, second_process};

use super::*;

#[test]
fn the_free_of_another_small_allocation_closes_its_pools_descriptor() {
    let (bmg, old_driver) = (("SOFT_GPU_PRESET", "bmg"), ("SOFT_GPU_DRIVER_VERSION", "1.6.33578"));
    for (setting, size, handles, is_stale) in [
        (bmg, 8, 1, true),
        (bmg, 8, 2, false),
        (bmg, 3 << 20, 1, false),
        (("SOFT_GPU_PRESET", "lnl"), 2 << 20, 1, true),
        (("SOFT_GPU_PRESET", "dg2"), 8, 1, false),
        (("SOFT_GPU_PRESET", "pvc"), 8, 1, false),
        (old_driver, 8, 1, false),
    ] {
        correct(&[setting], |gpu| {
            let [shared, other] = [(); 2].map(|()| gpu.device_memory(size));
            let handles: Vec<ze_ipc_mem_handle_t> =
                Vec::from_iter((0..handles).map(|_| get!(zeMemGetIpcHandle(gpu.context, shared))));
            ok!(zeMemFree(gpu.context, other));
            let code =
                ze!(zeMemOpenIpcHandle(gpu.context, gpu.device, handles[0], 0, &mut null_mut()));
            assert_eq!(code, if is_stale { Code::ERROR_INVALID_ARGUMENT } else { Code::SUCCESS });
        });
    }
}

#[test]
fn opening_a_descriptor_number_that_stood_for_other_memory_is_a_breach() {
    breaching(&[], &["stood for earlier"], |gpu| {
        if let Some(path) = message_from_first_process() {
            return open_each_handle(gpu, UnixStream::connect(OsStr::from_bytes(&path)).unwrap());
        }
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("handles");
        let listener = UnixListener::bind(&path).unwrap();
        let importer = second_process(path.as_os_str().as_bytes());
        let (mut stream, _) = listener.accept().unwrap();
        for _ in 0..2 {
            let start = gpu.device_memory(8);
            let handle: ze_ipc_mem_handle_t = get!(zeMemGetIpcHandle(gpu.context, start));
            stream.write_all(&handle.data.map(|byte| byte as u8)).unwrap();
            stream.read_exact(&mut [0]).unwrap();
            ok!(zeMemFree(gpu.context, start));
        }
        drop(stream);
        importer.join();
    });
}

fn open_each_handle(gpu: Gpu, mut stream: UnixStream) {
    let mut bytes = [0; 64];
    while stream.read_exact(&mut bytes).is_ok() {
        let handle = ze_ipc_mem_handle_t { data: bytes.map(|byte| byte as _) };
        let start = get!(zeMemOpenIpcHandle(gpu.context, gpu.device, handle, 0));
        ok!(zeMemCloseIpcHandle(gpu.context, start));
        stream.write_all(&[0]).unwrap();
    }
}
