//! Intel's counter-based events, from before they entered the core API.

use ur_l0_sys::ze::{self, zel_handle_type_t as Kind};

use super::table::{Source, table};
use crate::base::error::Result;
use crate::ze::{Context, Counter, Device, Event, call};

table!(CounterEventFns { zexCounterBasedEventCreate2 });

impl CounterEventFns {
    pub fn create(&self, context: &Context, device: Device, counter: Counter) -> Result<Event> {
        let description = ze::zex_counter_based_event_desc_t {
            stype: ze::ZEX_STRUCTURE_COUNTER_BASED_EVENT_DESC as _,
            flags: ze::ZEX_COUNTER_BASED_EVENT_FLAG_IMMEDIATE
                | ze::ZEX_COUNTER_BASED_EVENT_FLAG_NON_IMMEDIATE
                | ze::ZEX_COUNTER_BASED_EVENT_FLAG_HOST_VISIBLE
                | match counter {
                    Counter::Plain => 0,
                    Counter::Timed => ze::ZEX_COUNTER_BASED_EVENT_FLAG_KERNEL_TIMESTAMP,
                    Counter::Shared => ze::ZEX_COUNTER_BASED_EVENT_FLAG_IPC,
                },
            signalScope: ze::ZE_EVENT_SCOPE_FLAG_HOST,
            ..Default::default()
        };
        let context = self.source.translate(Kind::ZEL_HANDLE_CONTEXT, context.raw());
        let device = self.source.translate(Kind::ZEL_HANDLE_DEVICE, device.raw());
        // SAFETY: translated live handles, a tagged description, and room for the answer.
        Event::create(|event| unsafe {
            call!(self => zexCounterBasedEventCreate2(context, device, &description, event))
        })
    }
}
