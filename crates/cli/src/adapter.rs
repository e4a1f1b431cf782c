//! Which Level Zero adapter a program gets: ours or Intel's.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fmt};

use anyhow::Result;

use crate::doctor::Runtime;
use crate::libraries::{self, ADAPTER};
use crate::search_path::{self, FORCE_LOAD, NAMES};
use crate::{os, runtimes, tell};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Adapter {
    /// This adapter
    #[value(alias = "ours")]
    Rs,
    /// Whichever of Intel's two takes the GPU
    Intel,
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Rs => "ur-l0-rs",
            Self::Intel => "Intel's",
        })
    }
}

impl Adapter {
    pub fn give_to(self, command: &mut Command) -> Result<()> {
        if env::var_os(FORCE_LOAD).is_some() {
            tell(format_args!(
                "running without {FORCE_LOAD}, which would override the choice of adapter"
            ));
        }
        match self {
            Self::Rs => {
                search_path::prefer_ours(command)?;
                // SYCL shows only an error's code. The user's own choice stays.
                if env::var_os(EXPLAIN).is_none_or(|value| value.is_empty()) {
                    command.env(EXPLAIN, "lost");
                }
                pass_built_in_adapters(command)
            }
            Self::Intel => {
                let searched = search_path::leave_ours_out(command)?;
                look_for_intels(command, searched);
                Ok(())
            }
        }
    }
}

pub const EXPLAIN: &str = "UR_L0_RS_EXPLAIN";

/// Only warns, since the program may find a runtime by means that can't be seen from here.
fn look_for_intels(command: &Command, mut folders: Vec<PathBuf>) {
    let runtimes = runtimes::near(command.get_program());
    folders.extend(runtimes.iter().filter_map(|runtime| runtime.parent().map(PathBuf::from)));
    folders.extend(runtimes::listed(os::LIBRARY_PATH));
    folders.extend(os::SYSTEM_FOLDERS.iter().map(PathBuf::from));
    let mut files = folders.iter().flat_map(|folder| NAMES.map(|(name, _)| folder.join(name)));
    match (files.find(|file| file.is_file()), runtimes.first()) {
        (Some(file), _) if libraries::is_ours(&file) => tell(format_args!(
            "the program may not get Intel's adapter, as {} is this one; `ur-l0-rs uninstall` removes it",
            file.display()
        )),
        (None, Some(runtime)) if !runtimes.iter().any(|it| runtimes::has_intels_adapters(it)) => {
            tell(format_args!(
                "Intel's adapter was not found for {}, so the program may have no Level Zero GPU",
                runtime.display()
            ));
        }
        _ => {}
    }
}

/// A loader with Intel's adapters built in never opens the files that the search path leads to.
/// Only `UR_ADAPTERS_FORCE_LOAD` gets past them, but every loader in the program obeys that, and
/// then loads nothing else.
fn pass_built_in_adapters(command: &mut Command) -> Result<()> {
    let all = runtimes::near(command.get_program());
    let Some(runtime) = all.iter().find(|it| runtimes::has_intels_adapters(it)) else {
        return Ok(());
    };
    let fact = format!("{} has Intel's adapters built in", runtime.display());
    let obstacle = match all.iter().find(|other| other.parent() != runtime.parent()) {
        Some(other) => Some(format!("the program may load {} instead", other.display())),
        None => match Runtime::probe(runtime, None)?.0 {
            Ok(Runtime::Served { .. }) => None,
            Ok(Runtime::Unknown { .. }) => Some("its release is not served".into()),
            Err(error) => Some(format!("it fails to start: {error}")),
        },
    };
    if let Some(obstacle) = obstacle {
        tell(format_args!(
            "{fact}, and a program that loads it gets them and not this adapter, which can't be forced on it because {obstacle}"
        ));
        return Ok(());
    }
    let mut forced = search_path::entry(&ADAPTER.path()?)?;
    let others = os::OTHER_ADAPTERS.map(|name| runtime.with_file_name(name));
    for other in others.iter().filter(|other| other.exists()) {
        forced.extend([",".into(), search_path::entry(other)?]);
    }
    command.env(FORCE_LOAD, forced);
    tell(format_args!(
        "{fact}, so {FORCE_LOAD} loads this adapter, and the other back ends that are built in are off"
    ));
    Ok(())
}
