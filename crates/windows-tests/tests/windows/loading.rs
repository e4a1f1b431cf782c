//! How the libraries are found, loaded and freed.

use std::os::windows::ffi::OsStrExt;
use std::ptr::null_mut;
use std::{env, fs};

use windows_sys::Win32::System::LibraryLoader::SetDllDirectoryW;
use windows_tests::calls::{Dll, live_driver_objects};
use windows_tests::folder::*;
use windows_tests::session::Session;
use windows_tests::{call, list, ur};

const PROXY: &str = "ur_l0_rs_proxy.dll";

fn handed_out_by(proxy: Dll) -> Dll {
    Dll(call!(proxy, "ur_l0_rs_proxy_library" => extern "C" fn() -> isize, ()))
}

fn work_once() {
    let session = Session::start();
    session.work(1);
    session.end();
}

#[test]
fn the_adapter_can_be_forced_under_its_own_name() {
    let path = format!("\"{}\"", folder_of_test().join(ADAPTER).display());
    in_folder(&[("UR_ADAPTERS_FORCE_LOAD", &path)], |folder| {
        fs::rename(folder.0.join(INTELS_ADAPTER), folder.0.join(ADAPTER)).unwrap();
        folder.load_ur_loader();
        work_once();
    });
}

#[test]
fn the_loader_of_each_older_release_is_served() {
    for loader in older_loaders() {
        // The second makes it dispatch through word zero of a handle.
        for vars in [&[][..], &[("UR_ENABLE_LOADER_INTERCEPT", "1")]] {
            in_folder(vars, |folder| {
                // Up to oneAPI 2025.2, the loader looks only for this name.
                let name = folder.0.join("ur_adapter_level_zero.dll");
                fs::rename(folder.0.join(INTELS_ADAPTER), name).unwrap();
                Dll::load(&folder.add(&loader)).use_as_unified_runtime();
                work_once();
            });
        }
    }
}

#[test]
fn a_loader_of_an_unknown_release_is_refused() {
    let output = in_folder(&[], |folder| {
        replace_string(&folder.0.join(UR_LOADER), "urQueueFlush", "urQueueFlash");
        folder.load_ur_loader();
        ur!(urLoaderInit(0, null_mut()));
        let _ = list!(urAdapterGet());
        assert!(Dll::already_loaded("ze_loader.dll").is_none());
    });
    let stderr = output.stderr;
    assert!(stderr.contains("refusing to load") && stderr.contains(UR_LOADER), "{stderr}");
}

#[test]
fn a_hundred_rounds_of_load_and_free_leave_nothing_behind() {
    in_folder(&[], |folder| {
        for round in 0..100 {
            let loader = folder.load_ur_loader();
            work_once();
            loader.free();
            assert_eq!(Dll::already_loaded(UR_LOADER), None, "round {round}");
            assert_eq!(live_driver_objects(), 0, "round {round}");
        }
    });
}

/// Its callback thread and Level Zero's teardown callback would outlive it.
#[test]
fn the_adapter_is_never_unloaded() {
    in_folder(&[], |folder| {
        Dll::load(&folder.0.join(INTELS_ADAPTER)).free();
        assert!(Dll::already_loaded(INTELS_ADAPTER).is_some());
    });
}

#[test]
fn the_proxy_loads_all_first_and_hands_out_the_loader() {
    in_folder(&[], |folder| {
        let proxy = Dll::load(&folder.add(&built(PROXY)));
        assert_eq!(Some(handed_out_by(proxy)), Dll::already_loaded(UR_LOADER));
        assert!(Dll::already_loaded("ze_loader.dll").is_some());
        assert!(Dll::already_loaded(INTELS_ADAPTER).is_some());
    });
}

#[test]
fn without_a_loader_the_proxy_hands_out_the_adapter() {
    in_folder(&[], |folder| {
        fs::remove_file(folder.0.join(UR_LOADER)).unwrap();
        folder.add(&built(ADAPTER));
        handed_out_by(Dll::load(&folder.add(&built(PROXY)))).use_as_unified_runtime();
        work_once();
    });
}

#[test]
fn the_proxy_takes_nothing_from_the_current_folder() {
    in_folder(&[], |folder| {
        env::set_current_dir(&folder.0).unwrap();
        fs::create_dir("elsewhere").unwrap();
        let proxy = Dll::load(&folder.add_as(&built(PROXY), format!("elsewhere\\{PROXY}")));
        assert_eq!(handed_out_by(proxy), Dll(0));
    });
}

#[test]
fn a_decoy_in_the_current_folder_and_beside_the_adapter_loses_to_system32() {
    let output = in_folder(&[], |folder| {
        folder.add_as(&built("examples/decoy.dll"), "ze_loader.dll");
        env::set_current_dir(&folder.0).unwrap();
        // An application's own DLL folder comes before System32 in an ordinary search.
        let wide: Vec<u16> = folder.0.as_os_str().encode_wide().chain([0]).collect();
        // SAFETY: the path is a terminated wide string.
        assert_ne!(unsafe { SetDllDirectoryW(wide.as_ptr()) }, 0);
        folder.load_ur_loader();
        work_once();
    });
    assert!(!output.stdout.contains("the decoy is loaded"));
}
