//! `cargo xtask package`

mod check;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::cargo::{self, build_command, build_library};
use crate::checkout;
use crate::process::Checked;
use crate::setup::cache::Cache;
use crate::setup::oneapi::OneApi;

const NAME: &str = cargo::ADAPTER;
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Tells the wheel's build hook.
pub const PROFILE_VARIABLE: &str = "UR_L0_RS_PROFILE";

#[derive(clap::Args)]
pub struct Args {
    /// The cargo profile
    #[arg(long, default_value = "release")]
    pub profile: String,
    /// Install them outside the checkout, and use them
    #[arg(long, value_enum)]
    pub check: Option<Check>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Check {
    /// The tarball by CMake and pkg-config, and the wheel on the runtimes of the cache
    Quick,
    /// The tarball, and then the wheel and the last commit's git URL, with runtimes of their own
    Full,
    /// The tarball, and then the wheel's extra with dpnp under each served oneAPI release
    Releases,
}

pub fn main(args: &Args) -> Result<()> {
    let folder = match args.profile.as_str() {
        "release" => checkout().join("target/dist"),
        other => checkout().join(format!("target/dist-{other}")),
    };
    let (tarball, wheel) = (tarball(&args.profile, &folder)?, wheel(&args.profile, &folder)?);
    println!("{}\n{}", tarball.display(), wheel.display());
    let Some(check) = args.check else { return Ok(()) };
    let user = check::User::new()?;
    user.link_to(&tarball)?;
    match check {
        Check::Quick => user.try_wheel_alone(&wheel),
        Check::Full => user.try_wheel_and_git(&wheel, &args.profile),
        Check::Releases => user.try_each_release(&wheel),
    }
}

/// Lays out the tarball's files under `prefix`.
pub fn install(profile: &str, prefix: &Path) -> Result<()> {
    let place = |folder: &str, file: &Path| -> Result<PathBuf> {
        fs::create_dir_all(prefix.join(folder))?;
        Ok(prefix.join(folder).join(file.file_name().unwrap_or_default()))
    };
    let mut copies = vec![
        ("bin".into(), build_command(profile)?),
        ("include".into(), checkout().join("include/ur_adapter_level_zero_rs.h")),
    ];
    for file in ["LICENSE", "README.md", "CHANGELOG.md", "CONTRIBUTING.md"] {
        copies.push((format!("share/doc/{NAME}"), checkout().join(file)));
    }
    for package in [cargo::ADAPTER, cargo::PLACEHOLDER, cargo::SOFT_GPU] {
        copies.push(("lib".into(), build_library(package, profile)?));
    }
    for folder in ["docs/guide", "docs/internals"] {
        for page in fs::read_dir(checkout().join(folder))? {
            copies.push((format!("share/doc/{NAME}/{folder}"), page?.path()));
        }
    }
    for (folder, file) in copies {
        fs::copy(&file, place(&folder, &file)?)?;
    }
    let cmake = format!("lib/cmake/{NAME}");
    for (folder, ending) in
        [("lib/pkgconfig", ".pc"), (&cmake, "-config.cmake"), (&cmake, "-config-version.cmake")]
    {
        let template = checkout().join(format!("packaging/{NAME}{ending}"));
        fs::write(
            place(folder, &template)?,
            fs::read_to_string(&template)?.replace("@VERSION@", VERSION),
        )?;
    }
    Ok(())
}

/// It unpacks into one folder, which is a prefix that may be moved.
pub fn tarball(profile: &str, folder: &Path) -> Result<PathBuf> {
    let (stage, name) = (tempfile::tempdir()?, format!("{NAME}-{VERSION}-linux-x86_64"));
    install(profile, &stage.path().join(&name))?;
    fs::create_dir_all(folder)?;
    let file = folder.join(format!("{name}.tar.gz"));
    Command::new("tar")
        .args(["--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--file"])
        .args([file.as_os_str(), name.as_ref()])
        .current_dir(&stage)
        .run_aside()?;
    Ok(file)
}

pub fn wheel(profile: &str, folder: &Path) -> Result<PathBuf> {
    Command::new(OneApi::install(&Cache::open()?)?.python())
        .args(["-m", "pip", "wheel", "--quiet", "--disable-pip-version-check", "--no-deps"])
        .arg("--wheel-dir")
        .args([folder, checkout()])
        .env(PROFILE_VARIABLE, profile)
        .run_aside()?;
    Ok(folder.join(format!("{}-{VERSION}-py3-none-linux_x86_64.whl", NAME.replace('-', "_"))))
}

/// The requirement that installs our package, with its extra, from a wheel or a git repository.
pub fn with_soft_gpu(scheme: &str, source: &Path) -> String {
    // After a name, older versions of pip refuse a git URL that has no host.
    format!(
        "{NAME}[soft-gpu] @ {scheme}://localhost{}",
        source.to_string_lossy().replace(' ', "%20")
    )
}
