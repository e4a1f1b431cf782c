//! A runtime that links to Intel's proxy.

#![cfg(windows)]

#[link(name = "ur_win_proxy_loader", kind = "raw-dylib")]
unsafe extern "C" {
    #[link_name = "?getPreloadedURLib@@YAPEAXXZ"]
    safe fn preloaded_library() -> isize;
}

windows_tests::runtime!(preloaded_library());
