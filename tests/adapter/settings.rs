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

/// The lines of the log that name a variable as having no effect.
fn logged_as_without_effect(names: &[&str]) -> Vec<String> {
    let mut vars: Vec<_> = names.iter().map(|name| (*name, "0")).collect();
    vars.push(("UR_LOG_LEVEL_ZERO", "level:warning"));
    let log = on_gpu(&vars, |_| ()).stderr;
    let name = |line: &str| {
        let line = line.strip_prefix("<LEVEL_ZERO>[WARNING]: ")?;
        Some(line.strip_suffix(" has no effect on this adapter")?.to_owned())
    };
    log.lines().filter_map(name).collect()
}

#[test]
fn each_variable_in_intels_adapters_is_in_the_manual_or_gets_a_line_in_the_log() {
    /// SYCL's own, which Intel's adapters only have in code that they share with UR's loader.
    const NOT_THE_ADAPTERS: [&str; 2] = ["SYCL_PI_TRACE", "SYCL_UR_TRACE"];
    let libraries = ["lib/libur_adapter_level_zero.so.0", "lib/libur_adapter_level_zero_v2.so.0"]
        .map(|file| std::fs::read(testkit::oneapi_prefix().join(file)).unwrap());
    let is_variable = |text: &&str| {
        ["UR_L0_", "SYCL_", "UR_LOADER_USE_", "ZE_MAX_NUMBER_"]
            .iter()
            .any(|it| text.starts_with(it))
            && text.chars().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == '_')
            && !NOT_THE_ADAPTERS.contains(text)
    };
    let strings = libraries.iter().flat_map(|bytes| bytes.split(|byte| *byte == 0));
    let mut names: Vec<_> = strings.flat_map(str::from_utf8).filter(is_variable).collect();
    names.sort();
    names.dedup();
    assert!(names.len() > 50, "{names:?}");

    let logged = logged_as_without_effect(&names);
    let manual = include_str!("../../docs/guide/settings.md");
    names.retain(|name| {
        !manual.contains(&format!("| `{}` |", name.replace("SYCL_PI_LEVEL_ZERO_", "UR_L0_")))
    });
    assert_eq!(logged, names);
}

#[test]
fn the_log_goes_to_the_very_file_that_is_named() {
    use std::os::unix::ffi::OsStrExt;
    for (before, after) in [("", ""), ("'", "'"), (" \"", "\" ")] {
        isolated(&[("BEFORE", before)], || {
            let folder = tempfile::TempDir::new().unwrap();
            let file = folder.path().join(std::ffi::OsStr::from_bytes(b"a:b,\xe9.log"));
            let parts = [
                "level:info;output:file,".as_ref(),
                before.as_ref(),
                file.as_os_str(),
                after.as_ref(),
            ];
            let setting: std::ffi::OsString = parts.into_iter().collect();
            // SAFETY: nothing else runs in this process yet.
            unsafe { std::env::set_var("UR_LOG_LEVEL_ZERO", setting) };
            Gpu::start();
            assert!(std::fs::read_to_string(file).unwrap().contains("[INFO]: driver"));
        });
    }
}
