//! When an event's command was submitted, started and ended.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use ur_l0_sys::ur::ur_command_t;

use super::{Event, EventRef};
use crate::abi::Address;
use crate::base::error::{Code, Error, Result};
use crate::device::{Device, Span};

const UNAVAILABLE: Code = Code::ERROR_PROFILING_INFO_NOT_AVAILABLE;

/// Each time is kept once it is known, so that all queries about one command agree.
pub(super) struct Profile {
    enqueued: Enqueued,
    /// The event of the first step of a command that has several.
    first_step: Option<EventRef>,
    /// The submission time, if it was asked for while the command was pending.
    submitted: Option<u64>,
    span: Option<Span>,
    pub is_known_complete: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Enqueued {
    device: &'static Device,
    at: Instant,
    /// The command only writes the device's global timestamp.
    is_timestamp: bool,
}

impl Event {
    pub fn set_submitted(&self, device: &'static Device, at: Instant, is_timestamp: bool) {
        let profile = Profile {
            enqueued: Enqueued { device, at, is_timestamp },
            first_step: None,
            submitted: None,
            span: None,
            is_known_complete: false,
        };
        // The previous profile may hold another event, and so is dropped after the lock is released.
        let _previous = self.use_extras().profile.replace(profile);
    }

    /// Makes the command count from `start`, a timed event that is signalled before this one.
    pub fn set_start(&self, start: EventRef) {
        let earlier = start.extras().profile.as_ref().map(|profile| profile.enqueued.at);
        // This ends up with the previous first step, which is dropped after the lock is released.
        let mut first_step = Some(start);
        if let Some(profile) = &mut self.extras().profile {
            profile.enqueued.at = earlier.unwrap_or(profile.enqueued.at);
            std::mem::swap(&mut profile.first_step, &mut first_step);
        }
    }

    /// Where the device writes a recorded timestamp.
    pub fn timestamp_address(&self) -> Address {
        Address(self.timestamp.as_ptr() as usize)
    }

    /// The time of the command's submission. It never waits for the command.
    pub fn submit_time(&self) -> Result<u64> {
        if let Some(span) = self.span_if_complete()? {
            return Ok(span.submitted);
        }
        let enqueued = self.with_profile(|profile| profile.enqueued)?;
        let estimate = enqueued.device.clock.time_at(enqueued.at)?;
        self.with_profile(|profile| match profile.span {
            _ if profile.enqueued != enqueued => estimate,
            Some(span) => span.submitted,
            None => *profile.submitted.get_or_insert(estimate),
        })
    }

    pub fn start_time(&self) -> Result<u64> {
        use ur_command_t as Command;
        // For a graph's submission time, SYCL asks for its start without waiting, and takes that as
        // an upper bound. While the graph is pending, the present is one.
        let is_graph = matches!(
            self.command(),
            Command::ENQUEUE_COMMAND_BUFFER_EXP | Command::ENQUEUE_GRAPH_EXP
        );
        if is_graph && self.span_if_complete()?.is_none() {
            let device = self.with_profile(|profile| profile.enqueued.device)?;
            return Ok(device.clock.now()?.0);
        }
        Ok(self.span()?.started)
    }

    pub fn span(&self) -> Result<Span> {
        if self.with_profile(|profile| profile.enqueued.is_timestamp && profile.span.is_none())? {
            self.wait()?;
            self.with_profile(|profile| profile.is_known_complete = true)?;
        }
        self.span_if_complete()?
            .ok_or_else(|| Error::new(UNAVAILABLE, "the command is not complete"))
    }

    fn span_if_complete(&self) -> Result<Option<Span>> {
        let (enqueued, span, is_known_complete, first_step) = self.with_profile(|it| {
            (it.enqueued, it.span, it.is_known_complete, it.first_step.as_deref().map(Self::share))
        })?;
        if span.is_some() || !(is_known_complete || self.is_finished() || self.is_complete()?) {
            return Ok(span);
        }
        let Enqueued { device, at, is_timestamp } = enqueued;
        let span = if is_timestamp {
            device.clock.timestamp_span(at, self.timestamp.load(Relaxed))?
        } else {
            let (own_start, end) = self.native.timestamps()?;
            let first = first_step.map(|event| event.native.timestamps()).transpose()?;
            device.clock.span(at, (first.map_or(own_start, |(start, _)| start), end))?
        };
        self.with_profile(|profile| match profile.enqueued == enqueued {
            true => {
                let span = profile.submitted.map_or(span, |time| span.submitted_at(time));
                Some(*profile.span.get_or_insert(span))
            }
            // Another thread has signalled this reusable event again, for another command.
            false => Some(span),
        })
    }

    fn with_profile<T>(&self, act: impl FnOnce(&mut Profile) -> T) -> Result<T> {
        let answer = self.extras().profile.as_mut().map(act);
        answer.ok_or_else(|| Error::new(UNAVAILABLE, "the event's queue doesn't profile"))
    }
}
