use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::support::*;

const V2_NAME: &str = "libur_adapter_level_zero_v2.so.0";

fn names_in(user: &User, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(user.path(folder)).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn the_stock_loader_lists_each_gpu_once_through_us_beside_the_cpu() {
    let user = User::new();
    // Intel's two adapters choose between themselves by this variable.
    for (folder, use_v2) in
        [("my adapters", None), ("my adapters", Some("0")), ("it's a:b", Some("1"))]
    {
        let advice = said(&mut user.ur_l0_rs(&["install", folder])).ok();
        let script = format!("{}; exec python -c \"$0\"", advice.lines().last().unwrap());
        let mut shell = user.command("sh");
        shell.args(["-c", &script, LIST_DEVICES]).env("SOFT_GPU_CARDS", "2");
        assert_eq!(
            said(shell.envs(use_v2.map(|value| ("SYCL_UR_USE_LEVEL_ZERO_V2", value)))).ok(),
            "level_zero:gpu:0 level_zero:gpu:1 opencl:cpu:0 libur_adapter_level_zero_rs.so\n"
        );
    }
}

#[test]
fn uninstalling_takes_only_our_files_and_can_be_repeated() {
    let user = User::new();
    user.write("a b/notes", "mine");
    for action in ["install", "install", "uninstall", "uninstall"] {
        said(&mut user.ur_l0_rs(&[action, "a b"])).ok();
        assert_eq!(names_in(&user, "a b").len(), if action == "install" { 5 } else { 1 });
    }
    assert_eq!(names_in(&user, "a b"), ["notes"]);
}

/// Release 4076858 left the same four names, and a placeholder with only these two exports.
#[test]
fn the_first_releases_folder_is_upgraded_and_uninstalled() {
    let (user, placeholder) = (User::new(), "libur_l0_rs_placeholder.so");
    let source = r#"int urGetAdapterProcAddrTable(void) { return 1; }
        const char *ur_l0_rs_version(void) { return "0.1.0"; }"#;
    user.compile(placeholder, source);
    let [old, installed] = ["lib", "old"].map(|folder| user.path(folder).join(placeholder));
    for (action, names) in [("install", 4), ("uninstall", 0)] {
        said(&mut user.ur_l0_rs(&["install", "old"])).ok();
        let current = fs::read(&installed).unwrap();
        fs::copy(&old, &installed).unwrap();
        said(&mut user.ur_l0_rs(&[action, "old"])).ok();
        assert_eq!(names_in(&user, "old").len(), names);
        assert!(names == 0 || fs::read(&installed).unwrap() == current);
    }
}

#[test]
fn a_file_that_is_not_ours_is_neither_replaced_nor_removed() {
    let intels = testkit::oneapi_prefix().join("lib").join(V2_NAME);
    for (name, is_link) in
        [(V2_NAME, false), (V2_NAME, true), ("libur_adapter_level_zero_rs.so", false)]
    {
        let user = User::new();
        let file = user.path(name);
        match is_link {
            true => std::os::unix::fs::symlink(&intels, &file).unwrap(),
            false => drop(fs::copy(&intels, &file).unwrap()),
        }
        said(&mut user.ur_l0_rs(&["install", "."])).fails(1, "is not ours");
        said(&mut user.ur_l0_rs(&["uninstall", "."])).fails(0, "leaving");
        assert_eq!(names_in(&user, "."), [name]);
        assert!(fs::read(file).unwrap() == fs::read(&intels).unwrap());
    }
}

#[test]
fn a_folder_that_the_loader_cannot_be_told_of_is_refused() {
    let user = User::new();
    for (folder, cause) in [("a,b", "has a comma"), ("$LIB/a", "$LIB"), ("a${ORIGIN}b", "$ORIGIN")]
    {
        said(&mut user.ur_l0_rs(&["install", folder])).fails(1, cause);
        assert!(!user.path(folder).exists());
    }
}

#[test]
fn the_printed_line_works_for_any_bytes_and_doctor_agrees() {
    let user = User::new();
    let load = "import dpctl; dpctl.get_devices(); print(open('/proc/self/maps', 'rb').read())";
    let names: [&[u8]; _] =
        [b"caf\xe9", b"\xff'\"a:b\xfe\n", b"\r\t\x1b[0m %s \\377 `id` $LIBS ! \xc3\xa9"];
    for name in names.map(OsStr::from_bytes) {
        let advice = user.ur_l0_rs(&["install"]).arg(name).output().unwrap().stdout;
        // What a terminal shows, so that it can be copied.
        let advice = String::from_utf8(advice).unwrap();
        let line = &advice[advice.find("export ").unwrap()..];
        assert!(!line.contains(|it: char| it.is_control() && it != '\n'), "{line:?}");

        let after_line = |command: &str| {
            let script = format!("{line}{command}");
            said(user.command("sh").args(["-c", &script, load, UR_L0_RS])).ok()
        };
        assert!(after_line(r#""$1" doctor"#).contains("leads programs to this adapter"));
        let maps = after_line(r#"python -c "$0""#);
        assert!(maps.contains("/libur_adapter_level_zero_rs.so") && !maps.contains("zero_v2.so"));
        said(user.ur_l0_rs(&["uninstall"]).arg(name)).ok();
        assert_eq!(fs::read_dir(user.path(name)).unwrap().count(), 0);
    }
}
