//! `cargo xtask demo`

use anyhow::{Result, ensure};

use crate::python_folder;
use crate::run::{self, Options};

pub fn main(options: &Options) -> Result<()> {
    let command = [
        "python".into(),
        python_folder().join("demo.py").into(),
        "--expect-adapter".into(),
        options.adapter.file_name().into(),
    ];
    let status = run::over_soft_gpu(options, &command)?;
    ensure!(status.success(), "the demo failed ({status})");
    Ok(())
}
