//! A machine whose System32 has no `ze_loader.dll`, where an ordinary search would go on.

#![cfg(windows)]

use std::ffi::CStr;
use std::{env, fs, ptr};

use windows_tests::calls::Dll;
use windows_tests::command::{exits_with, ur_l0_rs};
use windows_tests::folder::{Folder, UR_LOADER, built, folder_of_test, in_folder};
use windows_tests::session::start_adapter;
use windows_tests::{list, ur};

/// Whether the decoy was loaded from the adapter's folder, which is also current and on PATH.
fn loads_decoy(body: impl FnOnce(&Folder)) -> bool {
    let output = in_folder(&[("PATH", folder_of_test().to_str().unwrap())], |folder| {
        folder.add_as(&built("examples/decoy.dll"), "ze_loader.dll");
        env::set_current_dir(&folder.0).unwrap();
        body(folder);
    });
    output.stdout.contains("the decoy is loaded")
}

#[test]
fn an_ordinary_search_finds_the_decoy() {
    // SAFETY: the decoy only prints.
    assert!(loads_decoy(|_| drop(unsafe { libloading::Library::new("ze_loader.dll") })));
}

#[test]
fn the_adapter_ignores_the_decoy_and_says_why_it_has_no_platforms() {
    assert!(!loads_decoy(|folder| {
        folder.load_ur_loader();
        let adapter = start_adapter();
        assert!(list!(urPlatformGet(adapter)).is_empty());
        let mut message = ptr::null();
        ur!(urAdapterGetLastError(adapter, &mut message, &mut 0));
        // SAFETY: the adapter's message is a C string.
        let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
        assert!(message.contains("the Level Zero loader can't be opened"), "{message}");
    }));
}

#[test]
fn the_proxy_ignores_the_decoy_and_still_loads() {
    assert!(!loads_decoy(|folder| {
        Dll::load(&folder.add(&built("ur_l0_rs_proxy.dll")));
        assert!(Dll::already_loaded("ur_loader_shared.dll").is_some());
    }));
}

#[test]
fn doctor_ignores_the_decoy_and_names_the_missing_loader() {
    loads_decoy(|folder| {
        fs::remove_file(folder.0.join(UR_LOADER)).unwrap();
        let stdout = exits_with(1, &mut ur_l0_rs(["doctor"])).stdout;
        assert!(stdout.contains("there is no Level Zero loader (ze_loader.dll: "), "{stdout}");
        assert!(stdout.contains("no oneAPI runtime was found"), "{stdout}");
    });
}
