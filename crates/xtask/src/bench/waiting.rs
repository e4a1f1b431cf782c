//! What a long wait costs, with and without sleeping.

use anyhow::{Result, bail};

use super::cases::{Driver, Program};
use super::subject::{Bench, Subject};
use crate::process::Checked;

pub const NAME: &str = "waiting";

pub fn table(bench: &Bench) -> Result<String> {
    let mut text = "### Waits of 100 ms\n\n\
        | `UR_L0_RS_SLEEPING_WAITS` | Share of a core | Median delay | Longest delay |\n\
        |---|---:|---:|---:|\n"
        .to_owned();
    for setting in ["off", "on"] {
        let file = bench.folder.join(NAME);
        let line = (bench.command(Subject::Ours, Driver::Working("bmg"), Program::Ur, &file))
            .env("SOFT_GPU_SPIN", "on")
            .env("UR_L0_RS_SLEEPING_WAITS", setting)
            .read()?;
        let numbers: Vec<f64> = line.split(' ').filter_map(|word| word.parse().ok()).collect();
        let [share, median, longest] = numbers[..] else { bail!("{NAME} printed `{line}`") };
        let (percent, median, longest) = (share * 100.0, median / 1000.0, longest / 1000.0);
        text += &format!("| {setting} | {percent:.1}% | {median:.0} µs | {longest:.0} µs |\n");
    }
    Ok(text)
}
