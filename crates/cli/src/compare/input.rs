//! Gives every run the same stdin.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom};
use std::process::Stdio;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::{os, tell};

/// Keeps a pipe that never ends, such as that of `yes`, from filling the disk.
const MAX_PIPED_BYTES: u64 = 1 << 30;
/// A pipe that takes longer may be one that nobody will close.
const SILENT_WAIT: Duration = Duration::from_secs(1);

pub enum Input {
    Empty,
    File { file: File, start: u64 },
}

impl Input {
    /// Nobody would type the same for each run, so a terminal counts as empty.
    pub fn take() -> Result<Self> {
        let Some(mut file) = os::stdin_as_file().ok().filter(|it| !it.is_terminal()) else {
            return Ok(Self::Empty);
        };
        if file.metadata().is_ok_and(|it| it.is_file())
            && let Ok(start) = file.stream_position()
        {
            return Ok(Self::File { file, start });
        }
        let (mut copy, (reading, done)) = (tempfile::tempfile()?, mpsc::channel::<()>());
        thread::spawn(move || {
            if done.recv_timeout(SILENT_WAIT) == Err(RecvTimeoutError::Timeout) {
                tell("waiting for the end of stdin, which each run gets; redirect it if unused");
            }
        });
        // Not the file: where `nohup` has left stdin unreadable, this reads as empty.
        let size = io::copy(&mut io::stdin().take(MAX_PIPED_BYTES + 1), &mut copy)?;
        drop(reading);
        ensure!(size <= MAX_PIPED_BYTES, "the pipe has over 1 GiB; redirect from a file instead");
        Ok(Self::File { file: copy, start: 0 })
    }

    pub fn replay(&self) -> io::Result<Stdio> {
        let Self::File { file, start } = self else { return Ok(Stdio::null()) };
        let mut file = file.try_clone()?;
        file.seek(SeekFrom::Start(*start))?;
        Ok(file.into())
    }
}
