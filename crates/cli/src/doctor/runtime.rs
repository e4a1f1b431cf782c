//! SYCL's UR loader: whether it finds our adapter, is served by it, and selects a GPU.

use std::env;
use std::path::{Path, PathBuf};

use super::Finding;
use super::probe::Runtime;
use crate::search_path::{self, FORCE_LOAD, NAMES, SEARCH_PATH};
use crate::{libraries, os};

const SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";
const USE_OURS: &str = "Start programs with `ur-l0-rs run -- COMMAND`. Or run \
                        `ur-l0-rs install DIR` once, and use the line that it prints.";

pub fn check_loader(given: Option<&Path>, gpus: usize) -> Vec<Finding> {
    let loader = given.map_or_else(likely_loader, PathBuf::from);
    let name = loader.display();
    let (outcome, stderr) = match Runtime::probe(&loader, Some(SELECTOR)) {
        Ok(probed) => probed,
        Err(error) => return vec![Finding::problem(format!("{error:#}"), "`run` needs that too.")],
    };
    match outcome {
        Ok(Runtime::Unknown { served_releases }) => vec![Finding::problem(
            format!("{name} is of an unknown UR release"),
            format!("Use one of oneAPI {served_releases}, or a newer version of this adapter."),
        )],
        Err(error)
            if given.is_none() && loader.is_relative() && stderr.contains(os::UR_LOADERS[0]) =>
        {
            vec![Finding::Note(format!(
                "no oneAPI runtime was found, so its release is unchecked; --runtime names one ({error})"
            ))]
        }
        Err(error) => vec![Finding::problem(
            format!("the UR loader {name} fails: {error}"),
            "UR_LOG_LOADER=level:debug shows what it tries.",
        )],
        Ok(Runtime::Served { selected_gpus: 0 }) if gpus > 0 => vec![Finding::problem(
            format!("the UR loader {name} lists no GPU, though the adapter has one"),
            "UR_LOG_LOADER=level:debug shows what it tries.",
        )],
        Ok(_) => {
            let served = Finding::Fine(format!("the adapter serves the release of {name}"));
            [served].into_iter().chain(check_selector(&loader, gpus)).collect()
        }
    }
}

/// Intel's wheels and conda packages put it under the prefix of the Python that runs them.
fn likely_loader() -> PathBuf {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let folders = active.map(|prefix| Path::new(&prefix).join(os::LIBRARY_FOLDER));
    let loaders_in = |folder: PathBuf| os::UR_LOADERS.iter().map(move |name| folder.join(name));
    let mut files = libraries::folder().into_iter().chain(folders).flat_map(loaders_in);
    files.find(|file| file.exists()).unwrap_or(os::UR_LOADERS[0].into())
}

fn check_selector(loader: &Path, gpus: usize) -> Option<Finding> {
    let selector = env::var_os(SELECTOR).filter(|_| gpus > 0)?;
    let remedy = "Unset it, or let it include level_zero:gpu. Devices are counted from 0.";
    Some(match Runtime::probe(loader, None).ok()?.0 {
        Ok(Runtime::Served { selected_gpus: 0 }) => {
            Finding::problem(format!("{SELECTOR}={selector:?} hides every Level Zero GPU"), remedy)
        }
        Ok(_) => Finding::Fine(format!("{SELECTOR}={selector:?} selects a Level Zero GPU")),
        Err(error) => {
            Finding::problem(format!("{SELECTOR}={selector:?} is refused: {error}"), remedy)
        }
    })
}

/// Whether a program that is started in this environment gets our adapter, and no other.
pub fn check_search() -> Finding {
    if let Some(forced) = env::var_os(FORCE_LOAD) {
        let files = search_path::folders(&forced).unwrap_or_default();
        return match files.iter().any(|file| libraries::is_ours(file)) {
            true => Finding::Note(format!(
                "{FORCE_LOAD} loads this adapter, and turns the search for others off"
            )),
            false => Finding::problem(
                format!("{FORCE_LOAD}={forced:?} keeps this adapter from being loaded"),
                "Unset it.",
            ),
        };
    }
    let Some(value) = env::var_os(SEARCH_PATH) else {
        let cause = format!("{SEARCH_PATH} is not set, so programs get Intel's adapter");
        return Finding::problem(cause, USE_OURS);
    };
    let Some(folders) = search_path::folders(&value) else {
        return Finding::problem(
            format!("the UR loader ignores {SEARCH_PATH}={value:?}"),
            "Separate folders with single commas, and put one with a colon or a semicolon in quotes.",
        );
    };
    for (name, _) in NAMES {
        match folders.iter().map(|folder| folder.join(name)).find(|file| file.exists()) {
            Some(file) if libraries::is_ours(&file) => {}
            Some(file) => {
                return Finding::problem(
                    format!("{} shadows this adapter", file.display()),
                    format!("Put the folder of `ur-l0-rs install` first in {SEARCH_PATH}."),
                );
            }
            None => {
                let cause =
                    format!("{SEARCH_PATH}={value:?} has no {name}, so programs get Intel's");
                return Finding::problem(cause, USE_OURS);
            }
        }
    }
    Finding::Fine(format!("{SEARCH_PATH} leads programs to this adapter"))
}
