//! A context with queues, memory and kernels, for tests of commands.

use std::cell::RefCell;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

use super::{Gpu, on_gpu};

pub const IN_ORDER: u32 = 0;
pub const OUT_OF_ORDER: u32 = UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE;

/// A driver from before in-order lists, counter-based events and launch-with-arguments.
pub const OLD_DRIVER: (&str, &str) = ("SOFT_GPU_DRIVER_VERSION", "1.3.26000");

/// Leaves an open batch alone for longer than any test runs.
pub const NO_BATCH_TIMER: (&str, &str) = ("UR_L0_RS_BATCH_DELAY", "3600000000");

/// Each way in which a queue can submit, with the software GPU reordering all that it may.
pub const SUBMIT_MODES: [&[(&str, &str)]; 5] = [
    &[("SOFT_GPU_SEED", "1")],
    &[("SOFT_GPU_SEED", "2"), ("SOFT_GPU_PRESET", "tgllp")],
    &[("SOFT_GPU_SEED", "3"), OLD_DRIVER],
    &[("SOFT_GPU_SEED", "4"), OLD_DRIVER, ("UR_L0_USE_IMMEDIATE_COMMANDLISTS", "1")],
    &[("SOFT_GPU_SEED", "7"), ("UR_L0_V2_FORCE_BATCHED", "1"), ("UR_L0_BATCH_SIZE", "3")],
];

pub const KERNELS: &str = "
    kernel void add(global int *data, int amount) { data[get_global_id(0)] += amount; }
    kernel void shift_in(global int *data, int digit) { *data = *data * 10 + digit; }
    kernel void reverse(global int *data, local int *scratch) {
        size_t i = get_local_id(0);
        scratch[i] = data[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        data[get_global_id(0)] = scratch[get_local_size(0) - 1 - i];
    }
    kernel void is_null(global int *out, global int *maybe) { *out = maybe == 0; }
    __attribute__((reqd_work_group_size(4, 1, 1)))
    kernel void group_size(global int *out) { *out = get_local_size(0); }";

/// Releases what it made, newest first, so that the software GPU's leak check means something.
pub struct Rig<'a> {
    pub gpu: &'a Gpu,
    pub context: ur_context_handle_t,
    cleanups: RefCell<Vec<Box<dyn FnOnce()>>>,
}

#[track_caller]
pub fn with_rig(vars: &[(&str, &str)], body: impl FnOnce(&Rig)) -> testkit::Output {
    on_gpu(vars, |gpu| body(&Rig::new(gpu)))
}

#[track_caller]
pub fn on_each_submit_mode(body: impl Fn(&Rig)) {
    for vars in SUBMIT_MODES {
        with_rig(vars, &body);
    }
}

/// Runs `body` with an in-order and with an out-of-order queue of each mode.
#[track_caller]
pub fn on_each_queue(body: impl Fn(&Rig, Queue)) {
    on_each_submit_mode(|rig| {
        [IN_ORDER, OUT_OF_ORDER].into_iter().for_each(|flags| body(rig, rig.queue(flags)))
    });
}

