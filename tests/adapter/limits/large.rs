//! Commands that are sound, but that Intel's driver gets wrong without a word. The software GPU
//! reports those. Its memory is only reserved, so gigabytes cost nothing until they are touched.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::{ur_result_t as Code, *};

use crate::command_buffers::support::{PLAIN, Ties, UPDATABLE, Update};
use crate::common::images::{origin, region};
use crate::common::libraries::load_ze_loader_with;
use crate::common::rig::Argument::*;
use crate::common::rig::*;
use crate::common::{Gpu, isolated, soft_gpu};
use crate::virtual_memory::reserve;

const GIB: usize = 1 << 30;
const LARGE_GPU: [(&str, &str); 2] = [("SOFT_GPU_PRESET", "pvc"), ("SOFT_GPU_SEED", "1")];

#[test]
fn a_fill_past_4_gib_goes_in_pieces_unless_its_pattern_is_one_byte() {
    with_rig(&LARGE_GPU, |rig| {
        let (data, commands) = (rig.device_memory(5 * GIB), rig.commands(PLAIN));
        commands.fill(data, &[1, 2], 5 * GIB);
        assert_eq!(soft_gpu::calls("zeCommandListAppendMemoryFill"), 3);
        commands.fill(data, &[-1], 5 * GIB);
        assert_eq!(soft_gpu::calls("zeCommandListAppendMemoryFill"), 4);
    });
}

#[test]
fn a_rectangle_that_spans_4_gib_or_starts_past_them_is_copied_right() {
    with_rig(&LARGE_GPU, |rig| {
        let (queue, data) = (rig.queue(OUT_OF_ORDER), rig.device_memory(6 * GIB));
        let buffer = get!(urMemBufferCreateWithNativeHandle(data as usize, rig.context, null()));
        let host = rig.host(&Vec::from_iter(1..=9)).start();
        for (start, row, slice) in [(0, GIB / 2, 2 * GIB), (5 * GIB, 16, 64), (4 * GIB - 4, 8, 32)]
        {
            let (at, zero, size) =
                (origin([start as u64, 0, 0]), origin([0; 3]), region([4, 3, 3]));
            let written = get!(urEnqueueMemBufferWriteRect(
                queue.0,
                buffer,
                false,
                at,
                zero,
                size,
                row,
                slice,
                0,
                0,
                host,
                0,
                null()
            ));
            ok!(urEventWait(1, &rig.keep(written)));
            for index in 0..9 {
                let place = data.wrapping_byte_add(start + index % 3 * row + index / 3 * slice);
                assert_eq!(queue.read::<i32>(place, 1), [index as i32 + 1], "from {start}");
            }
        }
        ok!(urMemRelease(buffer));
    });
}

#[test]
fn an_update_is_held_to_the_local_memory_and_the_required_group_size() {
    with_rig(&[], |rig| {
        let source = "__attribute__((reqd_work_group_size(4, 1, 1)))
                      kernel void two(local int *a, local int *b) { *a = *b; }";
        let (kernel, commands) =
            (rig.kernel_of(rig.built(source), c"two"), rig.commands(UPDATABLE));
        let command = commands.launch(kernel, 8, &[Local(4), Local(4)], Ties::default()).command;
        let name = ur_device_info_t::LOCAL_MEM_SIZE;
        let all = info!(urDeviceGetInfo(rig.gpu.device, name)).value::<u64>() as usize;
        let code = commands.finalize().try_update(&[Update::of(command, &[(0, Local(all))])]);
        assert_eq!(code, Code::ERROR_OUT_OF_RESOURCES);
        let sizes = soft_gpu::calls("zeKernelSetGroupSize");
        let code = commands.try_update(&[Update { local: Some(2), ..Update::of(command, &[]) }]);
        assert_eq!(code, Code::ERROR_INVALID_WORK_GROUP_SIZE);
        assert_eq!(soft_gpu::calls("zeKernelSetGroupSize"), sizes);
    });
}

#[test]
fn memory_that_the_driver_left_unaligned_is_given_back() {
    isolated(&[], || {
        load_ze_loader_with(
            "int zeMemAllocHost(void *context, void *how, size_t size, size_t align, char **out) {
                 int result = REAL(zeMemAllocHost)(context, how, size + 64, align, out);
                 *out += 64;
                 return result;
             }
             int zeMemFree(void *context, char *start) {
                 return REAL(zeMemFree)(context, start - 64);
             }",
        );
        let gpu = Gpu::start();
        let rig = Rig::new(&gpu);
        let description = ur_usm_desc_t { align: 1 << 16, ..Default::default() };
        let out: *mut *mut c_void = &mut null_mut();
        fails!(
            ERROR_UNSUPPORTED_ALIGNMENT,
            urUSMHostAlloc(rig.context, &description, null_mut(), 8, out)
        );
        assert_eq!(soft_gpu::live("allocation"), 0);
    });
}

#[test]
fn a_mapping_that_the_driver_cannot_make_resident_is_taken_back() {
    const PAGE: usize = 2 << 20;
    const RIGHTS: u32 = UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE;
    isolated(&[], || {
        load_ze_loader_with(
            "int zeVirtualMemMap(void *in, void *at, size_t size, void *of, size_t from, int rights) {
                 static int calls;
                 int result = REAL(zeVirtualMemMap)(in, at, size, of, from, rights);
                 return calls++ ? result : 0x70000003;
             }",
        );
        let gpu = Gpu::start();
        let rig = Rig::new(&gpu);
        let (context, start) = (rig.context, reserve(&rig, PAGE));
        let physical = get!(urPhysicalMemCreate(context, gpu.device, PAGE, null()));
        fails!(
            ERROR_OUT_OF_DEVICE_MEMORY,
            urVirtualMemMap(context, start, PAGE, physical, 0, RIGHTS)
        );
        ok!(urVirtualMemMap(context, start, PAGE, physical, 0, RIGHTS));
        ok!(urPhysicalMemRelease(physical));
    });
}
