//! One run of a workload, with one fault.
//!
//! A call that meets a shortage either recovers by itself, or fails with that code and an
//! explanation and then succeeds when it is made again. After a loss the workload stops. Either way,
//! it then releases all that it has.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::ze_result_t;

use crate::common::rig::*;
use crate::common::{Gpu, last_error, soft_gpu};

/// A UR call of a workload: `attempt!(trial, urQueueFinish(queue))?`.
macro_rules! attempt {
    ($trial:expr, $name:ident $arguments:tt) => {
        $trial.call(stringify!($name), || ur!($name $arguments))
    };
}

/// The same, giving what it writes to its last argument, and perhaps releasing that at the end:
/// `obtain!(trial, urKernelCreate(program, name), urKernelRelease)?`.
macro_rules! obtain {
    ($trial:expr, $name:ident($($argument:expr),*) $(, $release:ident)?) => {{
        let mut result = Default::default();
        attempt!($trial, $name($($argument,)* &raw mut result)).map(|()| {
            $($trial.defer(move || ur!($release(result)));)?
            result
        })
    }};
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub function: &'static str,
    pub nth: u64,
    pub result: ze_result_t,
}

#[derive(Debug)]
pub struct Lost;

pub type Outcome<T = ()> = Result<T, Lost>;

pub struct Trial<'a> {
    pub gpu: &'a Gpu,
    fault: Option<Fault>,
    /// The count of the function's calls at which the fault strikes.
    due: u64,
    releases: RefCell<Vec<Box<dyn FnOnce() -> ur_result_t>>>,
}

impl Fault {
    /// UR's code, and Level Zero's name.
    fn meaning(self) -> (ur_result_t, &'static str) {
        match self.result {
            ze_result_t::ERROR_DEVICE_LOST => (ur_result_t::ERROR_DEVICE_LOST, "DEVICE_LOST"),
            ze_result_t::ERROR_OUT_OF_HOST_MEMORY => {
                (ur_result_t::ERROR_OUT_OF_HOST_MEMORY, "OUT_OF_HOST_MEMORY")
            }
            _ => (ur_result_t::ERROR_OUT_OF_DEVICE_MEMORY, "OUT_OF_DEVICE_MEMORY"),
        }
    }
}

impl<'a> Trial<'a> {
    pub fn start(gpu: &'a Gpu, fault: Option<Fault>) -> Self {
        let due = fault.map_or(0, |Fault { function, nth, result }| {
            match result {
                ze_result_t::ERROR_DEVICE_LOST => soft_gpu::lose_device(function, nth),
                _ => soft_gpu::inject(function, nth, result),
            }
            soft_gpu::calls(function) + nth
        });
        Self { gpu, fault, due, releases: RefCell::default() }
    }

    pub fn has_met_fault(&self) -> bool {
        self.fault.is_some_and(|fault| soft_gpu::calls(fault.function) >= self.due)
    }

    /// Whether the fault was met.
    pub fn end(self) -> bool {
        self.releases.take().into_iter().rev().for_each(|release| self.release(release));
        // A queue that is released while it is busy ends in the background, and may meet the fault there.
        let what = format_args!("{:?}: the end of each object", self.fault);
        crate::progress::watchdog::until(what, || soft_gpu::all_live() == 0);
        let has_met = self.has_met_fault();
        self.fault.inspect(|fault| soft_gpu::lose_device(fault.function, 0));
        has_met
    }

    #[track_caller]
    pub fn call(&self, name: &str, mut call: impl FnMut() -> ur_result_t) -> Outcome {
        let code = call();
        if code == ur_result_t::SUCCESS {
            return Ok(());
        }
        let message = last_error();
        let fault = self.fault.filter(|_| self.has_met_fault()).expect(&message);
        let (expected, cause) = fault.meaning();
        assert_eq!(code, expected, "{message}");
        let explains = message.starts_with(&format!("{name}: "))
            && message.contains(&format!(" returned ZE_RESULT_ERROR_{cause} (0x7"));
        assert!(explains, "{message}");
        if code == ur_result_t::ERROR_DEVICE_LOST {
            return Err(Lost);
        }
        // The experimental graph functions go by their standard names.
        let function = if fault.function.contains("Graph") { "Graph" } else { fault.function };
        assert!(message[name.len()..].contains(function), "{message}");
        assert_eq!(call(), ur_result_t::SUCCESS, "{message}; and then {}", last_error());
        Ok(())
    }

