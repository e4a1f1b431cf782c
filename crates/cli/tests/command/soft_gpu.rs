//! What `run --soft-gpu` finds in the prefix that pip installed it into.

use std::ffi::OsStr;
use std::fs;
use std::process::Command;

use crate::support::*;

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
const LOADER: &str = "libze_loader.so.1";

/// Lays the wheel out in `prefix`, with an empty loader, and with the extra.
fn install(user: &User, prefix: &str) {
    user.write(&format!("{prefix}/lib/libintelocl.so"), "");
    let prefix = user.path(prefix);
    for folder in ["bin", "lib/ur-l0-rs"] {
        fs::create_dir(prefix.join(folder)).unwrap();
    }
    user.compile("libempty.so", "");
    fs::copy(user.path("lib/libempty.so"), prefix.join("lib/ur-l0-rs").join(LOADER)).unwrap();
    // Not copied here, since a process that another test forks would keep it open for writing.
    said(user.command("cp").arg(UR_L0_RS).arg(prefix.join("bin"))).ok();
    for name in ["ur_adapter_level_zero_rs", "ur_l0_rs_placeholder", "ze_soft_gpu"] {
        let library = testkit::built_library(name);
        let link = prefix.join("lib").join(library.file_name().unwrap());
        std::os::unix::fs::symlink(library, link).unwrap();
    }
}

fn run(user: &User, prefix: &str, arguments: &[impl AsRef<OsStr>]) -> Command {
    let mut command = user.command(user.path(prefix).join("bin/ur-l0-rs"));
    command.arg("run").args(arguments).env_remove(LIBRARY_PATH);
    command
}

fn path_of(user: &User, folders: &[&str]) -> String {
    let folders = folders.iter().map(|folder| user.path(folder).display().to_string());
    Vec::from_iter(folders).join(":") + "\n"
}

#[test]
fn the_wheels_loader_and_the_extra_come_after_the_users_folders() {
    let user = User::new();
    install(&user, "venv");
    let mut command = run(&user, "venv", &["--soft-gpu", "printenv", LIBRARY_PATH]);
    let added = path_of(&user, &["venv/lib/ur-l0-rs", "venv/lib"]);
    assert_eq!(said(&mut command).ok(), added);
    assert_eq!(said(command.env(LIBRARY_PATH, "")).ok(), added);
    assert_eq!(said(command.env(LIBRARY_PATH, "/mine")).ok(), format!("/mine:{added}"));
}

#[test]
fn a_real_gpu_keeps_the_systems_loader() {
    let user = User::new();
    install(&user, "venv");
    said(&mut run(&user, "venv", &["printenv", LIBRARY_PATH])).fails(1, "");
}

#[test]
fn a_program_keeps_the_runtime_of_its_run_path() {
    let user = User::new();
    install(&user, "venv");
    user.compile("libur_loader.so.0", "");
    let source = "#include <stdio.h>\n#include <stdlib.h>
        int main(void) { puts(getenv(\"LD_LIBRARY_PATH\")); }";
    user.write("show.c", source);
    let run_path = format!("-Wl,--enable-new-dtags,-rpath,{}", user.path("lib").display());
    said(user.command("cc").args(["show.c", "-o", "show", &run_path])).ok();
    let path = said(&mut run(&user, "venv", &["--soft-gpu", "./show"])).ok();
    assert_eq!(path, path_of(&user, &["venv/lib/ur-l0-rs", "lib", "venv/lib"]));
}

#[test]
fn a_loader_that_cannot_be_used_is_an_error_with_the_cause() {
    let user = User::new();
    install(&user, "a:b");
    said(&mut run(&user, "a:b", &["--soft-gpu", "true"])).fails(125, "colon");

    install(&user, "venv");
    user.write(&format!("venv/lib/ur-l0-rs/{LOADER}"), "");
    user.hide_from_system(LOADER);
    let mut command = run(&user, "venv", &["--soft-gpu", "true"]);
    said(command.env(LIBRARY_PATH, user.path("lib"))).fails(125, "needs a Level Zero loader");
}
