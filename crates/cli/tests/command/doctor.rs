//! Each test breaks one thing in a set-up that is well.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::*;

const LOADER: &str = "libze_loader.so.1";
const RENDER_NODE: &str = "machine/dev/dri/renderD128";

/// On a machine with an Intel GPU, where the adapter is installed.
fn doctor(user: &User) -> Command {
    user.write("machine/sys/class/drm/renderD128/device/vendor", "0x8086\n");
    user.write(RENDER_NODE, "");
    said(&mut user.ur_l0_rs(&["install", "adapters"])).ok();
    let mut command = user.ur_l0_rs(&["doctor", "--system-root", "machine"]);
    command.env(SEARCH_PATH, user.path("adapters"));
    command
}

/// The first problem, with its remedy, has each of these parts.
#[track_caller]
fn assert_finds(command: &mut Command, parts: &[&str]) {
    let said = said(command);
    let lines = said.stdout.lines().skip_while(|line| !line.starts_with("PROBLEM"));
    let problem: String = lines.take(2).collect();
    let is_named = parts.iter().all(|part| problem.contains(part));
    assert!(is_named && said.status.code() == Some(1), "{}{}", said.stdout, said.stderr);
}

#[test]
fn nothing_where_all_is_well() {
    let user = User::new();
    let report =
        said(doctor(&user).envs([("ONEAPI_DEVICE_SELECTOR", "level_zero:gpu"), ("G_DEBUG", "1")]))
            .ok();
    assert!(report.contains("[0xe202]") && report.contains("serves the release"), "{report}");
}

#[test]
fn nothing_under_any_served_release() {
    let user = User::new();
    for release in testkit::releases::served() {
        let mut command = doctor(&user);
        command.env("ONEAPI_DEVICE_SELECTOR", "level_zero:gpu").arg("--runtime");
        let report = said(command.arg(release.loader())).ok();
        assert!(report.contains("selects a Level Zero GPU"), "{report}");
        assert!(report.contains(&format!("oneAPI {}: the adapter", release.name())), "{report}");
    }
}

#[test]
fn no_level_zero_loader() {
    let user = User::new();
    user.hide_from_system(LOADER);
    let path = user.library_path(LOADER);
    assert_finds(doctor(&user).env("LD_LIBRARY_PATH", path), &["no Level Zero loader", "libze1"]);
}

/// `version` is the numbers that the loader reports, with commas between.
fn doctor_with_loader(user: &User, version: &str) -> Command {
    let source = r#"struct component { char name[64]; int specification, major, minor, patch; };
        int zelLoaderGetVersions(unsigned long *count, struct component *all) {
            if (all) *all = (struct component){"loader", 0x10002, VERSION};
            *count = 1;
            return 0;
        }
        int zeInit(int flags) { return 0x78000001; }"#;
    user.compile(LOADER, &source.replace("VERSION", version));
    let mut command = doctor(user);
    command.env("LD_LIBRARY_PATH", user.library_path(LOADER));
    command
}

#[test]
fn a_loader_that_is_too_old() {
    let user = User::new();
    let mut command = doctor_with_loader(&user, "1, 2, 43");
    assert_finds(&mut command, &["too old: it is 1.2.43", "Upgrade"]);
}

#[test]
fn debian_12s_loader_is_new_enough_though_it_reports_no_patch_number() {
    let user = User::new();
    let report = said(&mut doctor_with_loader(&user, "1, 8, 0")).stdout;
    assert!(report.contains("loader 1.8.0 works") && !report.contains("too old"), "{report}");
}

#[test]
fn no_driver() {
    let user = User::new();
    user.hide_from_system("libze_intel_gpu.so.1");
    let mut command = doctor(&user);
    command.env_remove(DRIVERS).env("LD_LIBRARY_PATH", user.library_path("libze_intel_gpu.so.1"));
    assert_finds(&mut command, &["no Level Zero driver", "libze-intel-gpu1"]);
}

/// Intel's driver fails in this way when it can open no render node.
fn doctor_whose_driver_finds_nothing(user: &User) -> Command {
    let mut command = doctor(user);
    user.compile("libze_intel_gpu.so.1", "");
    command.env_remove(DRIVERS).env("LD_LIBRARY_PATH", user.library_path("libze_intel_gpu.so.1"));
    command
}

#[test]
fn no_permission_on_the_render_node() {
    const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
    let user = User::new();
    let mut command = doctor_whose_driver_finds_nothing(&user);
    fs::set_permissions(user.path(RENDER_NODE), Permissions::from_mode(0o000)).unwrap();
    // SAFETY: one system call. It makes root obey permissions, and fails for other users.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0);
            Ok(())
        })
    };
    assert_finds(&mut command, &["no permission", "renderD128", "usermod"]);
}

#[test]
fn a_container_without_the_render_node() {
    let user = User::new();
    let mut command = doctor_whose_driver_finds_nothing(&user);
    fs::remove_file(user.path(RENDER_NODE)).unwrap();
    assert_finds(&mut command, &["renderD128 can't be opened", "--device /dev/dri"]);
}

#[test]
fn no_kernel_driver() {
    let user = User::new();
    let mut command = doctor_whose_driver_finds_nothing(&user);
    fs::remove_dir_all(user.path("machine/sys/class")).unwrap();
    user.write("machine/sys/bus/pci/devices/0000:03:00.0/vendor", "0x8086\n");
    user.write("machine/sys/bus/pci/devices/0000:03:00.0/class", "0x030000\n");
    assert_finds(&mut command, &["no kernel driver", "0000:03:00.0", "i915 or xe"]);
}