impl<'a> Rig<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        let context = get!(urContextCreate(gpu.devices.len() as u32, gpu.devices.as_ptr(), null()));
        Self { gpu, context, cleanups: RefCell::default() }
    }

    pub fn defer(&self, cleanup: impl FnOnce() + 'static) {
        self.cleanups.borrow_mut().push(Box::new(cleanup));
    }

    pub fn queue(&self, flags: u32) -> Queue {
        self.queue_on(self.gpu.device, flags)
    }

    pub fn queue_on(&self, device: ur_device_handle_t, flags: u32) -> Queue {
        let queue = get!(urQueueCreate(self.context, device, &queue_properties(flags)));
        self.defer(move || {
            // The release doesn't wait, and the gates are destroyed next. A test may have lost the device.
            ur!(urQueueFinish(queue));
            ok!(urQueueRelease(queue));
        });
        Queue(queue)
    }

    /// Host USM with these contents.
    pub fn host<T: Copy>(&self, contents: &[T]) -> Shared<T> {
        let start = get!(urUSMHostAlloc(self.context, null(), null_mut(), size_of_val(contents)));
        // SAFETY: the allocation has this size.
        unsafe { self.owned(start).cast::<T>().copy_from(contents.as_ptr(), contents.len()) };
        Shared(start.cast(), contents.len())
    }

    pub fn device_memory(&self, size: usize) -> *mut c_void {
        self.owned(get!(urUSMDeviceAlloc(self.context, self.gpu.device, null(), null_mut(), size)))
    }

    pub fn owned(&self, start: *mut c_void) -> *mut c_void {
        let context = self.context;
        self.defer(move || ok!(urUSMFree(context, start)));
        start
    }

    pub fn buffer<T>(&self, contents: &[T]) -> ur_mem_handle_t {
        let properties = buffer_properties(contents.as_ptr().cast_mut().cast());
        let flags = UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER;
        let buffer =
            get!(urMemBufferCreate(self.context, flags, size_of_val(contents), &properties));
        self.defer(move || ok!(urMemRelease(buffer)));
        buffer
    }

    /// Not yet built.
    pub fn program(&self, source: &str) -> ur_program_handle_t {
        let code = testkit::spirv(source);
        self.keep_program(get!(urProgramCreateWithIL(
            self.context,
            code.as_ptr().cast(),
            code.len(),
            null()
        )))
    }

    pub fn keep_program(&self, program: ur_program_handle_t) -> ur_program_handle_t {
        self.defer(move || ok!(urProgramRelease(program)));
        program
    }

    pub fn built(&self, source: &str) -> ur_program_handle_t {
        let program = self.program(source);
        ok!(urProgramBuild(self.context, program, null()));
        program
    }

    /// One of [`KERNELS`].
    pub fn kernel(&self, name: &CStr) -> ur_kernel_handle_t {
        self.kernel_of(self.built(KERNELS), name)
    }

    pub fn kernel_of(&self, program: ur_program_handle_t, name: &CStr) -> ur_kernel_handle_t {
        let kernel = get!(urKernelCreate(program, name.as_ptr()));
        self.defer(move || ok!(urKernelRelease(kernel)));
        kernel
    }

    pub fn keep(&self, event: ur_event_handle_t) -> ur_event_handle_t {
        self.defer(move || ok!(urEventRelease(event)));
        event
    }

    pub fn native_context(&self) -> ze_context_handle_t {
        let handle: usize = get!(urContextGetNativeHandle(self.context));
        handle as _
    }

    pub fn native_device(&self) -> ze_device_handle_t {
        let handle: usize = get!(urDeviceGetNativeHandle(self.gpu.device));
        handle as _
    }

    /// An event that stays pending until the test opens it. Make it before the queues that wait for it.
    pub fn gate(&self) -> Gate {
        let gate = Gate::new(self.context);
        self.cleanups.borrow_mut().insert(0, Box::new(move || gate.destroy()));
        self.keep(gate.event);
        gate
    }
}

impl Drop for Rig<'_> {
    fn drop(&mut self) {
        // After a failure a gate may be shut, and a release would wait for it.
        if !std::thread::panicking() {
            self.cleanups.take().into_iter().rev().for_each(|cleanup| cleanup());
            ok!(urContextRelease(self.context));
        }
    }
}

#[derive(Clone, Copy)]
pub struct Gate {
    pub event: ur_event_handle_t,
    pub native: ze_event_handle_t,
    pool: ze_event_pool_handle_t,
}

// SAFETY: the handles may be used from any thread.
unsafe impl Sync for Gate {}

