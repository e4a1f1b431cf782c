//! Changes a command's events. They are no part of the lists, so a change takes effect at the next
//! submission, without waiting.

use super::update::BAD_COMMAND;
use super::{Command, CommandBuffer, Entry};
use crate::error::{Code, Error, Result, require};
use crate::event::{Event, EventRef};
use crate::queue::Segment;

impl Command {
    pub fn renew_signal(&self) -> Result<EventRef> {
        self.with_segment(|buffer, entry, segment| {
            let why = "the command was appended without an event";
            let old = segment.signal.as_mut().filter(|_| entry.has_signal);
            let signal = old.ok_or_else(|| Error::new(Code::ERROR_INVALID_OPERATION, why))?;
            *signal = buffer.new_signal(signal.command())?;
            Ok(signal.share())
        })
    }

    pub fn set_waits(&self, waits: &[&Event]) -> Result {
        self.with_segment(|_, entry, segment| {
            let own = if entry.has_waits { &mut segment.waits[..] } else { &mut [] };
            let why = "the command was appended with another number of events";
            require(own.len() == waits.len(), Code::ERROR_INVALID_EVENT_WAIT_LIST, why)?;
            own.iter_mut().zip(waits).for_each(|(place, wait)| *place = wait.share());
            Ok(())
        })
    }

    fn with_segment<T>(
        &self,
        change: impl FnOnce(&CommandBuffer, &Entry, &mut Segment) -> Result<T>,
    ) -> Result<T> {
        let buffer = self.buffer.upgrade();
        let buffer =
            buffer.ok_or_else(|| Error::new(BAD_COMMAND, "the command's buffer is released"))?;
        let why = "a command's events need a driver with counter-based events";
        require(buffer.device.has_command_events(), Code::ERROR_UNSUPPORTED_FEATURE, why)?;
        let state = &mut *buffer.state.lock();
        buffer.require_updatable(state)?;
        let entry = &state.entries[self.index];
        change(&buffer, entry, &mut state.recording.segments[entry.segment])
    }
}
