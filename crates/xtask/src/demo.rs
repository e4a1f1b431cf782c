//! `cargo xtask demo`

use anyhow::{Context, Result, ensure};

use crate::process::cannot_start;
use crate::run::{self, Options};
use crate::{python_folder, validation};

pub fn main(options: &Options) -> Result<()> {
    let mut command = run::over_soft_gpu(options, "python")?;
    command.arg(python_folder().join("demo.py"));
    command.args(["--expect-adapter", options.adapter.file_name()]);
    let status = if options.validate {
        validation::run(command)?
    } else {
        command.status().with_context(|| cannot_start(&command))?
    };
    ensure!(status.success(), "the demo failed ({status})");
    Ok(())
}