impl Gate {
    /// The caller releases its event, and destroys it once no command waits for it.
    pub fn new(context: ur_context_handle_t) -> Self {
        let (mut pool, mut native) = (null_mut(), null_mut());
        let native_context: usize = get!(urContextGetNativeHandle(context));
        let (stype, flags) =
            (ze_structure_type_t::EVENT_POOL_DESC, ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
        let description = ze_event_pool_desc_t { stype, flags, count: 1, ..Default::default() };
        ze!(zeEventPoolCreate(native_context as _, &description, 0, null_mut(), &mut pool));
        let (stype, signal) = (ze_structure_type_t::EVENT_DESC, ZE_EVENT_SCOPE_FLAG_HOST);
        let description = ze_event_desc_t { stype, signal, ..Default::default() };
        ze!(zeEventCreate(pool, &description, &mut native));
        let event = get!(urEventCreateWithNativeHandle(native as usize, context, null()));
        Self { event, native, pool }
    }

    pub fn destroy(self) {
        ze!(zeEventDestroy(self.native));
        ze!(zeEventPoolDestroy(self.pool));
    }

    pub fn open(&self) {
        ze!(zeEventHostSignal(self.native));
    }
}

/// An array that the host and the device both reach.
#[derive(Clone, Copy)]
pub struct Shared<T>(pub *mut T, pub usize);

// SAFETY: the tests order their own accesses.
unsafe impl<T> Sync for Shared<T> {}

impl<T: Copy> Shared<T> {
    pub fn start(&self) -> *mut c_void {
        self.0.cast()
    }

    pub fn read(&self) -> Vec<T> {
        // SAFETY: the allocation has this many elements.
        (0..self.1).map(|index| unsafe { self.0.add(index).read_volatile() }).collect()
    }
}

pub enum Argument {
    Pointer(*mut c_void),
    Int(i32),
    Local(usize),
    Buffer(ur_mem_handle_t),
    Image(ur_mem_handle_t),
    Sampler(ur_sampler_handle_t),
}

/// They point into `arguments`.
pub fn c_arguments(arguments: &[Argument]) -> Vec<ur_exp_kernel_arg_properties_t> {
    use {ur_exp_kernel_arg_type_t as Type, ur_exp_kernel_arg_value_t as Value};
    let convert = |(index, argument): (u32, &Argument)| {
        let (type_, size, value) = match argument {
            Argument::Pointer(pointer) => (Type::POINTER, 8, Value { pointer: *pointer }),
            Argument::Int(int) => (Type::VALUE, 4, Value { value: std::ptr::from_ref(int).cast() }),
            Argument::Local(size) => (Type::LOCAL, *size, Value::default()),
            Argument::Sampler(sampler) => (Type::SAMPLER, 8, Value { sampler: *sampler }),
            Argument::Buffer(memory) | Argument::Image(memory) => {
                let tuple = ur_exp_kernel_arg_mem_obj_tuple_t {
                    hMem: *memory,
                    flags: UR_MEM_FLAG_READ_WRITE,
                };
                (Type::MEM_OBJ, 8, Value { memObjTuple: tuple })
            }
        };
        let stype = ur_structure_type_t::EXP_KERNEL_ARG_PROPERTIES;
        ur_exp_kernel_arg_properties_t { stype, type_, index, size, value, ..Default::default() }
    };
    (0..).zip(arguments).map(convert).collect()
}

/// A one-dimensional launch, which a test adjusts.
#[derive(Clone, Copy, Default)]
pub struct Launch<'a> {
    pub kernel: ur_kernel_handle_t,
    pub arguments: &'a [ur_exp_kernel_arg_properties_t],
    pub global: usize,
    pub local: Option<usize>,
    pub offset: Option<usize>,
    pub waits: &'a [ur_event_handle_t],
}

#[derive(Clone, Copy)]
pub struct Queue(pub ur_queue_handle_t);

// SAFETY: a queue may be used from any thread.
unsafe impl Sync for Queue {}

