//! The effect of those settings that no other topic's tests use.

use std::ptr::{null, null_mut};

use crate::common::libraries::load_ze_loader_with;
use crate::common::rig::*;
use crate::common::*;

#[test]
fn either_setting_keeps_copies_off_the_copy_engines() {
    let hint = ur_l0_sys::ze::ZE_COMMAND_QUEUE_FLAG_COPY_OFFLOAD_HINT;
    let spy = format!(
        r#"#include <stdio.h>
        struct description {{ int type; void *next; unsigned ordinal, index, flags; }};
        int zeCommandListCreateImmediate(void *context, void *device, struct description *in, void *list) {{
            fputs(in->flags & {hint} || in->next ? "list: offloads\n" : "list: plain\n", stderr);
            return REAL(zeCommandListCreateImmediate)(context, device, in, list);
        }}"#
    );
    for (setting, expected) in [
        (("UR_L0_USE_COPY_ENGINE", "0:2"), "list: offloads"),
        (("UR_L0_USE_COPY_ENGINE", "0"), "list: plain"),
        (("SYCL_PI_LEVEL_ZERO_USE_COPY_ENGINE", " Off"), "list: plain"),
        (("UR_L0_V2_FORCE_DISABLE_COPY_OFFLOAD", "ON"), "list: plain"),
    ] {
        let output = isolated(&[setting], || {
            load_ze_loader_with(&spy);
            let gpu = Gpu::start();
            let rig = Rig::new(&gpu);
            assert_eq!(rig.queue(IN_ORDER).read::<i32>(rig.host(&[7]).start(), 1), [7]);
        });
        let lists: Vec<_> =
            output.stderr.lines().filter(|line| line.starts_with("list: ")).collect();
        assert_eq!(lists, [expected], "{setting:?}");
    }
}

#[test]
fn the_allocator_setting_decides_what_is_pooled() {
    for (limits, device, shared) in
        [("", 1, 10), ("1;;device:0", 10, 10), ("1;32M; Shared:1M,4,64K", 1, 1)]
    {
        with_rig(&[("UR_L0_USM_ALLOCATOR", limits)], |rig| {
            for _ in 0..10 {
                rig.device_memory(64);
                rig.owned(get!(urUSMSharedAlloc(
                    rig.context,
                    rig.gpu.device,
                    null(),
                    null_mut(),
                    64
                )));
            }
            let calls = ["zeMemAllocDevice", "zeMemAllocShared"].map(soft_gpu::calls);
            assert_eq!(calls, [device, shared], "{limits}");
        });
    }
}

#[test]
fn the_debugging_settings_turn_on_the_trace_and_the_loaders_layers() {
    for (setting, is_traced, is_validated, counts_leaks) in [
        (("UR_L0_DEBUG", "0"), false, false, false),
        (("UR_L0_DEBUG", "1"), true, false, false),
        (("ZE_DEBUG", "1"), true, false, false),
        (("UR_L0_DEBUG", "2"), false, true, false),
        (("UR_L0_DEBUG", "-1"), true, true, false),
        (("UR_L0_LEAKS_DEBUG", "1"), false, true, true),
    ] {
        let output = with_rig(&[setting], |_| {
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            assert_eq!(maps.contains("libze_validation_layer"), is_validated, "{setting:?}");
        });
        let traces = output.stderr.contains("zeDeviceGetProperties");
        let has_table =
            format!("{}{}", output.stdout, output.stderr).contains("zeContextCreate = ");
        assert_eq!((traces, has_table), (is_traced, counts_leaks), "{setting:?}: {output:?}");
    }
}
