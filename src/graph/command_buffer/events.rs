//! Updates a command's events. The lists don't contain them, so a change needs no wait, and takes
//! effect at the next submission.

use std::sync::Arc;

use super::update::BAD_COMMAND;
use super::{Command, CommandBuffer, Entry};
use crate::base::error::{Code, Error, Result, require};
use crate::event::{Event, EventRef};
use crate::queue::segments::Segment;

impl Command {
    pub fn buffer(&self) -> Result<Arc<CommandBuffer>> {
        let released = || Error::new(BAD_COMMAND, "the command's buffer is released");
        self.buffer.upgrade().ok_or_else(released)
    }

    pub fn renew_signal(&self) -> Result<EventRef> {
        self.with_segments(|buffer, entry, segments| {
            let why = "the command was appended without an event";
            let old = segments[0].signal.as_ref().filter(|_| entry.has_signal);
            let command =
                old.ok_or_else(|| Error::new(Code::ERROR_INVALID_OPERATION, why))?.command();
            let signal = buffer.new_signal(command)?;
            if entry.is_profiled {
                // The old event keeps the old start event, and so its times.
                let start = buffer.new_signal(command)?;
                segments[1].waits = vec![start.share()];
                segments[0].signal = Some(start);
            }
            segments[usize::from(entry.is_profiled)].signal = Some(signal.share());
            Ok(signal)
        })
    }

    pub fn set_waits(&self, waits: &[&Event]) -> Result {
        self.with_segments(|_, entry, segments| {
            let own = if entry.has_waits { &mut segments[0].waits[..] } else { &mut [] };
            let why = "the command was appended with another number of events";
            require(own.len() == waits.len(), Code::ERROR_INVALID_EVENT_WAIT_LIST, why)?;
            own.iter_mut().zip(waits).for_each(|(old, wait)| *old = wait.share());
            Ok(())
        })
    }

    /// Gives `change` the command's one segment, or a profiled command's two.
    fn with_segments<T>(
        &self,
        change: impl FnOnce(&CommandBuffer, &Entry, &mut [Segment]) -> Result<T>,
    ) -> Result<T> {
        let buffer = self.buffer()?;
        buffer.require_command_events()?;
        let state = &mut *buffer.state.lock();
        buffer.require_updatable(state)?;
        let entry = &state.entries[self.index];
        let first = entry.segment - usize::from(entry.is_profiled);
        change(&buffer, entry, &mut state.lists.segments[first..=entry.segment])
    }
}
