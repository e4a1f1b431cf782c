//! The trace, in the Trace Event Format's JSON, which Perfetto opens.
//!
//! Each write, under the file's lock, replaces the closing brackets and ends with new ones. So the
//! file is whole after a crash, and any number of processes can share it.

use std::cell::Cell;
use std::fmt::{self, Display, Write as _};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{self, Path, PathBuf};

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::Interval;
use crate::base::os;
use crate::base::settings::tell_user;

const OPENING: &[u8] = b"{\"traceEvents\":[";
const CLOSING: &[u8] = b"\n]}\n";
/// Buffered events are written once they have this size.
const MAX_BUFFERED_BYTES: usize = 256 * 1024;
/// A call or a command that ends this long after the last write causes another write.
const MAX_BUFFERED_NANOSECONDS: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub enum Track {
    ThisThread,
    Queue { number: usize, device: usize },
}

#[derive(Default)]
pub struct TraceFile {
    /// `None` once a write has failed.
    path: Option<PathBuf>,
    process: u32,
    /// The events that aren't yet written. A comma precedes each.
    events: String,
    written_at: u64,
    tracks: u32,
    /// By queue number and device: the queue's tracks, and when the last slice of each ends. A queue
    /// may need several, since slices of one track can't overlap.
    queues: FxHashMap<(usize, usize), Vec<(u32, u64)>>,
}

impl TraceFile {
    pub fn new(path: &Path) -> Self {
        // Made absolute now, since the program may change its working directory.
        let path = Some(path::absolute(path).unwrap_or_else(|_| path.into()));
        let mut file = Self { path, process: std::process::id(), ..Self::default() };
        let program = std::env::current_exe().unwrap_or_default();
        file.name("process_name", 0, &program.file_name().unwrap_or_default().to_string_lossy());
        file
    }

    pub fn slice(&mut self, track: Track, name: &str, during: Interval, details: Option<Value>) {
        let (category, track) = match track {
            Track::ThisThread => ("host", self.thread_track()),
            Track::Queue { number, device } => ("device", self.queue_track(number, device, during)),
        };
        let (start, length) = (Microseconds(during.start), Microseconds(during.end - during.start));
        let more = format_args!(r#""cat":"{category}","ts":{start},"dur":{length}"#);
        self.add('X', name, track, more, details);
        self.flush_if_due(during.end);
    }

    pub fn flush_if_due(&mut self, now: u64) {
        if self.events.len() >= MAX_BUFFERED_BYTES
            || now.saturating_sub(self.written_at) >= MAX_BUFFERED_NANOSECONDS
        {
            self.flush();
        }
    }

    pub fn counter(&mut self, name: &str, unit: &str, value: usize) {
        let now = Microseconds(os::host_time());
        self.add('C', name, 0, format_args!(r#""ts":{now}"#), Some(json!({ unit: value })));
    }

    pub fn flush(&mut self) {
        if let Some(path) = &self.path
            && let Some(events) = self.events.strip_prefix(',')
            && let Err(error) = append(path, events.as_bytes())
        {
            tell_user(&format!("the trace stops here, as {path:?} can't be written: {error}"));
            self.path = None;
        }
        self.events.clear();
        self.written_at = os::host_time();
    }

    fn thread_track(&mut self) -> u32 {
        thread_local!(static TRACK: Cell<u32> = const { Cell::new(0) });
        if TRACK.get() == 0 {
            TRACK.set(self.new_track("Host thread"));
        }
        TRACK.get()
    }

    fn queue_track(&mut self, number: usize, device: usize, during: Interval) -> u32 {
        let mut tracks = self.queues.entry((number, device)).or_default().iter_mut();
        if let Some((track, free_from)) = tracks.find(|(_, free_from)| *free_from <= during.start) {
            *free_from = during.end;
            return *track;
        }
        let track = self.new_track(&format!("Queue {number} on device {device}"));
        self.queues.entry((number, device)).or_default().push((track, during.end));
        track
    }

    fn new_track(&mut self, name: &str) -> u32 {
        self.tracks += 1;
        self.name("thread_name", self.tracks, name);
        self.tracks
    }

    fn name(&mut self, what: &str, track: u32, name: &str) {
        self.add('M', what, track, r#""ts":0"#, Some(json!({ "name": name })));
    }

    fn add(&mut self, kind: char, name: &str, track: u32, more: impl Display, args: Option<Value>) {
        let (name, process, args) = (json!(name), self.process, args.unwrap_or(json!({})));
        let _ = write!(
            self.events,
            ",\n{{\"ph\":\"{kind}\",\"name\":{name},\"pid\":{process},\"tid\":{track},{more},\"args\":{args}}}"
        );
    }
}

struct Microseconds(u64);

impl Display for Microseconds {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

fn append(path: &Path, events: &[u8]) -> io::Result<()> {
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    file.lock()?;
    let outcome = append_locked(&file, events);
    // Closing wouldn't unlock the file if another thread has forked meanwhile. The result is
    // ignored: a failed unlock loses no event, and Wine reports a failure though it unlocks.
    let _ = file.unlock();
    outcome
}

fn append_locked(mut file: &File, events: &[u8]) -> io::Result<()> {
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() == 0 {
        file.write_all(&[OPENING, CLOSING].concat())?;
    }
    let end = file.metadata()?.len().saturating_sub(CLOSING.len() as u64);
    let mut holds = |offset, expected: &[u8]| {
        let mut found = vec![0; expected.len()];
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut found)).is_ok()
            && found == expected
    };
    if !holds(0, OPENING) || !holds(end, CLOSING) {
        return Err(io::Error::other("it holds something other than a trace of ours"));
    }
    let mut end_with = |text: &[u8]| {
        file.seek(SeekFrom::Start(end))?;
        file.write_all(text)
    };
    let comma: &[u8] = if end > OPENING.len() as u64 { b"," } else { b"" };
    let outcome = end_with(&[comma, events, CLOSING].concat());
    if outcome.is_err() {
        // The disk may be full. Restore the closing brackets, so that the earlier events stay
        // readable.
        end_with(CLOSING)?;
        file.set_len(end + CLOSING.len() as u64)?;
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_that_overlap_get_tracks_of_their_own() {
        let mut file = TraceFile::new("never written".as_ref());
        let tracks = [(0, 10), (5, 20), (10, 15), (12, 13), (20, 30)]
            .map(|(start, end)| file.queue_track(0, 0, Interval { start, end }));
        assert_eq!(tracks, [1, 2, 1, 3, 1]);
    }
}
