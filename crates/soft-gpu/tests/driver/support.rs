//! Calls into the loader and the hooks, and a device to make them on.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;
pub use testkit::{Output, spirv};
pub use ur_l0_sys::ze::*;
pub use ur_l0_sys::ze::{ze_result_t as Code, ze_structure_type_t as Tag};

pub const FOREVER: u64 = u64::MAX;
pub const IN_ORDER: u32 = ZE_COMMAND_QUEUE_FLAG_IN_ORDER;
pub const HOST: u32 = ZE_EVENT_SCOPE_FLAG_HOST;
pub const NO_EVENT: ze_event_handle_t = null_mut();
pub const ADVERSARIAL: Vars = &[("SOFT_GPU_SEED", "1")];

pub type Vars<'a> = &'a [(&'a str, &'a str)];

// SAFETY: the loader's initialisers set up only its own state.
pub static LOADER: LazyLock<Library> = LazyLock::new(|| unsafe {
    Library::new("libze_loader.so.1").expect("run the tests with `cargo xtask test`")
});
pub static DRIVER: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: the driver has no initialisers.
    unsafe { Library::new(testkit::built_library("ze_soft_gpu")) }.unwrap()
});

/// Calls one of the loader's functions, and gives its result.
macro_rules! ze {
    ($name:ident($($argument:expr),*)) => {
        call!(*symbol::<$name>(&LOADER, stringify!($name)), $($argument),*)
    };
}

/// Calls a C function.
macro_rules! call {
    ($function:expr, $($argument:expr),*) => {{
        let function = $function;
        // SAFETY: each test passes what Level Zero asks for, or a misuse that the driver survives.
        #[allow(unused_unsafe)]
        let result = unsafe { function($($argument),*) };
        result
    }};
}

macro_rules! ok {
    ($name:ident $arguments:tt) => {
        assert_eq!(ze!($name $arguments), Code::SUCCESS, stringify!($name))
    };
}

/// Calls a function whose last argument is an output, and gives that.
macro_rules! get {
    ($name:ident($($argument:expr),*)) => {{
        let mut out = Default::default();
        ok!($name($($argument,)* &mut out));
        out
    }};
}

/// Calls a function that ends in a count and an array, and gives the array.
macro_rules! all {
    ($name:ident($($argument:expr),*)) => {{
        let mut count = 0;
        ok!($name($($argument,)* &mut count, std::ptr::null_mut()));
        let mut items = vec![Default::default(); count as usize];
        ok!($name($($argument,)* &mut count, items.as_mut_ptr()));
        items
    }};
}

pub fn symbol<T>(library: &'static Library, name: &str) -> libloading::Symbol<'static, T> {
    // SAFETY: callers name the function's own type.
    unsafe { library.get(name) }.unwrap()
}

pub fn link<T, U>(extension: &T) -> *const U {
    std::ptr::from_ref(extension).cast()
}

pub fn text(field: &[c_char]) -> String {
    field.iter().take_while(|&&byte| byte != 0).map(|&byte| byte as u8 as char).collect()
}

/// Runs `body` in a process that has the software GPU with only these settings.
#[track_caller]
pub fn process(vars: Vars, body: impl FnOnce()) -> Output {
    let driver = testkit::built_library("ze_soft_gpu");
    let inherited: Vec<String> = std::env::vars().map(|(name, _)| name).collect();
    let is_setting = |name: &&String| name.starts_with("SOFT_GPU_") || name.starts_with("ZE_");
    let mut all: Vec<_> =
        inherited.iter().filter(is_setting).map(|name| (name.as_str(), "")).collect();
    all.push(("ZE_ENABLE_ALT_DRIVERS", driver.to_str().unwrap()));
    all.extend(vars);
    testkit::isolated(&all, body)
}

pub fn reports<'a>(text: &'a str, kind: &str) -> Vec<&'a str> {
    let prefix = format!("soft-gpu: {kind}: ");
    text.lines().filter_map(|line| line.strip_prefix(&prefix)).collect()
}