#[test]
fn a_driver_that_crashes() {
    let user = User::new();
    user.compile(LOADER, "int zeInit(int flags) { __builtin_trap(); }");
    let path = user.library_path(LOADER);
    assert_finds(doctor(&user).env("LD_LIBRARY_PATH", path), &["can't start Level Zero", "signal"]);
}

#[test]
fn an_unknown_ur_release() {
    let user = User::new();
    let mut command = doctor(&user);
    command.arg("--runtime").arg(testkit::releases::unserved_loader());
    assert_finds(
        &mut command,
        &["unknown UR release", "built by oneAPI 2025.0,", "oneAPI 2025.1, 2025.2"],
    );
}

#[test]
fn the_loaders_that_wheels_carry() {
    let (user, oldest) = (User::new(), &testkit::releases::served()[0]);
    let wheels = [
        ("bpy/lib/libur_loader.so.0", oldest.loader(), "oneAPI 2025.1: the adapter serves"),
        (
            "a.libs/libur_loader-0123abcd.so.0.10.15",
            testkit::releases::unserved_loader(),
            "2025.0,",
        ),
        ("b/libsycl.so.9", testkit::oneapi_prefix().join("lib/libsycl.so.9"), "oneAPI 2026.2: "),
    ];
    for (name, library, _) in &wheels {
        let file = user.write(&format!("env/lib/python3.12/site-packages/{name}"), "");
        fs::copy(library, file).unwrap();
    }
    let report = said(doctor(&user).env("VIRTUAL_ENV", user.path("env"))).stdout;
    for (name, _, finding) in wheels {
        assert!(report.lines().any(|it| it.contains(name) && it.contains(finding)), "{report}");
    }
}

#[test]
fn a_loader_with_intels_adapters_built_in() {
    let user = User::new();
    let mut command = doctor(&user);
    command.arg("--runtime").arg(user.sycl_with_adapters_built_in(&[]));
    assert_finds(&mut command, &["oneAPI 2026.2, has Intel's adapters built in", "ur-l0-rs run"]);
}

#[test]
fn a_selector_that_hides_the_gpu() {
    for selector in ["opencl:cpu", "level_zero:5", "*:*;!level_zero:*"] {
        let user = User::new();
        let parts = ["ONEAPI_DEVICE_SELECTOR", selector, "hides every"];
        assert_finds(doctor(&user).env("ONEAPI_DEVICE_SELECTOR", selector), &parts);
    }
}

#[test]
fn an_affinity_mask_that_hides_the_gpu() {
    let user = User::new();
    assert_finds(doctor(&user).env("ZE_AFFINITY_MASK", "3"), &[r#"ZE_AFFINITY_MASK="3" hides 1"#]);
}

#[test]
fn intels_adapter_in_place_of_ours() {
    let (user, intels) = (User::new(), testkit::oneapi_prefix().join("lib"));
    let both = format!("{},{}", intels.display(), user.path("adapters").display());
    assert_finds(doctor(&user).env(SEARCH_PATH, both), &["zero.so.0 shadows this adapter"]);
    assert_finds(doctor(&user).env_remove(SEARCH_PATH), &["is not set", "ur-l0-rs install"]);
    let forced = intels.join("libur_adapter_level_zero_v2.so.0");
    assert_finds(doctor(&user).env("UR_ADAPTERS_FORCE_LOAD", forced), &["keeps this adapter from"]);
}

#[test]
fn a_search_path_written_as_path_is() {
    let user = User::new();
    assert_finds(doctor(&user).env(SEARCH_PATH, "/a:/b"), &["the UR loader ignores", "commas"]);
}

#[test]
fn a_mistyped_setting() {
    let user = User::new();
    assert_finds(doctor(&user).env("UR_L0_BATCH_SIZE", "lots"), &["\"lots\"", "a whole number"]);
    for name in ["UR_LO_BATCH_SIZE", "ur_l0_batch_size"] {
        assert_finds(doctor(&user).env(name, "8"), &[name, "Did you mean UR_L0_BATCH_SIZE?"]);
    }
}

#[test]
fn intels_other_variables_are_noted_as_in_the_log_and_are_no_problem() {
    let user = User::new();
    let names = ["SYCL_USM_HOSTPTR_IMPORT", "UR_L0_COPY_BATCH_SIZE", "UR_LOADER_USE_LEVEL_ZERO_V2"];
    let mut command = doctor(&user);
    command.env_remove("SYCL_UR_USE_LEVEL_ZERO_V2").env("UR_L0_USE_DRIVER_INORDER_LISTS", "0");
    let report = said(command.envs(names.map(|name| (name, "0")))).ok();
    let noted = report.lines().filter_map(|line| {
        line.strip_prefix("note")?.trim().strip_suffix(" has no effect on this adapter")
    });
    assert_eq!(noted.collect::<Vec<_>>(), names);
}

#[test]
fn a_library_that_crashes_at_exit() {
    let user = User::new();
    user.compile(
        "libfaulty.so",
        "__attribute__((destructor)) void end(void) { __builtin_trap(); }",
    );
    let mut command = doctor(&user);
    let report = said(command.env("LD_PRELOAD", user.path("lib/libfaulty.so"))).stdout;
    assert!(
        report.contains("PROBLEM  Level Zero starts, but at exit the process ended with signal"),
        "{report}"
    );
}
