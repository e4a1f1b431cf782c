//! Level Zero events and their pools.

use std::time::Duration;

use ur_l0_sys::ze::*;

use super::owned::{Ownership, owned};
use super::waiting::{poll, wait, wait_for};
use super::{Context, Device, EventHandle, IpcHandle, RawHandle, Tagged, call, produce, ready};
use crate::base::error::Result;

owned!(EventPool(EventPoolHandle) => zeEventPoolDestroy);
owned! {
    /// Always visible to the host, and signalled with host scope, which flushes the caches.
    Event(EventHandle) => zeEventDestroy
}

/// The optional ability of a counter-based event: timestamps or IPC, but never both.
#[derive(Clone, Copy)]
pub enum Counter {
    Plain,
    Timed,
    Shared,
}

impl EventPool {
    /// An in-order list of Intel's driver may turn an ordinary event into a counter-based one, which a
    /// card without peer access can't wait for. `stays_ordinary` prevents that, by the IPC flag.
    pub fn new(
        context: &Context,
        devices: &[Device],
        count: u32,
        counter_based: bool,
        timed: bool,
        stays_ordinary: bool,
    ) -> Result<Self> {
        let counters = ze_event_pool_counter_based_exp_desc_t {
            flags: ZE_EVENT_POOL_COUNTER_BASED_EXP_FLAG_IMMEDIATE
                | ZE_EVENT_POOL_COUNTER_BASED_EXP_FLAG_NON_IMMEDIATE,
            ..Tagged::new()
        };
        let description = ze_event_pool_desc_t {
            pNext: if counter_based { (&raw const counters).cast() } else { std::ptr::null() },
            flags: ZE_EVENT_POOL_FLAG_HOST_VISIBLE
                | if timed { ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP } else { 0 }
                | if stays_ordinary { ZE_EVENT_POOL_FLAG_IPC } else { 0 },
            count,
            ..Tagged::new()
        };
        let mut devices: Vec<_> = devices.iter().map(|device| device.raw()).collect();
        let (count, devices) = (devices.len() as u32, devices.as_mut_ptr());
        // SAFETY: live handles, a chain of tagged descriptions, and room for the answer.
        Self::create(|pool| unsafe {
            call!(zeEventPoolCreate(context.raw(), &description, count, devices, pool))
        })
    }

    /// The event must be dropped before the pool.
    pub fn event(&self, index: u32) -> Result<Event> {
        let description =
            ze_event_desc_t { index, signal: ZE_EVENT_SCOPE_FLAG_HOST, ..Tagged::new() };
        // SAFETY: a live handle, a tagged description, and room for the answer.
        Event::create(|event| unsafe { call!(zeEventCreate(self.raw(), &description, event)) })
    }
}

impl Event {
    pub fn counter_based(context: &Context, device: Device, counter: Counter) -> Result<Self> {
        let description = ze_event_counter_based_desc_t {
            flags: ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE
                | ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE
                | ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE
                | match counter {
                    Counter::Plain => 0,
                    Counter::Timed => ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP,
                    Counter::Shared => ZE_EVENT_COUNTER_BASED_FLAG_IPC,
                },
            signal: ZE_EVENT_SCOPE_FLAG_HOST,
            ..Tagged::new()
        };
        // SAFETY: live handles, a tagged description, and room for the answer.
        Self::create(|event| unsafe {
            call!(zeEventCounterBasedCreate(context.raw(), device.raw(), &description, event))
        })
    }

    /// The event must have been created with [`Counter::Shared`].
    pub fn ipc_handle(&self) -> Result<IpcHandle> {
        // SAFETY: a live handle, and room for the answer.
        produce(|handle| unsafe { call!(zeEventCounterBasedGetIpcHandle(self.raw(), handle)) })
            .map(|handle: ze_ipc_event_counter_based_handle_t| IpcHandle::from_data(handle.data))
    }

    pub fn open(context: &Context, handle: IpcHandle) -> Result<Self> {
        let handle = ze_ipc_event_counter_based_handle_t { data: handle.data() };
        // SAFETY: a live handle, and room for the answer; the driver checks the IPC handle.
        let handle = EventHandle::produced_by(|event| unsafe {
            call!(zeEventCounterBasedOpenIpcHandle(context.raw(), handle, event))
        })?;
        // SAFETY: the handle that was opened, and its last use.
        let close = move || unsafe { call!(zeEventCounterBasedCloseIpcHandle(handle.raw())) };
        Ok(Self { handle, _ownership: Some(Ownership::ending_with(close)) })
    }

    pub fn wait(&self) -> Result {
        // SAFETY: a live handle.
        wait(|nanoseconds| unsafe { ready!(zeEventHostSynchronize(self.raw(), nanoseconds)) })
    }

    /// Waits by queries alone, which don't show a hung GPU, so `device` is asked about that.
    pub fn poll(&self, device: Device) -> Result {
        poll(|| Ok(self.is_signalled()? || device.require_working().map(|()| false)?))
    }

    /// Returns whether the event was signalled within `timeout`.
    pub fn wait_for(&self, timeout: Duration) -> Result<bool> {
        // SAFETY: a live handle.
        wait_for(timeout, |nanoseconds| unsafe {
            ready!(zeEventHostSynchronize(self.raw(), nanoseconds))
        })
    }

    pub fn is_signalled(&self) -> Result<bool> {
        // SAFETY: a live handle.
        unsafe { ready!(zeEventQueryStatus(self.raw())) }
    }

    /// Signals the event from the host. It must not be counter-based.
    pub fn signal(&self) -> Result {
        // SAFETY: a live handle.
        unsafe { call!(zeEventHostSignal(self.raw())) }
    }

    /// The event must not be counter-based, and no command may still signal it or wait for it.
    pub fn reset(&self) -> Result {
        // SAFETY: a live handle.
        unsafe { call!(zeEventHostReset(self.raw())) }
    }

    /// The ticks at which the command started and ended.
    pub fn timestamps(&self) -> Result<(u64, u64)> {
        // SAFETY: a live handle, and room for the answer.
        let times: ze_kernel_timestamp_result_t =
            produce(|times| unsafe { call!(zeEventQueryKernelTimestamp(self.raw(), times)) })?;
        Ok((times.global.kernelStart, times.global.kernelEnd))
    }
}