impl Queue {
    pub fn try_launch(self, launch: Launch, event: *mut ur_event_handle_t) -> ur_result_t {
        let optional = |size: &Option<usize>| size.as_ref().map_or(null(), std::ptr::from_ref);
        let (Launch { kernel, arguments, waits, .. }, count) =
            (launch, launch.arguments.len() as u32);
        let (offset, local) = (optional(&launch.offset), optional(&launch.local));
        ur!(urEnqueueKernelLaunchWithArgsExp(
            self.0,
            kernel,
            1,
            offset,
            &launch.global,
            local,
            count,
            arguments.as_ptr(),
            null(),
            waits.len() as u32,
            wait_list(waits),
            event
        ))
    }

    /// Returns the launch's event, for the caller to release.
    #[track_caller]
    pub fn launch(
        self,
        kernel: ur_kernel_handle_t,
        global: usize,
        arguments: &[Argument],
        waits: &[ur_event_handle_t],
    ) -> ur_event_handle_t {
        let (arguments, mut event) = (&c_arguments(arguments), null_mut());
        let code = self.try_launch(
            Launch { kernel, arguments, global, waits, ..Launch::default() },
            &mut event,
        );
        assert_eq!(code, ur_result_t::SUCCESS, "{}", super::last_error());
        event
    }

    /// Launches, and finishes the queue.
    #[track_caller]
    pub fn run(self, kernel: ur_kernel_handle_t, global: usize, arguments: &[Argument]) {
        ok!(urEventRelease(self.launch(kernel, global, arguments, &[])));
        self.finish();
    }

    #[track_caller]
    pub fn finish(self) {
        ok!(urQueueFinish(self.0));
    }

    pub fn is_empty(self) -> bool {
        info!(urQueueGetInfo(self.0, ur_queue_info_t::EMPTY)).is_true()
    }

    #[track_caller]
    pub fn read<T: Copy + Default>(self, from: *mut c_void, count: usize) -> Vec<T> {
        let mut to = vec![T::default(); count];
        self.finish();
        ok!(urEnqueueUSMMemcpy(
            self.0,
            true,
            to.as_mut_ptr().cast(),
            from,
            size_of_val(&*to),
            0,
            null(),
            null_mut()
        ));
        to
    }

    #[track_caller]
    pub fn read_buffer<T: Copy + Default>(self, from: ur_mem_handle_t, count: usize) -> Vec<T> {
        let mut to = vec![T::default(); count];
        let (size, start) = (size_of_val(&*to), to.as_mut_ptr().cast());
        self.finish();
        ok!(urEnqueueMemBufferRead(self.0, from, true, 0, size, start, 0, null(), null_mut()));
        to
    }
}

pub fn wait_list(events: &[ur_event_handle_t]) -> *const ur_event_handle_t {
    if events.is_empty() { null() } else { events.as_ptr() }
}

pub fn is_complete(event: ur_event_handle_t) -> bool {
    let status = info!(urEventGetInfo(event, ur_event_info_t::COMMAND_EXECUTION_STATUS));
    status.value::<ur_event_status_t>() == ur_event_status_t::COMPLETE
}

/// Waits for what happens in the background. The test's own time limit ends a wait in vain.
pub fn eventually(mut holds: impl FnMut() -> bool) {
    while !holds() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// Gives work that wrongly isn't held back the time to run.
pub fn let_work_run() {
    std::thread::sleep(std::time::Duration::from_millis(30));
}

pub fn queue_properties(flags: u32) -> ur_queue_properties_t {
    ur_queue_properties_t {
        stype: ur_structure_type_t::QUEUE_PROPERTIES,
        flags,
        ..Default::default()
    }
}

pub fn buffer_properties(host: *mut c_void) -> ur_buffer_properties_t {
    ur_buffer_properties_t {
        stype: ur_structure_type_t::BUFFER_PROPERTIES,
        pHost: host,
        ..Default::default()
    }
}
