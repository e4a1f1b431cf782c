//! The tables agree with Intel's real loaders, and any other loader gets none of them.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use libloading::Library;
use testkit::releases::{served, unserved_loader};
use ur_l0_sys::ur::{ur_result_t as Code, *};

use super::{THROUGH_WORD_ZERO, served_in, under};
use crate::common::rig::{IN_ORDER, Rig};
use crate::common::*;

/// The caller cleans up, so any number of arguments fits.
type AnyEntryPoint = unsafe extern "C" fn(usize, ...) -> Code;

fn find(library: &Library, name: &str) -> AnyEntryPoint {
    // SAFETY: every argument of an entry point is an integer or a pointer, or a structure of them.
    *unsafe { library.get(name) }.expect(name)
}

/// A loader dispatches on one of the first two arguments, and may write through a later one.
fn call_with(function: AnyEntryPoint, handle: usize) -> Code {
    let (h, n) = (handle, 0usize);
    // SAFETY: null must be refused, and the other handle leads to a function that reads nothing.
    unsafe { function(h, h, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n) }
}

/// The name that the adapter gives a function when it refuses null arguments.
fn own_name(function: AnyEntryPoint) -> String {
    assert_ne!(call_with(function, 0), Code::SUCCESS);
    last_error().split(':').next().unwrap().into()
}

/// Those that take a handle.
fn entry_points(release: &testkit::releases::Release) -> Vec<String> {
    let mut names = header::entry_points_in(&release.header("ur_api_funcs.def"));
    names.retain(|name| !name.starts_with("urLoader") && name != "urAdapterGet");
    assert!(names.len() >= 190);
    names
}

#[test]
fn each_function_of_each_loader_reaches_its_own_handler() {
    for release in served() {
        under(&release, &[], || {
            start_adapter();
            for name in entry_points(&release) {
                assert_eq!(own_name(find(&UR_LOADER, &name)), name);
            }
        });
    }
}

/// A handle whose table tells which of its entries a loader calls. Its first word is the table, so
/// it also serves as an array of such handles.
fn probe() -> (Library, usize) {
    let entries: String = (1..512).map(|i| format!("int f{i}(void) {{ return {i}; }}")).collect();
    let table: String = (1..512).map(|i| format!(", f{i}")).collect();
    let library =
        libraries::compile(&format!("{entries} void *probe[] = {{ probe{table} }};"), &[]);
    let address = find(&library, "probe") as usize;
    (library, address)
}

/// Earlier loaders wrap each handle instead, and call through the tables that they were given.
#[test]
fn so_it_does_through_word_zero_of_a_handle() {
    for release in served_in((2025, 3)..) {
        under(&release, &[THROUGH_WORD_ZERO], || {
            let (adapter, (_library, probe)) = (start_adapter(), probe());
            for name in entry_points(&release) {
                let index = call_with(find(&UR_LOADER, &name), probe).0 as usize;
                // SAFETY: word zero points at the loader's whole table, which has this entry.
                let entry = unsafe { *(*adapter.cast::<*const AnyEntryPoint>()).add(index) };
                assert_eq!(own_name(entry), name);
            }
        });
    }
}

/// Starts a loader beside the harness's own, and gives its adapters.
fn adapters_of(loader: &Library) -> Vec<ur_adapter_handle_t> {
    let (mut adapters, mut count) = ([null_mut(); 4], 0);
    // SAFETY: both functions have these types in every release.
    unsafe {
        assert_eq!(
            loader.get::<urLoaderInit>("urLoaderInit").unwrap()(0, null_mut()),
            Code::SUCCESS
        );
        loader.get::<urAdapterGet>("urAdapterGet").unwrap()(4, adapters.as_mut_ptr(), &mut count);
    }
    adapters[..count as usize].to_vec()
}

#[test]
fn an_unserved_loader_is_told_the_releases_and_decides_nothing_for_later_ones() {
    let output = isolated(&[], || {
        let loader = std::mem::ManuallyDrop::new(libraries::open(unserved_loader()));
        // SAFETY: the function has this type in every release.
        let code = unsafe { loader.get::<urLoaderInit>("urLoaderInit").unwrap()(0, null_mut()) };
        assert_eq!(code, Code::SUCCESS);
        start_adapter();
        assert_eq!(own_name(find(&UR_LOADER, "urQueueFinish")), "urQueueFinish");
    });
    let [message] = output.stderr.lines().collect::<Vec<_>>()[..] else { panic!("{output:?}") };
    assert!(message.contains(unserved_loader().to_str().unwrap()), "{message}");
    assert!(served().iter().all(|release| message.contains(&release.name())), "{message}");
}

#[test]
fn a_second_loader_is_served_if_it_has_the_same_tables_and_else_is_not() {
    let releases = served();
    for (first, second) in releases.iter().zip(releases.iter().cycle().skip(1)) {
        let are_alike = entry_points(first) == entry_points(second);
        let output = under(first, &[THROUGH_WORD_ZERO], || {
            let gpu = Gpu::start();
            let rig = Rig::new(&gpu);
            let (queue, data) = (rig.queue(IN_ORDER), rig.host(&[7]));
            let loader = std::mem::ManuallyDrop::new(libraries::open(second.loader()));
            assert_eq!(adapters_of(&loader).contains(&gpu.adapter), are_alike);
            assert_eq!(queue.read::<i32>(data.start(), 1), [7]);
        });
        let names_both = [first, second].iter().all(|it| output.stderr.contains(&it.name()));
        assert_eq!((output.stderr.is_empty(), names_both), (are_alike, !are_alike), "{output:?}");
    }
}

#[test]
fn a_tool_can_ask_for_the_release_of_a_library() {
    isolated(&[], || {
        let adapter = libraries::open(libraries::adapter());
        // SAFETY: an answer is null or a static string.
        let text = |it: *const c_char| (!it.is_null()).then(|| unsafe { CStr::from_ptr(it) });
        let release_at = |address: usize| {
            type ReleaseOf = unsafe extern "C" fn(usize) -> *const c_char;
            text(call!(adapter, ur_l0_rs_release_of as ReleaseOf, (address)))
        };
        let release_of = |file, symbol| {
            let library = std::mem::ManuallyDrop::new(libraries::open(file));
            release_at(find(&library, symbol) as usize).map(|name| name.to_str().unwrap())
        };
        let all =
            text(call!(adapter, ur_l0_rs_releases as unsafe extern "C" fn() -> *const c_char, ()));
        for release in served() {
            assert!(
                release_of(release.loader(), "urLoaderInit").unwrap().contains(&release.name())
            );
            assert!(all.unwrap().to_str().unwrap().contains(&release.name()));
        }
        let sycl = served_in((2026, 2)..=(2026, 2))[0].prefix.join("lib/libsycl.so.9");
        assert_eq!(release_of(sycl, "__sycl_register_lib"), Some("2026.2"));
        assert_eq!(release_of(unserved_loader(), "urLoaderInit"), None);
        assert_eq!(release_at(0), None);
    });
}
