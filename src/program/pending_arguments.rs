//! The arguments of `urKernelSetArg*`, which releases before 2026.2 call ahead of a launch.
//!
//! The arguments are only stored here, in the form that a launch takes. So setting one doesn't call
//! the driver, and the launch is still a single call.

use std::borrow::Cow;
use std::sync::Weak;

use ur_l0_sys::ur::{
    ur_exp_kernel_arg_mem_obj_tuple_t as MemoryTuple, ur_exp_kernel_arg_properties_t,
    ur_exp_kernel_arg_type_t as Type, ur_exp_kernel_arg_value_t as Value,
};

use super::arguments::check_value_size;
use super::{Argument, Kernel};
use crate::abi::{Counted, Handle};
use crate::base::error::{Code, Error, Result};
use crate::base::lock_order::{MutexGuard, PENDING_ARGUMENTS};
use crate::memory::{Memory, Sampler};

/// One entry for each of the kernel's parameters, allocated at the first use.
#[derive(Default)]
pub struct PendingArguments {
    arguments: Vec<Argument>,
    pointees: Vec<Pointee>,
}

// SAFETY: an argument points into its `Pointee`, at an object that is `Sync`, or at USM.
unsafe impl Send for PendingArguments {}

/// What an argument points at.
#[derive(Clone, Default)]
struct Pointee {
    is_set: bool,
    /// Whether a launch has left the value in a native kernel that the program may change.
    is_delivered: bool,
    bytes: Vec<u8>,
    /// Weak, since SYCL keeps its kernels for good, and they would keep their last buffers.
    object: Option<Weak<dyn Send + Sync>>,
}

impl Kernel {
    /// Keep the guard through a launch, and take it before the launch's other locks.
    #[inline(always)]
    pub fn pending_arguments(&self) -> MutexGuard<'_, PendingArguments, PENDING_ARGUMENTS> {
        let mut pending = self.pending_arguments.lock();
        if pending.arguments.is_empty() {
            pending.allocate(self.first_info().parameters);
        }
        pending
    }

    /// Runs `launch` with the arguments that were set. `runs` is false for an empty range.
    #[inline(always)]
    pub fn launch_with_pending(
        &self,
        runs: impl FnOnce() -> bool,
        launch: impl FnOnce(&[Argument]) -> Result,
    ) -> Result {
        let mut pending = self.pending_arguments();
        let is_exposed = self.is_exposed();
        let is_wanted = |pointee: &Pointee| !pointee.is_delivered || !self.has_one_native();
        launch(&pending.chosen(is_exposed, is_wanted)?)?;
        if is_exposed && runs() {
            // Passing a value again would undo the program's own `zeKernelSetArgumentValue`.
            // Buffers and images are still passed, since each launch must prepare them.
            pending.pointees.iter_mut().for_each(|it| it.is_delivered = it.object.is_none());
        }
        Ok(())
    }
}

impl PendingArguments {
    #[cold]
    fn allocate(&mut self, count: u32) {
        let unset =
            |index| Argument(ur_exp_kernel_arg_properties_t { index, ..Default::default() });
        self.pointees = vec![Pointee::default(); count as usize];
        self.arguments = (0..count).map(unset).collect();
    }

