use crate::support::*;

#[test]
fn it_passes_on_a_gpu_that_reorders_all_that_it_may() {
    for preset in ["bmg", "tgllp"] {
        let vars = [("SOFT_GPU_PRESET", preset), ("SOFT_GPU_SEED", "1")];
        let report = said(User::new().ur_l0_rs(&["selftest"]).envs(vars)).ok();
        assert!(report.ends_with("30 of 30 checks passed.\n"), "{report}");
        assert!(report.contains(preset) && !report.contains("soft-gpu: "), "{report}");
    }
}

#[test]
fn it_tells_a_wrong_result_from_a_crash_and_goes_on() {
    let user = User::new();
    let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap();
    let mut real = std::env::split_paths(&inherited).map(|folder| folder.join("libze_loader.so.1"));
    let real = real.find(|file| file.exists()).unwrap();
    // A loader whose fills write zeros, and which crashes on reading an event's times.
    user.write(
        "lib/faulty.c",
        r#"#define _GNU_SOURCE
           #include <dlfcn.h>
           typedef int Fill(void *, void *, const void *, long, long, void *, int, void *);
           int zeCommandListAppendMemoryFill(void *list, void *to, const void *pattern, long width,
                                             long size, void *signal, int count, void *waits) {
               static const char zeros[128];
               Fill *real = dlsym(RTLD_NEXT, "zeCommandListAppendMemoryFill");
               return real(list, to, zeros, width, size, signal, count, waits);
           }
           int zeEventQueryKernelTimestamp(void) { __builtin_trap(); }"#,
    );
    let mut bytes = std::fs::read(real).unwrap();
    let (name, other) = (b"\0libze_loader.so.1\0", b"\0libze_hidden.so.1\0");
    let place = bytes.windows(name.len()).position(|window| window == name).unwrap();
    bytes[place..][..other.len()].copy_from_slice(other);
    std::fs::write(user.path("lib/libze_hidden.so.1"), bytes).unwrap();
    let link = "-shared -fPIC -o lib/libze_loader.so.1 lib/faulty.c -Wl,--no-as-needed";
    said(user.command("cc").args(link.split(' ')).arg("lib/libze_hidden.so.1")).ok();

    let path = [user.path("lib").into_os_string(), inherited].join(":".as_ref());
    let said = said(user.ur_l0_rs(&["selftest"]).env("LD_LIBRARY_PATH", path));
    assert_eq!(said.status.code(), Some(1));
    for part in [
        "FAILED  fills: 16384 of 16384 elements are wrong; element 0 is 0, not 7",
        "FAILED  profiling: the process ended with signal",
        "24 of 30 checks passed.",
    ] {
        assert!(said.stdout.contains(part), "{}", said.stdout);
    }
}

#[test]
fn without_a_gpu_it_fails() {
    let user = User::new();
    said(user.ur_l0_rs(&["selftest"]).env("ZE_AFFINITY_MASK", "7")).fails(1, "`ur-l0-rs doctor`");
}

#[test]
fn a_driver_that_crashes_as_it_starts_still_leaves_a_report() {
    let user = User::new();
    let source = r#"#include <stdio.h>
        __attribute__((constructor)) void start(void) { fputs("no way\n", stderr); __builtin_trap(); }"#;
    user.compile("libfaulty.so", source);
    let said = said(user.ur_l0_rs(&["selftest"]).env(DRIVERS, user.path("lib/libfaulty.so")));
    said.fails(1, r#"after "no way""#);
    assert!(said.stdout.contains("libfaulty.so"), "{said:#?}");
}
