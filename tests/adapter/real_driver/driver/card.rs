//! The first device, through plain Level Zero calls and with no adapter.

use std::cell::{OnceCell, RefCell};
use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_l0_sys::ze::{ze_structure_type_t as Tag, *};

pub const FOREVER: u64 = u64::MAX;
pub const NO_EVENT: ze_event_handle_t = null_mut();

/// The result of a call that may fail.
macro_rules! try_ze {
    ($name:ident $arguments:tt) => {
        call!($crate::common::ZE_LOADER, $name as ur_l0_sys::ze::$name, $arguments)
    };
}

/// Makes an object, and has the card destroy it.
macro_rules! create {
    ($card:expr, $create:ident($($argument:expr),*), $destroy:ident) => {{
        let mut handle = null_mut();
        ze!($create($($argument,)* &mut handle));
        $card.cleanups.borrow_mut().push(Box::new(move || ze!($destroy(handle))));
        handle
    }};
}

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Ordinary,
    OrdinaryTimed,
    CounterBased,
    CounterBasedTimed,
}

pub struct Card {
    pub context: ze_context_handle_t,
    pub device: ze_device_handle_t,
    kernel: OnceCell<ze_kernel_handle_t>,
    cleanups: RefCell<Vec<Box<dyn FnOnce()>>>,
    /// Destroyed last: an event points to the list that signalled it.
    lists: RefCell<Vec<ze_command_list_handle_t>>,
}

pub fn run(body: fn(&Card)) {
    let (mut driver, mut device, mut context) = (null_mut(), null_mut(), null_mut());
    ze!(zeInit(0));
    ze!(zeDriverGet(&mut 1, &mut driver));
    ze!(zeDeviceGet(driver, &mut 1, &mut device));
    let description = ze_context_desc_t { stype: Tag::CONTEXT_DESC, ..Default::default() };
    ze!(zeContextCreate(driver, &description, &mut context));
    let (kernel, cleanups, lists) = Default::default();
    let card = Card { context, device, kernel, cleanups, lists };
    body(&card);
    card.cleanups.take().into_iter().rev().for_each(|cleanup| cleanup());
    card.lists.take().into_iter().for_each(|list| ze!(zeCommandListDestroy(list)));
    ze!(zeContextDestroy(context));
    crate::real_driver::print_counts();
}

impl Card {
    /// For each group of engines, whether it runs kernels.
    fn engine_groups(&self) -> Vec<bool> {
        let stype = Tag::COMMAND_QUEUE_GROUP_PROPERTIES;
        let (mut count, mut groups) =
            (8, [ze_command_queue_group_properties_t { stype, ..Default::default() }; 8]);
        ze!(zeDeviceGetCommandQueueGroupProperties(self.device, &mut count, groups.as_mut_ptr()));
        let computes = |group: &ze_command_queue_group_properties_t| {
            group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0
        };
        groups[..count as usize].iter().map(computes).collect()
    }

    fn list_of(&self, ordinal: usize, flags: u32) -> ze_command_list_handle_t {
        let description = ze_command_queue_desc_t {
            stype: Tag::COMMAND_QUEUE_DESC,
            ordinal: ordinal as u32,
            flags,
            mode: ze_command_queue_mode_t::ASYNCHRONOUS,
            ..Default::default()
        };
        let mut list = null_mut();
        ze!(zeCommandListCreateImmediate(self.context, self.device, &description, &mut list));
        self.lists.borrow_mut().push(list);
        list
    }

    /// An in-order immediate list that runs kernels.
    pub fn list(&self) -> ze_command_list_handle_t {
        self.list_of(0, ZE_COMMAND_QUEUE_FLAG_IN_ORDER)
    }

    pub fn out_of_order_list(&self) -> ze_command_list_handle_t {
        self.list_of(0, 0)
    }

    /// An in-order immediate list for each group of copy engines.
    pub fn copy_lists(&self) -> Vec<ze_command_list_handle_t> {
        let groups = self.engine_groups().into_iter().enumerate().filter(|(_, computes)| !computes);
        groups.map(|(ordinal, _)| self.list_of(ordinal, ZE_COMMAND_QUEUE_FLAG_IN_ORDER)).collect()
    }

