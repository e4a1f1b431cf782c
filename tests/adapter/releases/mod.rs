//! The one library under the loader and the SYCL runtime of every oneAPI release that it serves.

mod arguments;
mod changes;
mod layouts;
mod sycl;
mod up_to_2025_2;

use testkit::releases::{Release, served};

use crate::common::rig::Rig;
use crate::common::{Gpu, UR_LOADER_FILE, isolated};

/// Makes a loader dispatch as it does when it has several adapters.
const THROUGH_WORD_ZERO: (&str, &str) = ("UR_ENABLE_LOADER_INTERCEPT", "1");

/// Runs `body` in a process of its own, where the harness calls through the release's loader.
#[track_caller]
fn under(release: &Release, vars: &[(&str, &str)], body: impl FnOnce()) -> testkit::Output {
    let loader = release.loader();
    isolated(&[&[(UR_LOADER_FILE, loader.to_str().unwrap())], vars].concat(), body)
}

#[track_caller]
fn with_rig_under(release: &Release, vars: &[(&str, &str)], body: impl FnOnce(&Rig)) {
    under(release, vars, || body(&Rig::new(&Gpu::start())));
}

/// Those whose year and number are in `range`, which mustn't be none.
fn served_in(range: impl std::ops::RangeBounds<(u32, u32)>) -> Vec<Release> {
    let mut releases = served();
    releases.retain(|release| range.contains(&(release.version[0], release.version[1])));
    assert!(!releases.is_empty(), "no such release is served");
    releases
}
