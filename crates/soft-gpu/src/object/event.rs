//! Events, ordinary and counter-based, and their pools.

mod signaller;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use ur_l0_sys::ze::*;

use self::signaller::Signaller;
use super::context::Context;
use super::shared_counter::SharedCounter;
use crate::config::settings;
use crate::engine::{self, FOREVER, Flag};
use crate::error::{Result, error};
use crate::handle::{Identity, Object, object};
use crate::os::Locator;
use crate::report::{breach, refusal};

const LIST_KINDS: u32 =
    ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE | ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE;

/// How long Intel's driver waits for a kernel's timestamps in a query.
const QUERY_SPIN_NANOSECONDS: u64 = 5_000_000_000;

pub struct Pool {
    identity: Identity,
    pub context: Arc<Context>,
    pub flags: ze_event_pool_flags_t,
    count: u32,
    /// The kinds of list that may signal its events, if they are counter-based.
    counter_based: Option<u32>,
    taken: Mutex<BTreeSet<u32>>,
}
object!(Pool, _ze_event_pool_handle_t, "event pool");

pub struct Event {
    identity: Identity,
    /// Its pool, and its index there.
    pub place: Option<(Arc<Pool>, u32)>,
    /// Zero for an ordinary event.
    pub counter_based: ze_event_counter_based_flags_t,
    pub signal_scope: ze_event_scope_flags_t,
    pub wait_scope: ze_event_scope_flags_t,
    host_visible: bool,
    pub timestamps: bool,
    /// An ordinary event that Intel's driver would have made counter-based, which no reset undoes.
    is_converted: AtomicBool,
    signaller: Mutex<Signaller>,
    flag: Mutex<Arc<Flag>>,
    /// Takes the place of `flag` in an event that other processes may open.
    shared: Option<SharedCounter>,
}
object!(Event, _ze_event_handle_t, "event");

/// With no kind of list named, a counter-based event is for immediate lists.
fn with_default_kind(flags: u32) -> u32 {
    if flags & LIST_KINDS == 0 { flags | ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE } else { flags }
}

impl Pool {
    pub fn new(
        context: Arc<Context>,
        desc: &ze_event_pool_desc_t,
        counter_based: Option<u32>,
    ) -> Self {
        let counter_based = counter_based.map(with_default_kind);
        let (identity, taken) = (Identity::new(), Mutex::default());
        Self { identity, context, flags: desc.flags, count: desc.count, counter_based, taken }
    }

    pub fn destroy(&self) -> Result {
        let events = self.taken.lock().len();
        if events > 0 {
            breach!("{} is destroyed before {events} of its events", self.label());
        }
        self.retire()
    }
}

impl Event {
    pub fn in_pool(pool: Arc<Pool>, desc: &ze_event_desc_t) -> Result<Self> {
        let index = desc.index;
        if index >= pool.count {
            return Err(error!(
                ERROR_INVALID_ARGUMENT,
                "no index {index} in a pool of {}", pool.count
            ));
        }
        if !pool.taken.lock().insert(index) {
            breach!("index {index} of {} already holds an event", pool.label());
        }
        let timestamp_flags =
            ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP | ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP;
        let flag =
            pool.counter_based.map_or_else(|| Flag::ordinary(false), |_| Flag::counter_based(true));
        Ok(Self {
            identity: Identity::new(),
            counter_based: pool.counter_based.unwrap_or(0),
            signal_scope: desc.signal,
            wait_scope: desc.wait,
            host_visible: pool.flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE != 0,
            timestamps: pool.flags & timestamp_flags != 0,
            is_converted: AtomicBool::new(false),
            signaller: Mutex::default(),
            flag: Mutex::new(flag),
            shared: None,
            place: Some((pool, index)),
        })
    }

    pub fn counter_based(flags: u32, signal_scope: u32, wait_scope: u32) -> Result<Self> {
        let shared = (flags & ZE_EVENT_COUNTER_BASED_FLAG_IPC != 0).then(SharedCounter::new);
        let event = Self::with_counter(flags, signal_scope, wait_scope, shared.transpose()?);
        if event.shared.is_some() && event.timestamps {
            return Err(error!(ERROR_INVALID_ARGUMENT, "an event with timestamps can't be shared"));
        }
        Ok(event)
    }

    pub fn open(handle: Locator) -> Result<Self> {
        let [flags, signal_scope, wait_scope] = [0, 32, 48].map(|at| (handle.detail >> at) as u16);
        let shared = Some(SharedCounter::open(handle)?);
        Ok(Self::with_counter(flags.into(), signal_scope.into(), wait_scope.into(), shared))
    }

    pub fn ipc_handle(&self) -> Result<Locator> {
        let [flags, signal_scope, wait_scope] =
            [self.counter_based, self.signal_scope, self.wait_scope].map(u64::from);
        let detail = flags | signal_scope << 32 | wait_scope << 48;
        self.shared.as_ref().and_then(|shared| shared.handle(detail)).ok_or_else(|| {
            refusal!(ERROR_INVALID_ARGUMENT, "{} was not created for IPC", self.label())
        })
    }

    fn with_counter(
        flags: u32,
        signal_scope: u32,
        wait_scope: u32,
        shared: Option<SharedCounter>,
    ) -> Self {
        let timestamp_flags = ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP
            | ZE_EVENT_COUNTER_BASED_FLAG_HOST_TIMESTAMP;
        Self {
            identity: Identity::new(),
            place: None,
            counter_based: with_default_kind(flags),
            signal_scope,
            wait_scope,
            host_visible: flags & ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE != 0,
            timestamps: flags & timestamp_flags != 0,
            is_converted: AtomicBool::new(false),
            signaller: Mutex::default(),
            flag: Mutex::new(Flag::counter_based(true)),
            shared,
        }
    }