/// Runs `body`, which must cause one breach for each of `expected`, holding that text.
#[track_caller]
pub fn breaching(vars: Vars, expected: &[&str], body: impl FnOnce(Gpu)) -> Output {
    let output = process(vars, || body(Gpu::open()));
    let found = reports(&output.stderr, "breach");
    let matches = found.iter().zip(expected).all(|(found, expected)| found.contains(expected));
    assert!(matches && found.len() == expected.len(), "expected {expected:#?}, found {found:#?}");
    output
}

#[track_caller]
pub fn correct(vars: Vars, body: impl FnOnce(Gpu)) -> Output {
    breaching(vars, &[], body)
}

#[track_caller]
pub fn in_both_modes(body: impl Fn(Gpu)) {
    correct(&[], &body);
    correct(ADVERSARIAL, &body);
}

pub fn pause(paused: bool) {
    symbol::<extern "C" fn(c_int)>(&DRIVER, "softGpuPause")(paused.into());
}

/// Calls `softGpuCallCount` or `softGpuLiveObjects`.
pub fn count(hook: &str, name: Option<&str>) -> u64 {
    let name = name.map(|name| CString::new(name).unwrap());
    let hook = symbol::<extern "C" fn(*const c_char) -> u64>(&DRIVER, hook);
    hook(name.as_ref().map_or(null(), |name| name.as_ptr()))
}

/// Integers that the host can read.
#[derive(Clone, Copy)]
pub struct Ints(pub *mut c_void, usize);

impl Ints {
    pub fn read(self) -> Vec<i32> {
        // SAFETY: the allocation holds so many integers.
        (0..self.1)
            .map(|index| unsafe { self.0.cast::<i32>().add(index).read_volatile() })
            .collect()
    }

    pub fn write(self, values: &[i32]) {
        assert_eq!(values.len(), self.1);
        // SAFETY: the allocation holds so many integers.
        unsafe { self.0.cast::<i32>().copy_from(values.as_ptr(), self.1) };
    }
}

#[derive(Clone, Copy)]
pub struct Gpu {
    pub driver: ze_driver_handle_t,
    pub device: ze_device_handle_t,
    pub context: ze_context_handle_t,
}

impl Gpu {
    pub fn open() -> Self {
        ok!(zeInit(ZE_INIT_FLAG_GPU_ONLY));
        let driver = all!(zeDriverGet())[0];
        let desc = ze_context_desc_t { stype: Tag::CONTEXT_DESC, ..Default::default() };
        Self {
            driver,
            device: all!(zeDeviceGet(driver))[0],
            context: get!(zeContextCreate(driver, &desc)),
        }
    }

    pub fn devices(self) -> Vec<Self> {
        all!(zeDeviceGet(self.driver)).into_iter().map(|device| Self { device, ..self }).collect()
    }

    pub fn properties(self) -> ze_device_properties_t {
        get!(zeDeviceGetProperties(self.device))
    }

    /// A function of the driver's that the loader doesn't export.
    pub fn function<T: Copy>(self, name: &str) -> Option<T> {
        let (name, mut function) = (CString::new(name).unwrap(), None::<T>);
        ze!(zeDriverGetExtensionFunctionAddress(
            self.driver,
            name.as_ptr(),
            (&raw mut function).cast()
        ));
        function
    }

    pub fn ints(self, values: &[i32]) -> Ints {
        let desc = ze_host_mem_alloc_desc_t::default();
        let ints =
            Ints(get!(zeMemAllocHost(self.context, &desc, size_of_val(values), 0)), values.len());
        ints.write(values);
        ints
    }

    pub fn try_device_memory(self, size: usize, relaxed: bool) -> Result<*mut c_void, Code> {
        let limits = ze_relaxed_allocation_limits_exp_desc_t {
            stype: Tag::RELAXED_ALLOCATION_LIMITS_EXP_DESC,
            pNext: null(),
            flags: ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE,
        };
        let next = if relaxed { link(&limits) } else { null() };
        let (desc, mut out) =
            (ze_device_mem_alloc_desc_t { pNext: next, ..Default::default() }, null_mut());
        match ze!(zeMemAllocDevice(self.context, &desc, size, 0, self.device, &mut out)) {
            Code::SUCCESS => Ok(out),
            code => Err(code),
        }
    }

