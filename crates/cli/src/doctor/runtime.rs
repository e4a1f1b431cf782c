//! SYCL's UR loader: whether it finds our adapter, is served by it, and selects a GPU.

use std::env;
use std::path::Path;

use super::Finding;
use super::probe::Runtime;
use crate::search_path::{self, FORCE_LOAD, NAMES, SEARCH_PATH};
use crate::{libraries, os, runtimes};

const SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";
const USE_OURS: &str = "Start programs with `ur-l0-rs run -- COMMAND`. Or run \
                        `ur-l0-rs install DIR` once, and use the line that it prints.";

/// The given loader. Or else the environment's own, and each that one of its wheels carries.
pub fn check_loaders(given: Option<&Path>, gpus: usize) -> Vec<Finding> {
    if let Some(loader) = given {
        return check_loader(loader, gpus, true);
    }
    let folders = runtimes::environment_folders();
    let files = folders.iter().flat_map(|it| os::UR_LOADERS.iter().map(|name| it.join(name)));
    let own = files.into_iter().find(|file| file.exists());
    let mut loaders = Vec::from_iter(own.into_iter().chain(runtimes::bundled(&folders)));
    if loaders.is_empty() {
        loaders.push(os::UR_LOADERS[0].into());
    }
    loaders.iter().flat_map(|loader| check_loader(loader, gpus, false)).collect()
}

fn check_loader(loader: &Path, gpus: usize, is_given: bool) -> Vec<Finding> {
    let name = loader.display();
    let (outcome, stderr) = match Runtime::probe(loader, Some(SELECTOR)) {
        Ok(probed) => probed,
        Err(error) => return vec![Finding::problem(format!("{error:#}"), "`run` needs that too.")],
    };
    match outcome {
        Ok(Runtime::Unknown { release, served_releases }) => vec![Finding::problem(
            format!(
                "{name} is of an unknown UR release{}, so programs get Intel's adapter if it is there",
                release.map(|it| format!(", built by oneAPI {it}")).unwrap_or_default()
            ),
            format!("Use one of oneAPI {served_releases}, or a newer version of this adapter."),
        )],
        Err(error) if !is_given && loader.is_relative() && stderr.contains(os::UR_LOADERS[0]) => {
            vec![Finding::Note(format!(
                "no oneAPI runtime was found, so its release is unchecked; --runtime names one ({error})"
            ))]
        }
        Err(error) => vec![Finding::problem(
            format!("the UR loader {name} fails: {error}"),
            "UR_LOG_LOADER=level:debug shows what it tries.",
        )],
        Ok(Runtime::Served { release, .. })
            if runtimes::has_intels_adapters(loader) && env::var_os(FORCE_LOAD).is_none() =>
        {
            vec![Finding::problem(
                format!(
                    "{name}, of oneAPI {release}, has Intel's adapters built in, and ignores `install`"
                ),
                "Start programs with `ur-l0-rs run -- COMMAND`.",
            )]
        }
        Ok(Runtime::Served { selected_gpus: Some(0), .. }) if gpus > 0 => vec![Finding::problem(
            format!("the UR loader {name} lists no GPU, though the adapter has one"),
            "UR_LOG_LOADER=level:debug shows what it tries.",
        )],
        Ok(Runtime::Served { release, selected_gpus }) => {
            let served = format!("oneAPI {release}: the adapter serves the release of {name}");
            let selector = selected_gpus.and_then(|_| check_selector(loader, gpus));
            [Finding::Fine(served)].into_iter().chain(selector).collect()
        }
    }
}

fn check_selector(loader: &Path, gpus: usize) -> Option<Finding> {
    let selector = env::var_os(SELECTOR).filter(|_| gpus > 0)?;
    let remedy = "Unset it, or let it include level_zero:gpu. Devices are counted from 0.";
    Some(match Runtime::probe(loader, None).ok()?.0 {
        Ok(Runtime::Served { selected_gpus: Some(0), .. }) => {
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
