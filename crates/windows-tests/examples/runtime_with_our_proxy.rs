//! A runtime that links to our proxy.

#![cfg(windows)]

#[link(name = "ur_l0_rs_proxy", kind = "raw-dylib")]
unsafe extern "C" {
    safe fn ur_l0_rs_proxy_library() -> isize;
}

windows_tests::runtime!(ur_l0_rs_proxy_library());
