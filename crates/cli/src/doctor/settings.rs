//! Variables with a bad value, or a mistyped name.

use std::env;

use super::Finding;
use crate::description::Description;
use crate::search_path::{FORCE_LOAD, SEARCH_PATH};

/// The loaders' and the driver's, which decide whether a program reaches a GPU through us.
const NEIGHBOURS: [&str; 7] = [
    SEARCH_PATH,
    FORCE_LOAD,
    "ONEAPI_DEVICE_SELECTOR",
    "ZE_AFFINITY_MASK",
    "ZE_FLAT_DEVICE_HIERARCHY",
    "ZE_ENABLE_ALT_DRIVERS",
    "ZE_ENABLE_VALIDATION_LAYER",
];
const MOST_SLIPS: usize = 2;

pub fn check(adapter: &Description) -> Vec<Finding> {
    let ignored =
        |why| Finding::problem(format!("the adapter is {why}"), "Correct it, or unset it.");
    let known: Vec<&str> = adapter.settings.iter().map(String::as_str).chain(NEIGHBOURS).collect();
    let mut names: Vec<_> =
        env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned()).collect();
    names.sort();
    // The system knows whether letter case counts in a name.
    let is_known = |name: &str| {
        known.iter().any(|it| {
            name == *it || name.eq_ignore_ascii_case(it) && env::var_os(it) == env::var_os(name)
        })
    };
    let unknown = names.iter().filter(|name| !is_known(name));
    let misnamed = unknown.filter_map(|name| check_name(name, &known, adapter));
    adapter.ignored_settings.iter().map(ignored).chain(misnamed).collect()
}

fn check_name(name: &str, known: &[&str], adapter: &Description) -> Option<Finding> {
    let capitals = name.to_ascii_uppercase();
    let slips = |meant: &&str| strsim::damerau_levenshtein(&capitals, meant);
    // Two slips from a short name lead to other programs' variables.
    let is_near = |meant: &&str| slips(meant) <= MOST_SLIPS.min(meant.len() / 5);
    match known.iter().copied().min_by_key(slips).filter(is_near) {
        Some(meant) => Some(Finding::problem(
            format!("{name} is no setting, and has no effect"),
            format!("Did you mean {meant}?"),
        )),
        None => adapter
            .settings_without_effect
            .iter()
            .any(|it| it == name)
            .then(|| Finding::Note(format!("{name} has no effect on this adapter"))),
    }
}
