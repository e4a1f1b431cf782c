//! `cargo xtask generate`

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};

use crate::bindings::{self, Headers};
use crate::checkout;
use crate::process::Checked;
use crate::releases::{
    self,
    list::{self, List},
};
use crate::setup::cache::Cache;
use crate::setup::level_zero;
use crate::setup::oneapi::OneApi;

const C_HEADER: &str = "include/ur_adapter_level_zero_rs.h";

#[derive(clap::Args)]
pub struct Args {
    /// Write nothing, and fail if a file is out of date
    #[arg(long)]
    check: bool,
    /// Serve one more oneAPI release, given by the version of its wheels
    #[arg(long, value_name = "VERSION", conflicts_with = "check")]
    add_release: Option<String>,
}

pub fn main(args: &Args) -> Result<()> {
    let cache = Cache::open()?;
    let oneapi = OneApi::install(&cache)?;
    let mut list = List::read()?;
    args.add_release.iter().try_for_each(|version| list.add(version))?;
    let releases = releases::install(&list, &cache, &oneapi)?;
    // Before the differences are judged, so that they can be listed under the new heading.
    if args.add_release.is_some() {
        fs::write(checkout().join(list::FILE), &list.0)?;
    }
    let headers = Headers {
        unified_runtime: releases.first().context("no release is listed")?.headers.clone(),
        level_zero: level_zero::headers(&cache)?,
        kernel: level_zero::kernel_headers(&cache)?,
        compiler: Command::new("cc").arg("-print-file-name=include").read()?.into(),
    };
    // SAFETY: this process has one thread.
    unsafe { env::set_var("LIBCLANG_PATH", oneapi.site_packages.join("clang/native")) };
    let mut files = releases::generate(&list, &releases, &headers.compiler)?;
    files.extend(bindings::generate(&headers)?);
    files.push((PathBuf::from(C_HEADER), c_header()?));
    files.push(crate::conformance::unsupported::document()?);

    let mut stale = Vec::new();
    for (name, text) in files {
        let path = checkout().join(&name);
        if fs::read_to_string(&path).is_ok_and(|current| current == text) {
            println!("current: {}", name.display());
        } else if args.check {
            stale.push(name.display().to_string());
        } else {
            fs::create_dir_all(path.parent().context("a file has a folder")?)?;
            fs::write(&path, text)?;
            println!("written: {}", name.display());
        }
    }
    ensure!(stale.is_empty(), "out of date: {}; run `cargo xtask generate`", stale.join(", "));
    Ok(())
}

fn c_header() -> Result<String> {
    let config = cbindgen::Config::from_file(checkout().join("cbindgen.toml"));
    let mut text = Vec::new();
    cbindgen::generate_with_config(checkout(), config.map_err(|error| anyhow!(error))?)?
        .write(&mut text);
    Ok(String::from_utf8(text)?)
}
