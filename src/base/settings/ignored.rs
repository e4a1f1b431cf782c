//! The variables that tune or choose Intel's adapters, and that this one doesn't read.

use std::env;

/// A prefix covers the variables of Intel's later releases too.
const PREFIXES: [&str; 3] = ["UR_L0_", "SYCL_PI_LEVEL_ZERO_", "SYCL_UR_L0_"];
const OTHERS: [&str; 8] = [
    "SYCL_EAGER_INIT",
    "SYCL_ENABLE_PCI",
    "SYCL_HOST_UNIFIED_MEMORY",
    "SYCL_UR_USE_LEVEL_ZERO_V2",
    "SYCL_USM_HOSTPTR_IMPORT",
    "UR_LOADER_USE_LEVEL_ZERO_V2",
    "UR_LOG_LATENCY",
    "ZE_MAX_NUMBER_OF_EVENTS_PER_EVENT_POOL",
];

/// The variables of Intel's adapters that are set but have no effect here, sorted by name.
pub fn without_effect() -> Vec<String> {
    let ours = super::variables();
    // The system knows whether letter case counts in a name.
    let is_ours = |name: &str| {
        ours.iter().any(|(own, _)| own.eq_ignore_ascii_case(name) && env::var_os(own).is_some())
    };
    let is_intels =
        |name: &str| PREFIXES.iter().any(|it| name.starts_with(it)) || OTHERS.contains(&name);
    let mut names: Vec<_> = env::vars_os()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, _)| name.to_string_lossy().into_owned())
        .filter(|name| is_intels(name) && !is_ours(name))
        .collect();
    names.sort();
    names
}
