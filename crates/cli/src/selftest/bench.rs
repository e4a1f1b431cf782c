//! A context with a queue, and the objects that a check makes in it.

use std::cell::RefCell;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use anyhow::{Result, bail};
use ur_l0_sys::ur::*;

use super::kernels;
use crate::ur::Ur;

/// The number of elements in every array.
pub const COUNT: usize = 16 * 1024;
pub const BYTES: usize = COUNT * size_of::<u32>();

pub type Event = ur_event_handle_t;
type Cleanup = Box<dyn FnOnce(&Ur) -> Result<()>>;

pub struct Bench<'a> {
    pub ur: &'a Ur,
    pub device: ur_device_handle_t,
    pub context: ur_context_handle_t,
    pub queue: ur_queue_handle_t,
    pub flags: ur_queue_flags_t,
    cleanups: RefCell<Vec<Cleanup>>,
}

impl<'a> Bench<'a> {
    pub fn new(ur: &'a Ur, device: ur_device_handle_t, flags: ur_queue_flags_t) -> Result<Self> {
        let context = get!(ur, urContextCreate(1, &device, null()))?;
        let mut bench =
            Self { ur, device, context, queue: null_mut(), flags, cleanups: RefCell::default() };
        bench.defer(move |ur| call!(ur, urContextRelease(context)));
        bench.queue = bench.new_queue(flags)?;
        Ok(bench)
    }

    pub fn defer(&self, cleanup: impl FnOnce(&Ur) -> Result<()> + 'static) {
        self.cleanups.borrow_mut().push(Box::new(cleanup));
    }

    /// Releases everything, newest first. After a failure that is left to the process's end.
    pub fn clear(self) -> Result<()> {
        call!(self.ur, urQueueFinish(self.queue))?;
        self.cleanups.take().into_iter().rev().try_for_each(|cleanup| cleanup(self.ur))
    }

    pub fn new_queue(&self, flags: ur_queue_flags_t) -> Result<ur_queue_handle_t> {
        let stype = ur_structure_type_t::QUEUE_PROPERTIES;
        let properties = ur_queue_properties_t { stype, flags, ..Default::default() };
        let queue = get!(self.ur, urQueueCreate(self.context, self.device, &properties))?;
        self.defer(move |ur| call!(ur, urQueueRelease(queue)));
        Ok(queue)
    }

    pub fn own(&self, memory: *mut c_void) -> *mut c_void {
        let context = self.context;
        self.defer(move |ur| call!(ur, urUSMFree(context, memory)));
        memory
    }

    pub fn keep(&self, event: Event) -> Event {
        self.defer(move |ur| call!(ur, urEventRelease(event)));
        event
    }

    /// Device memory in which each element holds its index.
    pub fn indices(&self) -> Result<*mut c_void> {
        let Self { ur, context, device, .. } = *self;
        let memory =
            self.own(get!(ur, urUSMDeviceAlloc(context, device, null(), null_mut(), BYTES))?);
        let indices: Vec<u32> = (0..COUNT as u32).collect();
        self.copy_now(memory, indices.as_ptr().cast(), &[])?;
        Ok(memory)
    }

    pub fn copy_now(&self, to: *mut c_void, from: *const c_void, waits: &[Event]) -> Result<()> {
        let (count, waits) = wait_list(waits);
        call!(
            self.ur,
            urEnqueueUSMMemcpy(self.queue, true, to, from, BYTES, count, waits, null_mut())
        )
    }

    /// Reads the memory after those events, and compares each element with a function of its index.
    pub fn expect(
        &self,
        memory: *mut c_void,
        waits: &[Event],
        right: impl Fn(u32) -> u32,
    ) -> Result<()> {
        let mut found = vec![0u32; COUNT];
        self.copy_now(found.as_mut_ptr().cast(), memory, waits)?;
        compare(&found, right)
    }

    pub fn kernel(&self, name: &CStr) -> Result<ur_kernel_handle_t> {
        let (Self { ur, context, .. }, code) = (self, kernels::assemble()?);
        let size = size_of_val(&*code);
        let program =
            get!(ur, urProgramCreateWithIL(*context, code.as_ptr().cast(), size, null()))?;
        self.defer(move |ur| call!(ur, urProgramRelease(program)));
        call!(ur, urProgramBuild(*context, program, null()))?;
        let kernel = get!(ur, urKernelCreate(program, name.as_ptr()))?;
        self.defer(move |ur| call!(ur, urKernelRelease(kernel)));
        Ok(kernel)
    }

    pub fn launch(
        &self,
        queue: ur_queue_handle_t,
        kernel: ur_kernel_handle_t,
        arguments: [Argument; 2],
        waits: &[Event],
    ) -> Result<Event> {
        let (arguments, (count, waits)) = (c_arguments(&arguments), wait_list(waits));
        let (global, local, arguments) = (&COUNT, &kernels::GROUP_SIZE, arguments.as_ptr());
        get!(
            self.ur,
            urEnqueueKernelLaunchWithArgsExp(
                queue,
                kernel,
                1,
                null(),
                global,
                local,
                2,
                arguments,
                null(),
                count,
                waits
            )
        )
        .map(|event| self.keep(event))
    }
}

pub fn compare(found: &[u32], right: impl Fn(u32) -> u32) -> Result<()> {
    let mut wrong = (0..).zip(found).filter(|(index, found)| **found != right(*index));
    if let Some((index, found)) = wrong.next() {
        let count = 1 + wrong.count();
        bail!(
            "{count} of {COUNT} elements are wrong; element {index} is {found}, not {}",
            right(index)
        );
    }
    Ok(())
}

pub enum Argument {
    Pointer(*mut c_void),
    Buffer(ur_mem_handle_t),
    Number(u32),
    LocalBytes(usize),
}

/// They point into `arguments`.
pub fn c_arguments(arguments: &[Argument]) -> Vec<ur_exp_kernel_arg_properties_t> {
    use {ur_exp_kernel_arg_type_t as Type, ur_exp_kernel_arg_value_t as Value};
    let convert = |(index, argument): (u32, &Argument)| {
        let (type_, size, value) = match *argument {
            Argument::Pointer(pointer) => (Type::POINTER, size_of_val(&pointer), Value { pointer }),
            Argument::Buffer(buffer) => {
                let flags = UR_MEM_FLAG_READ_WRITE;
                let tuple = ur_exp_kernel_arg_mem_obj_tuple_t { hMem: buffer, flags };
                (Type::MEM_OBJ, size_of_val(&buffer), Value { memObjTuple: tuple })
            }
            Argument::Number(ref number) => {
                (Type::VALUE, size_of::<u32>(), Value { value: std::ptr::from_ref(number).cast() })
            }
            Argument::LocalBytes(size) => (Type::LOCAL, size, Value::default()),
        };
        let stype = ur_structure_type_t::EXP_KERNEL_ARG_PROPERTIES;
        ur_exp_kernel_arg_properties_t { stype, type_, index, size, value, ..Default::default() }
    };
    (0..).zip(arguments).map(convert).collect()
}

pub fn wait_list<T>(waits: &[T]) -> (u32, *const T) {
    (waits.len() as u32, if waits.is_empty() { null() } else { waits.as_ptr() })
}