    pub fn device_memory(self, size: usize) -> *mut c_void {
        self.try_device_memory(size, false).unwrap()
    }

    pub fn shared_memory(self, size: usize) -> *mut c_void {
        get!(zeMemAllocShared(
            self.context,
            &Default::default(),
            &Default::default(),
            size,
            0,
            self.device
        ))
    }

    pub fn immediate(self, flags: u32) -> List {
        self.immediate_on(0, flags)
    }

    pub fn immediate_on(self, ordinal: u32, flags: u32) -> List {
        let desc = ze_command_queue_desc_t { ordinal, flags, ..Default::default() };
        List(get!(zeCommandListCreateImmediate(self.context, self.device, &desc)))
    }

    pub fn regular(self, flags: u32) -> List {
        let desc = ze_command_list_desc_t { flags, ..Default::default() };
        List(get!(zeCommandListCreate(self.context, self.device, &desc)))
    }

    pub fn queue(self) -> ze_command_queue_handle_t {
        get!(zeCommandQueueCreate(self.context, self.device, &Default::default()))
    }

    pub fn pool(self, flags: u32) -> ze_event_pool_handle_t {
        let desc = ze_event_pool_desc_t { flags, count: 1, ..Default::default() };
        get!(zeEventPoolCreate(self.context, &desc, 0, null_mut()))
    }

    pub fn event_with(self, pool_flags: u32, signal: u32) -> ze_event_handle_t {
        get!(zeEventCreate(
            self.pool(pool_flags),
            &ze_event_desc_t { signal, ..Default::default() }
        ))
    }

    pub fn event(self) -> ze_event_handle_t {
        self.event_with(ZE_EVENT_POOL_FLAG_HOST_VISIBLE, HOST)
    }

    /// For immediate lists, and whatever `flags` add.
    pub fn counter_event(self, flags: u32) -> ze_event_handle_t {
        let flags = flags
            | ZEX_COUNTER_BASED_EVENT_FLAG_IMMEDIATE
            | ZEX_COUNTER_BASED_EVENT_FLAG_HOST_VISIBLE;
        let desc =
            zex_counter_based_event_desc_t { flags, signalScope: HOST, ..Default::default() };
        let create: zexCounterBasedEventCreate2 =
            self.function("zexCounterBasedEventCreate2").unwrap();
        let mut event = null_mut();
        assert_eq!(call!(create, self.context, self.device, &desc, &mut event), Code::SUCCESS);
        event
    }

    /// The module, or the error and the build log.
    pub fn try_module(self, desc: &ze_module_desc_t) -> Result<ze_module_handle_t, (Code, String)> {
        let (mut module, mut log) = (null_mut(), null_mut());
        let code = ze!(zeModuleCreate(self.context, self.device, desc, &mut module, &mut log));
        let log = take_log(log);
        if code == Code::SUCCESS { Ok(module) } else { Err((code, log)) }
    }

    pub fn module(self, source: &str) -> ze_module_handle_t {
        self.try_module(&module_desc(&spirv(source))).unwrap()
    }

    /// The kernel named `k` in `source`.
    pub fn kernel(self, source: &str) -> Kernel {
        Kernel::of(self.module(source), "k")
    }

    /// Runs a kernel whose argument is one integer's address, and gives that integer.
    pub fn result_of(self, kernel: Kernel) -> i32 {
        let (list, out) = (self.immediate(IN_ORDER), self.ints(&[0]));
        list.launch(kernel.with(0, out.0), 1);
        list.finish();
        out.read()[0]
    }
}

pub fn module_desc(bytes: &[u8]) -> ze_module_desc_t {
    ze_module_desc_t { inputSize: bytes.len(), pInputModule: bytes.as_ptr(), ..Default::default() }
}

