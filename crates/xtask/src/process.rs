//! Runs other programs, with errors that name them.

use std::io;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};

pub trait Checked {
    /// Fails unless the program succeeds.
    fn run(&mut self) -> Result<()>;
    /// The same, for a step on the way: it leaves standard input and output to the user's command.
    fn run_aside(&mut self) -> Result<()>;
    /// The same, and gives the standard output without its last line end.
    fn read(&mut self) -> Result<String>;
}

impl Checked for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        check(self, status)
    }

    fn run_aside(&mut self) -> Result<()> {
        self.stdin(Stdio::null()).stdout(io::stderr()).run()
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output().with_context(|| cannot_start(self))?;
        check(self, output.status)?;
        Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
    }
}

pub fn cannot_start(command: &Command) -> String {
    format!("can't start `{}`", command.get_program().display())
}

fn check(command: &Command, status: ExitStatus) -> Result<()> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    ensure!(status.success(), "`{}` failed ({status})", words.join(" "));
    Ok(())
}
