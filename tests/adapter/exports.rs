//! The library's own symbols, which a runtime may link to without a loader.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char};

use ur_l0_sys::ur::ur_result_t;

use crate::common::*;

/// More registers and stack than any entry point reads. The caller cleans up, so any number fits.
type AnyEntryPoint = unsafe extern "C" fn(usize, ...) -> ur_result_t;

#[test]
fn every_entry_point_and_table_getter_is_exported() {
    isolated(&[], || {
        let adapter = libraries::open(libraries::adapter());
        let (entry_points, getters) = (header::entry_points(), header::table_getters());
        assert_eq!(entry_points.len(), 250);
        assert!(getters.iter().any(|getter| getter == "urGetEventExpProcAddrTable"));
        for name in entry_points.iter().chain(&getters) {
            // SAFETY: the symbol is not used.
            assert!(unsafe { adapter.get::<*const ()>(name) }.is_ok(), "{name} is missing");
        }
    });
}

#[test]
fn just_the_listed_entry_points_are_unsupported() {
    isolated(&[], || {
        let adapter = libraries::open(libraries::adapter());
        let list = include_str!("../../src/api/unsupported.txt");
        let listed: BTreeSet<_> = list.lines().filter(|line| !line.starts_with('#')).collect();
        for name in header::entry_points() {
            let c_name = CString::new(&*name).unwrap();
            type Implements = unsafe extern "C" fn(*const c_char) -> bool;
            let is_implemented =
                call!(adapter, ur_l0_rs_implements as Implements, (c_name.as_ptr()));
            assert_eq!(is_implemented, !listed.contains(&*name), "{name}");

            // SAFETY: every argument is an integer or a pointer, and null ones must be refused.
            let code = unsafe {
                let (function, o) = (adapter.get::<AnyEntryPoint>(&name).unwrap(), 0usize);
                function(o, o, o, o, o, o, o, o, o, o, o, o, o, o, o, o, o, o, o, o, o, o, o, o)
            };
            assert_eq!(code != ur_result_t::ERROR_UNSUPPORTED_FEATURE, is_implemented, "{name}");
            assert_ne!(code, ur_result_t::ERROR_UNKNOWN, "{name} panics on null arguments");
        }
    });
}