pub fn take_log(log: ze_module_build_log_handle_t) -> String {
    let log_text = text(&all!(zeModuleBuildLogGetString(log)));
    ok!(zeModuleBuildLogDestroy(log));
    log_text
}

pub fn groups(count: u32) -> ze_group_count_t {
    ze_group_count_t { groupCountX: count, groupCountY: 1, groupCountZ: 1 }
}

#[derive(Clone, Copy)]
pub struct Kernel(pub ze_kernel_handle_t);
// SAFETY: a handle is only a name, which any thread may use.
unsafe impl Send for Kernel {}

impl Kernel {
    pub fn try_of(module: ze_module_handle_t, name: &str) -> Result<Self, Code> {
        let (name, mut kernel) = (CString::new(name).unwrap(), null_mut());
        let desc = ze_kernel_desc_t { pKernelName: name.as_ptr(), ..Default::default() };
        match ze!(zeKernelCreate(module, &desc, &mut kernel)) {
            Code::SUCCESS => Ok(Self(kernel)),
            code => Err(code),
        }
    }

    pub fn of(module: ze_module_handle_t, name: &str) -> Self {
        Self::try_of(module, name).unwrap()
    }

    pub fn with<T>(self, index: u32, value: T) -> Self {
        ok!(zeKernelSetArgumentValue(self.0, index, size_of::<T>(), link(&value)));
        self
    }
}

#[derive(Clone, Copy)]
pub struct List(pub ze_command_list_handle_t);
// SAFETY: a handle is only a name, which any thread may use.
unsafe impl Send for List {}

impl List {
    pub fn try_fill(
        self,
        to: *mut c_void,
        pattern: &[u8],
        size: usize,
        signal: ze_event_handle_t,
    ) -> Code {
        let start = pattern.as_ptr().cast();
        ze!(zeCommandListAppendMemoryFill(
            self.0,
            to,
            start,
            pattern.len(),
            size,
            signal,
            0,
            null_mut()
        ))
    }

    pub fn fill(self, to: Ints, value: i32, signal: ze_event_handle_t) {
        assert_eq!(self.try_fill(to.0, &value.to_ne_bytes(), to.1 * 4, signal), Code::SUCCESS);
    }

    pub fn try_copy(self, to: *mut c_void, from: *mut c_void, size: usize) -> Code {
        ze!(zeCommandListAppendMemoryCopy(self.0, to, from, size, NO_EVENT, 0, null_mut()))
    }

    pub fn copy(self, to: Ints, from: Ints) {
        assert_eq!(self.try_copy(to.0, from.0, to.1 * 4), Code::SUCCESS);
    }

    pub fn try_launch(self, kernel: Kernel, count: u32) -> Code {
        ze!(zeCommandListAppendLaunchKernel(
            self.0,
            kernel.0,
            &groups(count),
            NO_EVENT,
            0,
            null_mut()
        ))
    }

    pub fn launch(self, kernel: Kernel, count: u32) {
        assert_eq!(self.try_launch(kernel, count), Code::SUCCESS);
    }

    pub fn wait_for(self, mut event: ze_event_handle_t) {
        ok!(zeCommandListAppendWaitOnEvents(self.0, 1, &mut event));
    }

    pub fn barrier(self) {
        ok!(zeCommandListAppendBarrier(self.0, NO_EVENT, 0, null_mut()));
    }

    pub fn finish(self) {
        ok!(zeCommandListHostSynchronize(self.0, FOREVER));
    }

    pub fn close(self) -> Self {
        ok!(zeCommandListClose(self.0));
        self
    }

    pub fn try_execute(
        mut self,
        queue: ze_command_queue_handle_t,
        fence: ze_fence_handle_t,
    ) -> Code {
        ze!(zeCommandQueueExecuteCommandLists(queue, 1, &mut self.0, fence))
    }

    pub fn execute(self, queue: ze_command_queue_handle_t) {
        assert_eq!(self.try_execute(queue, null_mut()), Code::SUCCESS);
    }
}
