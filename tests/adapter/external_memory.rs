//! Memory imported by its file descriptor, and mapped as USM.

use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use testkit::open_descriptors;
use ur_l0_sys::ur::*;

use crate::common::external::*;
use crate::common::rig::Argument::{Int, Pointer};
use crate::common::rig::{IN_ORDER, Rig, on_each_queue, with_rig};
use crate::common::soft_gpu;

#[test]
fn mappings_outlive_the_handle_and_their_commands() {
    on_each_queue(|rig, queue| {
        let (context, device, add) = (rig.context, rig.gpu.device, rig.kernel(c"add"));
        queue.run(add, 1, &[Pointer(rig.host(&[0]).start()), Int(0)]);
        let (descriptors, allocations) = (open_descriptors(), soft_gpu::live("allocation"));
        let file = memory_file(&[1; 16]);
        let memory = import_memory(rig, &file.try_clone().unwrap());
        let parts = [0, 8, 8].map(|offset| {
            get!(urBindlessImagesMapExternalLinearMemoryExp(context, device, offset, 4, memory))
        });
        ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
        assert_eq!(soft_gpu::live("allocation"), allocations + 1);

        for (part, amount) in parts.into_iter().zip([1, 2, 4]) {
            ok!(urEventRelease(queue.launch(add, 1, &[Pointer(part), Int(amount)], &[])));
            ok!(urBindlessImagesFreeMappedLinearMemoryExp(context, device, part));
            queue.finish();
        }
        assert_eq!(contents(&file), [2, 1, 1, 1, 1, 1, 1, 1, 7, 1, 1, 1, 1, 1, 1, 1]);
        fails!(
            ERROR_INVALID_VALUE,
            urBindlessImagesFreeMappedLinearMemoryExp(context, device, parts[1])
        );
        drop(file);
        assert_eq!((open_descriptors(), soft_gpu::live("allocation")), (descriptors, allocations));
    });
}

#[test]
fn exported_memory_can_be_imported_again() {
    with_rig(&[], |rig| {
        let (context, device, queue) = (rig.context, rig.gpu.device, rig.queue(IN_ORDER));
        let original =
            get!(urMemoryExportAllocExportableMemoryExp(context, device, 0, 64, OPAQUE_FD));
        let mut descriptor = -1;
        let out = (&raw mut descriptor).cast();
        ok!(urMemoryExportExportMemoryHandleExp(context, device, OPAQUE_FD, original, out));
        let memory = try_import_memory(rig, descriptor, OPAQUE_FD, 64).unwrap();
        let alias =
            get!(urBindlessImagesMapExternalLinearMemoryExp(context, device, 0, 64, memory));
        let kind = info!(urUSMGetMemAllocInfo(context, alias, ur_usm_alloc_info_t::TYPE));
        assert_eq!(kind.value::<ur_usm_type_t>(), ur_usm_type_t::DEVICE);

        queue.run(rig.kernel(c"add"), 16, &[Pointer(alias), Int(5)]);
        assert_eq!(queue.read::<i32>(original, 16), [5; 16]);
        ok!(urBindlessImagesFreeMappedLinearMemoryExp(context, device, alias));
        ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
        ok!(urMemoryExportFreeExportableMemoryExp(context, device, original));
    });
}

#[test]
fn memory_that_was_imported_without_a_size_is_mapped_as_far_as_asked() {
    with_rig(&[], |rig| {
        let (context, device, file) = (rig.context, rig.gpu.device, memory_file(&[1; 12]));
        let memory = try_import_memory(rig, file.as_raw_fd(), OPAQUE_FD, 0).unwrap();
        let parts = [0, 8].map(|offset| {
            get!(urBindlessImagesMapExternalLinearMemoryExp(context, device, offset, 4, memory))
        });
        for size in [0, u64::MAX] {
            fails!(
                ERROR_INVALID_SIZE,
                urBindlessImagesMapExternalLinearMemoryExp(
                    context,
                    device,
                    0,
                    size,
                    memory,
                    &mut null_mut()
                )
            );
        }
        for (part, amount) in parts.into_iter().zip([1, 2]) {
            rig.queue(IN_ORDER).run(rig.kernel(c"add"), 1, &[Pointer(part), Int(amount)]);
            ok!(urBindlessImagesFreeMappedLinearMemoryExp(context, device, part));
        }
        assert_eq!(contents(&file), [2, 1, 1, 1, 1, 1, 1, 1, 3, 1, 1, 1]);
        ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
    });
}

#[test]
fn bad_input_is_refused() {
    use {ur_exp_external_mem_type_t as Type, ur_result_t as Code};
    with_rig(&[], |rig| {
        let (context, device, file) = (rig.context, rig.gpu.device, memory_file(&[0; 16]));
        for (descriptor, kind, size, code) in [
            (-1, OPAQUE_FD, 16, Code::ERROR_INVALID_VALUE),
            (file.as_raw_fd(), Type::DMA_BUF, 16, Code::ERROR_UNSUPPORTED_FEATURE),
            (file.as_raw_fd(), Type::WIN32_NT, 16, Code::ERROR_UNSUPPORTED_FEATURE),
            (file.as_raw_fd(), ur_exp_external_mem_type_t(9), 16, Code::ERROR_INVALID_ENUMERATION),
        ] {
            assert_eq!(try_import_memory(rig, descriptor, kind, size), Err(code));
        }
        let supports = |kind| get!(urBindlessImagesSupportsImportingHandleTypeExp(device, kind));
        assert_eq!(
            [OPAQUE_FD, Type::DMA_BUF, Type::WIN32_NT].map::<_, ur_bool_t>(supports),
            [1, 0, 0]
        );

        let (memory, other) = (import_memory(rig, &file), Rig::new(rig.gpu));
        for (context, offset, size, code) in [
            (context, 9, 8, Code::ERROR_INVALID_VALUE),
            (context, u64::MAX, 2, Code::ERROR_INVALID_VALUE),
            (other.context, 0, 8, Code::ERROR_INVALID_CONTEXT),
        ] {
            let out = &mut null_mut();
            assert_eq!(
                ur!(urBindlessImagesMapExternalLinearMemoryExp(
                    context, device, offset, size, memory, out
                )),
                code
            );
        }
        ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
    });
}

#[test]
fn a_mapping_closes_no_file_of_the_programs_whether_or_not_the_driver_closes_its_descriptor() {
    for version in ["1.14.37435", "1.15.39122"] {
        with_rig(&[("SOFT_GPU_DRIVER_VERSION", version)], |rig| {
            let (context, device, file) = (rig.context, rig.gpu.device, memory_file(&[1; 16]));
            let (descriptors, memory) = (open_descriptors(), import_memory(rig, &file));
            for _ in 0..2 {
                let start =
                    get!(urBindlessImagesMapExternalLinearMemoryExp(context, device, 0, 4, memory));
                // One of these gets the number that the driver may have closed.
                let others = [2, 3, 4].map(|byte| memory_file(&[byte; 16]));
                assert_eq!(rig.queue(IN_ORDER).read::<u8>(start, 4), [1; 4]);
                ok!(urBindlessImagesFreeMappedLinearMemoryExp(context, device, start));
                assert_eq!(others.map(|other| contents(&other)[0]), [2, 3, 4]);
            }
            ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
            assert_eq!(open_descriptors(), descriptors);
        });
    }
}
