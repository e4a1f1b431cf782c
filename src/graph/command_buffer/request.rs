//! Reads the descriptors of an update.

use ur_l0_sys::ur::*;

use super::Command;
use crate::abi::FromC;
use crate::base::error::{Code, Result, require};
use crate::program::{Argument, Kernel, Range};

#[derive(Clone, Copy)]
pub struct UpdateList<'a>(&'a [Descriptor]);

/// The update of one launch. Whatever is `None` or not listed stays as it is.
pub struct Request<'a> {
    pub command: &'a Command,
    pub kernel: Option<&'a Kernel>,
    pub dimensions: usize,
    pub offset: Option<&'a [usize]>,
    pub global: Option<&'a [usize]>,
    pub local: Option<&'a [usize]>,
    buffers: &'a [ur_exp_command_buffer_update_memobj_arg_desc_t],
    pointers: &'a [ur_exp_command_buffer_update_pointer_arg_desc_t],
    values: &'a [ur_exp_command_buffer_update_value_arg_desc_t],
}

type Descriptor = ur_exp_command_buffer_update_kernel_launch_desc_t;

impl FromC<(u32, *const Descriptor)> for UpdateList<'_> {
    unsafe fn from_c((count, first): (u32, *const Descriptor)) -> Result<Self> {
        require(!first.is_null(), Code::ERROR_INVALID_NULL_POINTER, "the updates are null")?;
        require(count > 0, Code::ERROR_INVALID_SIZE, "there is no update")?;
        // SAFETY: the caller promises the array, and all that its descriptors point at.
        unsafe { FromC::from_c((count, first)) }.map(Self)
    }
}

impl<'a> UpdateList<'a> {
    #[inline]
    pub(super) fn iter(self) -> impl Iterator<Item = Result<Request<'a>>> {
        // SAFETY: `from_c`'s caller promised all that the descriptors point at.
        self.0.iter().map(|each| unsafe { Request::from_c(each) })
    }
}

impl FromC<&Descriptor> for Request<'_> {
    #[inline]
    unsafe fn from_c(descriptor: &Descriptor) -> Result<Self> {
        let count = descriptor.newWorkDim;
        let buffers = (descriptor.numNewMemObjArgs, descriptor.pNewMemObjArgList);
        let pointers = (descriptor.numNewPointerArgs, descriptor.pNewPointerArgList);
        // SAFETY: the caller promises the handles, the lists, and sizes for each dimension.
        unsafe {
            let sizes = |first: *mut usize| {
                (!first.is_null()).then(|| FromC::from_c((count, first.cast_const()))).transpose()
            };
            Ok(Self {
                command: FromC::from_c(descriptor.hCommand)?,
                kernel: FromC::from_c(descriptor.hNewKernel)?,
                dimensions: Range::check_dimensions(count)?,
                offset: sizes(descriptor.pNewGlobalWorkOffset)?,
                global: sizes(descriptor.pNewGlobalWorkSize)?,
                local: sizes(descriptor.pNewLocalWorkSize)?,
                buffers: FromC::from_c(buffers)?,
                pointers: FromC::from_c(pointers)?,
                values: FromC::from_c((descriptor.numNewValueArgs, descriptor.pNewValueArgList))?,
            })
        }
    }
}

impl Request<'_> {
    pub fn has_arguments(&self) -> bool {
        !(self.buffers.is_empty() && self.pointers.is_empty() && self.values.is_empty())
    }

    /// Calls `take` with each new buffer, pointer and value, in the form that a launch takes.
    #[inline]
    pub fn for_each_argument(&self, mut take: impl FnMut(&Argument) -> Result) -> Result {
        use {ur_exp_kernel_arg_type_t as Type, ur_exp_kernel_arg_value_t as Value};
        const WORD: usize = size_of::<usize>();
        let mut give = |index, type_, size, value| {
            let raw =
                ur_exp_kernel_arg_properties_t { type_, index, size, value, ..Default::default() };
            // SAFETY: `from_c`'s caller promised the value that each entry points at.
            take(&unsafe { Argument::from_c(raw) }?)
        };
        for each in self.buffers {
            let tuple = ur_exp_kernel_arg_mem_obj_tuple_t { hMem: each.hNewMemObjArg, flags: 0 };
            give(each.argIndex, Type::MEM_OBJ, WORD, Value { memObjTuple: tuple })?;
        }
        for each in self.pointers {
            // Unlike a launch, an update gives the address of the pointer.
            let value = each.pNewPointerArg;
            let type_ = if value.is_null() { Type::POINTER } else { Type::VALUE };
            give(each.argIndex, type_, WORD, Value { value })?;
        }
        for each in self.values {
            let type_ = if each.pNewValueArg.is_null() { Type::LOCAL } else { Type::VALUE };
            give(each.argIndex, type_, each.argSize, Value { value: each.pNewValueArg })?;
        }
        Ok(())
    }
}
