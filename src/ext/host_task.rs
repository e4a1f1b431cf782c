//! Host tasks: the driver calls a function of the program's as one of a list's commands.

use super::table::{Source, table};
use crate::abi::Callback;
use crate::base::error::Result;
use crate::ze::{EventArgs, List, call};

table!(HostTaskFns { zeCommandListAppendHostFunction });

impl HostTaskFns {
    pub fn append(&self, list: &mut List, task: Callback, events: EventArgs) -> Result {
        // SAFETY: translated live handles, and a function that the program wants called so.
        self.source.with_events(events, |events| unsafe {
            call!(self => zeCommandListAppendHostFunction(
                self.source.list(list), Some(task.function), task.data as _, std::ptr::null(),
                events.raw_signal(), events.waits.len() as u32, events.raw_waits()
            ))
        })
    }
}
