//! Semaphores imported from another API or process, which queues wait for and signal.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};

use ur_l0_sys::ur::ur_command_t;
use ur_l0_sys::ze::*;

use crate::abi::{Counted, ExternalObject, Header, handle};
use crate::base::error::{Code, Error, Result, require};
use crate::base::lock_order::Mutex;
use crate::base::os::descriptor::Descriptor;
use crate::context::Context;
use crate::device::Device;
use crate::ext::{self, Operation};
use crate::queue::{Dependencies, Queue};
use crate::ze::Ownership;

const KEPT_AFTER_RELEASE: usize = 16;

/// Delays a signalled semaphore's destruction. Once the program and all signal commands have
/// released it, it joins its context's list of the last [`KEPT_AFTER_RELEASE`].
///
/// Intel's driver delivers a signal from a thread of its own, after the command's event completes.
/// `zeDeviceReleaseExternalSemaphoreExt` would free the semaphore under that thread, and no call
/// tells when the thread is done.
struct Signalled {
    native: Arc<ext::Semaphore>,
    released: Arc<Mutex<VecDeque<Arc<ext::Semaphore>>>>,
}

impl Drop for Signalled {
    fn drop(&mut self) {
        let mut released = self.released.lock();
        released.push_back(self.native.clone());
        if released.len() > KEPT_AFTER_RELEASE {
            released.pop_front();
        }
    }
}

/// What it takes to import a semaphore again.
///
/// Once a wait for a semaphore has passed, Intel's driver lets every later one pass at once, whatever
/// its value. So on Linux, where an import has no other state, each wait gets an import of its own.
struct Source {
    functions: &'static ext::SemaphoreFns,
    device: &'static Device,
    /// Our own duplicate of the descriptor.
    object: ExternalObject,
    kind: ze_external_semaphore_ext_flags_t,
    _ownership: Ownership,
}

impl Source {
    fn import(&self) -> Result<Arc<ext::Semaphore>> {
        self.functions.import(self.device.native, &self.object, self.kind).map(Arc::new)
    }
}

#[repr(C)]
pub struct Semaphore {
    header: Header<Weak<Self>>,
    is_timeline: bool,
    /// Shared with the commands that use it.
    native: Arc<ext::Semaphore>,
    source: Option<Source>,
    signalled: OnceLock<Arc<Signalled>>,
    context: Arc<Context>,
}
handle!(counted Semaphore => ur_exp_external_semaphore_handle_t_);

impl Semaphore {
    pub fn import(
        context: &Context,
        device: &'static Device,
        object: &ExternalObject,
        kind: ze_external_semaphore_ext_flags_t,
    ) -> Result<Arc<Self>> {
        context.member_for(device)?;
        let functions = device.driver.can.external_semaphores.as_ref();
        let functions =
            functions.ok_or_else(|| Error::unsupported("the driver has no external semaphores"))?;
        // Intel's driver answers alike for a bad descriptor and for a type that it lacks.
        let why = "the descriptor is no semaphore of a type that the driver can import";
        let native = functions.import(device.native, object, kind).map_err(|error| {
            if error.is_missing_function() {
                return error.explained(Code::ERROR_UNSUPPORTED_FEATURE, why);
            }
            error.explained_if(&[Code::ERROR_INVALID_ARGUMENT], Code::ERROR_INVALID_VALUE, why)
        })?;
        let source = match *object {
            ExternalObject::Descriptor(number) => {
                let file = Descriptor::copy_of_programs(number)?;
                let object = ExternalObject::Descriptor(file.number());
                Some(Source { functions, device, object, kind, _ownership: Ownership::of(file) })
            }
            _ => None,
        };
        let binary =
            ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_OPAQUE_FD | ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_OPAQUE_WIN32;
        let is_timeline = kind & binary == 0;
        Ok(Arc::new_cyclic(|this| Self {
            header: Header::new(this),
            is_timeline,
            native: Arc::new(native),
            source,
            signalled: OnceLock::new(),
            context: context.share(),
        }))
    }

    /// Enqueues a wait or a signal. A binary semaphore ignores `value`.
    pub fn enqueue(
        &self,
        queue: &Queue,
        operation: Operation,
        value: Option<u64>,
        deps: Dependencies,
    ) -> Result {
        queue.require_context(&self.context)?;
        let why = "a timeline semaphore needs a value";
        require(value.is_some() || !self.is_timeline, Code::ERROR_INVALID_VALUE, why)?;
        let value = value.filter(|_| self.is_timeline).unwrap_or(0);
        let command = match operation {
            Operation::Wait => ur_command_t::EXTERNAL_SEMAPHORE_WAIT_EXP,
            Operation::Signal => ur_command_t::EXTERNAL_SEMAPHORE_SIGNAL_EXP,
        };
        let native = match (operation, &self.source) {
            (Operation::Wait, Some(source)) => source.import()?,
            _ => self.native.clone(),
        };
        queue.enqueue_immediate(command, deps, |recorder| {
            let signalled = || {
                let released = self.context.signalled_semaphores.clone();
                Arc::new(Signalled { native: self.native.clone(), released })
            };
            match operation {
                Operation::Wait => recorder.keep_alive.shared(&native),
                Operation::Signal => {
                    recorder.keep_alive.shared(self.signalled.get_or_init(signalled))
                }
            }
            recorder.append_named(|list, events| native.append(list, operation, value, events))
        })
    }
}