    /// A program can't make a release again, so a shortage must not fail one.
    #[track_caller]
    pub fn release(&self, release: impl FnOnce() -> ur_result_t) {
        let code = release();
        let is_loss =
            self.fault.is_some_and(|fault| fault.result == ze_result_t::ERROR_DEVICE_LOST);
        if !(is_loss && code == ur_result_t::ERROR_DEVICE_LOST) {
            assert_eq!(code, ur_result_t::SUCCESS, "{}", last_error());
        }
    }

    pub fn defer(&self, release: impl FnOnce() -> ur_result_t + 'static) {
        self.releases.borrow_mut().push(Box::new(release));
    }

    pub fn context(&self) -> Outcome<Context<'_>> {
        let (count, devices) = (self.gpu.devices.len() as u32, self.gpu.devices.as_ptr());
        let handle = obtain!(self, urContextCreate(count, devices, null()), urContextRelease)?;
        Ok(Context { trial: self, handle })
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("with {:?}", self.fault);
        }
    }
}

/// What most workloads need.
pub struct Context<'a> {
    trial: &'a Trial<'a>,
    pub handle: ur_context_handle_t,
}

impl Context<'_> {
    /// The devices are taken in turn.
    pub fn queue(&self, turn: usize, flags: u32) -> Outcome<Queue> {
        let Self { trial, handle } = *self;
        let device = trial.gpu.devices[turn % trial.gpu.devices.len()];
        let properties = queue_properties(flags);
        obtain!(trial, urQueueCreate(handle, device, &properties), urQueueRelease).map(Queue)
    }

    pub fn program(&self, source: &str) -> Outcome<ur_program_handle_t> {
        let (Self { trial, handle }, code) = (self, testkit::spirv(source));
        let (start, size) = (code.as_ptr().cast(), code.len());
        obtain!(trial, urProgramCreateWithIL(*handle, start, size, null()), urProgramRelease)
    }

    pub fn kernel(&self, source: &str, name: &std::ffi::CStr) -> Outcome<ur_kernel_handle_t> {
        let program = self.program(source)?;
        attempt!(self.trial, urProgramBuild(self.handle, program, null()))?;
        obtain!(self.trial, urKernelCreate(program, name.as_ptr()), urKernelRelease)
    }

    pub fn owned(&self, start: *mut c_void) -> *mut c_void {
        let context = self.handle;
        self.trial.defer(move || ur!(urUSMFree(context, start)));
        start
    }

    /// A zero in host memory.
    pub fn number(&self) -> Outcome<Shared<i32>> {
        let start = obtain!(self.trial, urUSMHostAlloc(self.handle, null(), null_mut(), 4))?;
        // SAFETY: the memory is new, so no command may be using it.
        unsafe { self.owned(start).cast::<i32>().write(0) };
        Ok(Shared(start.cast(), 1))
    }

    pub fn launch(
        &self,
        queue: Queue,
        kernel: ur_kernel_handle_t,
        arguments: &[Argument],
        waits: &[ur_event_handle_t],
    ) -> Outcome<ur_event_handle_t> {
        let (arguments, mut event) = (&c_arguments(arguments), null_mut());
        let launch = Launch { kernel, arguments, global: 1, waits, ..Launch::default() };
        let name = "urEnqueueKernelLaunchWithArgsExp";
        self.trial.call(name, || queue.try_launch(launch, &mut event))?;
        self.trial.defer(move || ur!(urEventRelease(event)));
        Ok(event)
    }

    /// Blocks.
    pub fn read<const N: usize>(
        &self,
        Queue(queue): Queue,
        from: *mut c_void,
        waits: &[ur_event_handle_t],
    ) -> Outcome<[i32; N]> {
        let (mut values, count, waits) = ([0; N], waits.len() as u32, wait_list(waits));
        let (to, none) = (values.as_mut_ptr().cast(), null_mut());
        attempt!(self.trial, urEnqueueUSMMemcpy(queue, true, to, from, 4 * N, count, waits, none))?;
        Ok(values)
    }
}