    /// The arguments that were set. They are valid until the program releases a buffer, an image or
    /// a sampler among them.
    pub fn arguments(&self, may_be_partial: bool) -> Result<Cow<'_, [Argument]>> {
        self.chosen(may_be_partial, |_| true)
    }

    #[inline(always)]
    fn chosen(
        &self,
        may_be_partial: bool,
        is_wanted: impl Fn(&Pointee) -> bool,
    ) -> Result<Cow<'_, [Argument]>> {
        let is_stale = |it: &Pointee| it.object.as_ref().is_some_and(|it| it.strong_count() == 0);
        let is_given = |it: &Pointee| it.is_set && is_wanted(it);
        if self.pointees.iter().all(|it| is_given(it) && !is_stale(it)) {
            return Ok(Cow::Borrowed(&self.arguments));
        }
        std::hint::cold_path();
        let is_unusable = |it: &Pointee| is_stale(it) || !(it.is_set || may_be_partial);
        if let Some(index) = self.pointees.iter().position(is_unusable) {
            return Err(self.unusable(index));
        }
        let given = self.arguments.iter().zip(&self.pointees).filter(|(_, it)| is_given(it));
        Ok(given.map(|(argument, _)| argument.clone()).collect())
    }

    #[inline]
    pub fn set_value(&mut self, index: u32, value: &[u8]) -> Result {
        check_value_size(value)?;
        self.set(index, Type::VALUE, value.len(), |Pointee { bytes, object, .. }| {
            *object = None;
            // Most values are integers, which aren't worth a call of `memcpy`.
            match (value.len(), bytes.len()) {
                (4, 4) => bytes[..4].copy_from_slice(&value[..4]),
                (8, 8) => bytes[..8].copy_from_slice(&value[..8]),
                _ => value.clone_into(bytes),
            }
            Value { value: bytes.as_ptr().cast() }
        })
    }

    #[inline]
    pub fn set_pointer(&mut self, index: u32, pointer: *const std::ffi::c_void) -> Result {
        self.set(index, Type::POINTER, size_of::<usize>(), |pointee| {
            pointee.object = None;
            Value { pointer }
        })
    }

    #[inline]
    pub fn set_local(&mut self, index: u32, size: usize) -> Result {
        self.set(index, Type::LOCAL, size, |pointee| {
            pointee.object = None;
            Value::default()
        })
    }

    #[inline]
    pub fn set_memory(&mut self, index: u32, memory: Option<&Memory>, flags: u32) -> Result {
        self.set(index, Type::MEM_OBJ, size_of::<usize>(), |pointee| {
            pointee.watch(memory);
            let handle = memory.map_or(std::ptr::null_mut(), Memory::handle);
            Value { memObjTuple: MemoryTuple { hMem: handle, flags } }
        })
    }

    pub fn set_sampler(&mut self, index: u32, sampler: &Sampler) -> Result {
        self.set(index, Type::SAMPLER, size_of::<usize>(), |pointee| {
            pointee.watch(Some(sampler));
            Value { sampler: sampler.handle() }
        })
    }

    #[inline]
    fn set(
        &mut self,
        index: u32,
        kind: Type,
        size: usize,
        fill: impl FnOnce(&mut Pointee) -> Value,
    ) -> Result {
        let Some(Argument(argument)) = self.arguments.get_mut(index as usize) else {
            let why = format!("the kernel has {} parameters, and no {index}", self.pointees.len());
            return Err(Error::new(Code::ERROR_INVALID_KERNEL_ARGUMENT_INDEX, why));
        };
        let pointee = &mut self.pointees[index as usize];
        (argument.type_, argument.size, argument.value) = (kind, size, fill(pointee));
        (pointee.is_set, pointee.is_delivered) = (true, false);
        Ok(())
    }

    #[cold]
    fn unusable(&self, index: usize) -> Error {
        let (code, state) = match (self.pointees[index].is_set, self.arguments[index].0.type_) {
            (false, _) => (Code::ERROR_INVALID_KERNEL_ARGS, "is missing"),
            (true, Type::SAMPLER) => (Code::ERROR_INVALID_SAMPLER, "has been released"),
            (true, _) => (Code::ERROR_INVALID_MEM_OBJECT, "has been released"),
        };
        Error::new(code, format!("argument {index} {state}"))
    }
}

impl Pointee {
    #[inline]
    fn watch<T: Counted + 'static>(&mut self, object: Option<&T>) {
        // A weak reference keeps its address from going to another object.
        let watched = self.object.as_ref().map(|weak| weak.as_ptr().cast::<T>());
        if watched != object.map(std::ptr::from_ref) {
            self.object = object.map(|object| object.this().clone() as _);
        }
    }
}