    pub fn is_counter_based(&self) -> bool {
        self.counter_based != 0
    }

    /// Whether Intel's driver treats it as counter-based, by request or by conversion.
    fn has_counter(&self) -> bool {
        self.is_counter_based() || self.is_converted.load(Relaxed)
    }

    /// What a wait that begins now waits for.
    pub fn flag(&self) -> Arc<Flag> {
        self.shared.as_ref().map_or_else(|| self.flag.lock().clone(), SharedCounter::flag)
    }

    /// What a new command of such a list will set.
    pub fn flag_to_signal(&self, in_order: bool, immediate: bool) -> Result<Arc<Flag>> {
        let (kind, name) = match immediate {
            true => (ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE, "immediate"),
            false => (ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE, "regular"),
        };
        let refuse =
            |why: &str| refusal!(ERROR_INVALID_ARGUMENT, "counter-based {} {why}", self.label());
        match self.counter_based {
            0 => {
                let is_for_ipc =
                    |(pool, _): &(Arc<Pool>, _)| pool.flags & ZE_EVENT_POOL_FLAG_IPC != 0;
                let may_convert =
                    !settings().gpu.needs_l3_flush && !self.place.iter().any(is_for_ipc);
                let converts = in_order && immediate && may_convert;
                self.is_converted.store(converts, Relaxed);
                Ok(self.flag())
            }
            _ if !in_order => Err(refuse("is signalled by a list that isn't in-order")),
            flags if flags & kind == 0 => Err(refuse(&format!("was not created for {name} lists"))),
            _ => Ok(Flag::counter_based(false)),
        }
    }

    /// From now on the event stands for the command that sets `flag`.
    pub fn arm(&self, flag: &Arc<Flag>) {
        match &self.shared {
            Some(shared) => shared.arm(flag),
            None => *self.flag.lock() = flag.clone(),
        }
    }

    /// Called before a command that signals the event is submitted.
    pub fn check_reuse(&self) {
        if self.flag().is_spent() {
            breach!("{} is signalled again without a reset", self.label());
        }
    }

    pub fn check_ordinary(&self, action: &str) -> Result {
        if self.is_counter_based() {
            return Err(refusal!(
                ERROR_INVALID_ARGUMENT,
                "counter-based {} can't be {action}",
                self.label()
            ));
        }
        Ok(())
    }

    pub fn check_timestamps(&self) -> Result {
        if !self.timestamps {
            return Err(refusal!(
                ERROR_INVALID_SYNCHRONIZATION_OBJECT,
                "{} was created without timestamps",
                self.label()
            ));
        }
        Ok(())
    }

    pub fn signal_from_host(&self) -> Result {
        self.check_ordinary("signalled from the host")?;
        if self.is_converted.load(Relaxed) {
            return Err(refusal!(
                ERROR_UNSUPPORTED_FEATURE,
                "the host signals {}, which an in-order immediate list has signalled",
                self.label()
            ));
        }
        engine::set_flag(&self.flag());
        Ok(())
    }

    pub fn reset_from_host(&self) -> Result {
        self.check_ordinary("reset")?;
        let flag = self.flag();
        if flag.has_signal_in_flight() {
            breach!("{} is reset while the command that signals it is in flight", self.label());
        } else if flag.is_set() && engine::is_using(self.id()) {
            breach!("{} is reset while a command that waits for it is in flight", self.label());
        }
        engine::clear_flag(&flag);
        self.note_reset();
        Ok(())
    }

    pub fn wait_on_host(&self, timeout: u64) -> Result {
        let flag = self.flag();
        if timeout > 0 {
            if !self.host_visible {
                breach!("the host waits for {}, which isn't host-visible", self.label());
            } else if self.signal_scope & ZE_EVENT_SCOPE_FLAG_HOST == 0 {
                breach!("the host waits for {}, whose signal scope isn't HOST", self.label());
            }
            if flag.awaits_submission() {
                breach!("the host waits for {}, whose list was not submitted", self.label());
            }
        }
        let before_flush = self.work_before_flush();
        engine::wait_for_flag(&flag, timeout)?;
        if let Some(tasks) = before_flush {
            engine::wait_for_tasks(tasks, FOREVER)?;
            engine::flush_l3();
        }
        self.note_complete();
        Ok(())
    }

    pub fn query(&self) -> Result {
        let flag = self.flag();
        let spins = self.spins_in_query() && flag.has_signal_in_flight();
        engine::wait_for_flag(&flag, if spins { QUERY_SPIN_NANOSECONDS } else { 0 })?;
        if self.is_counter_based() && flag.take_unflushed() {
            breach!("{} reads as complete, with its kernel's writes still in L3", self.label());
        }
        self.note_complete();
        Ok(())
    }

    fn is_opened(&self) -> bool {
        self.shared.as_ref().is_some_and(SharedCounter::is_opened)
    }

    pub fn close(&self) -> Result {
        if !self.is_opened() {
            return Err(refusal!(ERROR_INVALID_ARGUMENT, "{} is no open IPC handle", self.label()));
        }
        self.retire()
    }

    pub fn destroy(&self) -> Result {
        if self.is_opened() {
            breach!("{} is destroyed, but must be closed", self.label());
        }
        super::destroy(self)?;
        if let Some((pool, index)) = &self.place {
            pool.taken.lock().remove(index);
        }
        Ok(())
    }
}