    /// The host can see it.
    pub fn event(&self, kind: Event) -> ze_event_handle_t {
        let counter = ze_event_pool_counter_based_exp_desc_t {
            stype: Tag::COUNTER_BASED_EVENT_POOL_EXP_DESC,
            pNext: null(),
            flags: ZE_EVENT_POOL_COUNTER_BASED_EXP_FLAG_IMMEDIATE,
        };
        let is_counter_based = matches!(kind, Event::CounterBased | Event::CounterBasedTimed);
        let is_timed = matches!(kind, Event::OrdinaryTimed | Event::CounterBasedTimed);
        let pool = ze_event_pool_desc_t {
            stype: Tag::EVENT_POOL_DESC,
            pNext: if is_counter_based { (&raw const counter).cast() } else { null() },
            flags: ZE_EVENT_POOL_FLAG_HOST_VISIBLE
                | if is_timed { ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP } else { 0 },
            count: 1,
        };
        let mut device = self.device;
        let pool = create!(
            self,
            zeEventPoolCreate(self.context, &pool, 1, &mut device),
            zeEventPoolDestroy
        );
        let (stype, signal) = (Tag::EVENT_DESC, ZE_EVENT_SCOPE_FLAG_HOST);
        let event = ze_event_desc_t { stype, signal, ..Default::default() };
        create!(self, zeEventCreate(pool, &event), zeEventDestroy)
    }

    pub fn host_memory(&self, size: usize) -> *mut c_void {
        let (stype, mut start) = (Tag::HOST_MEM_ALLOC_DESC, null_mut());
        let description = ze_host_mem_alloc_desc_t { stype, ..Default::default() };
        ze!(zeMemAllocHost(self.context, &description, size, 0, &mut start));
        self.owned(start)
    }

    pub fn device_memory(&self, size: usize) -> *mut c_void {
        let (stype, mut start) = (Tag::DEVICE_MEM_ALLOC_DESC, null_mut());
        let description = ze_device_mem_alloc_desc_t { stype, ..Default::default() };
        ze!(zeMemAllocDevice(self.context, &description, size, 0, self.device, &mut start));
        self.owned(start)
    }

    fn owned(&self, start: *mut c_void) -> *mut c_void {
        let context = self.context;
        self.cleanups.borrow_mut().insert(0, Box::new(move || ze!(zeMemFree(context, start))));
        start
    }

    /// The kernel `set`, which is given host memory, in groups of one work-item.
    fn build_kernel(&self, source: &str) -> ze_kernel_handle_t {
        let code = testkit::spirv(source);
        let module = ze_module_desc_t {
            stype: Tag::MODULE_DESC,
            format: ze_module_format_t::IL_SPIRV,
            inputSize: code.len(),
            pInputModule: code.as_ptr(),
            ..Default::default()
        };
        let mut handle = null_mut();
        ze!(zeModuleCreate(self.context, self.device, &module, &mut handle, null_mut()));
        self.cleanups.borrow_mut().push(Box::new(move || ze!(zeModuleDestroy(handle))));
        let kernel = ze_kernel_desc_t {
            stype: Tag::KERNEL_DESC,
            pKernelName: c"set".as_ptr(),
            ..Default::default()
        };
        let (kernel, data) =
            (create!(self, zeKernelCreate(handle, &kernel), zeKernelDestroy), self.host_memory(4));
        ze!(zeKernelSetGroupSize(kernel, 1, 1, 1));
        ze!(zeKernelSetArgumentValue(kernel, 0, size_of_val(&data), (&raw const data).cast()));
        kernel
    }

    /// Makes every launch one of a kernel that may touch any allocation, as SYCL's kernels may.
    pub fn use_indirect_access(&self) {
        let kernel =
            self.build_kernel("kernel void set(global ulong *to) { *(global int *)*to = 1; }");
        let any = ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED;
        ze!(zeKernelSetIndirectAccess(kernel, any));
        self.kernel.set(kernel).expect("nothing was launched yet");
    }

    pub fn launch(
        &self,
        list: ze_command_list_handle_t,
        work_items: usize,
        signal: ze_event_handle_t,
    ) {
        let source = "kernel void set(global int *data) { *data = 1; }";
        let kernel = *self.kernel.get_or_init(|| self.build_kernel(source));
        let groups =
            ze_group_count_t { groupCountX: work_items as u32, groupCountY: 1, groupCountZ: 1 };
        ze!(zeCommandListAppendLaunchKernel(list, kernel, &groups, signal, 0, null_mut()));
    }
}

pub fn finish(list: ze_command_list_handle_t) {
    ze!(zeCommandListHostSynchronize(list, FOREVER));
}
