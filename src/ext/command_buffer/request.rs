//! Reads the descriptors of an update.

use ur_l0_sys::ur::*;

use super::Command;
use crate::abi::FromC;
use crate::error::{Code, Result, require};
use crate::program::{Argument, Kernel, Range};

pub struct UpdateList<'a>(pub(super) Vec<Request<'a>>);

/// What is `None` or absent stays as it is.
pub struct Request<'a> {
    pub command: &'a Command,
    pub kernel: Option<&'a Kernel>,
    pub arguments: Vec<Argument>,
    pub dimensions: usize,
    pub offset: Option<&'a [usize]>,
    pub global: Option<&'a [usize]>,
    pub local: Option<&'a [usize]>,
}

type Descriptor = ur_exp_command_buffer_update_kernel_launch_desc_t;

impl FromC<(u32, *const Descriptor)> for UpdateList<'_> {
    unsafe fn from_c((count, first): (u32, *const Descriptor)) -> Result<Self> {
        require(!first.is_null(), Code::ERROR_INVALID_NULL_POINTER, "the updates are null")?;
        require(count > 0, Code::ERROR_INVALID_SIZE, "there is no update")?;
        // SAFETY: the caller promises the array, and all that its descriptors point at.
        unsafe {
            let descriptors: &[Descriptor] = FromC::from_c((count, first))?;
            descriptors.iter().map(|each| Request::from_c(each)).collect::<Result<_>>().map(Self)
        }
    }
}

impl FromC<&Descriptor> for Request<'_> {
    unsafe fn from_c(descriptor: &Descriptor) -> Result<Self> {
        let count = descriptor.newWorkDim;
        // SAFETY: the caller promises the handles, and an entry per dimension in each array.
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
                arguments: arguments(descriptor)?,
            })
        }
    }
}

/// The three lists of arguments, in the form that a launch takes.
///
/// # Safety
///
/// As for [`FromC::from_c`].
unsafe fn arguments(descriptor: &Descriptor) -> Result<Vec<Argument>> {
    use {ur_exp_kernel_arg_type_t as Type, ur_exp_kernel_arg_value_t as Value};
    const WORD: usize = size_of::<usize>();
    let mut all = Vec::new();
    let mut add = |index, type_, size, value| {
        all.push(ur_exp_kernel_arg_properties_t {
            type_,
            index,
            size,
            value,
            ..Default::default()
        });
    };
    // SAFETY: the caller promises each list, and the value that each entry points at.
    unsafe {
        for each in <&[_]>::from_c((descriptor.numNewMemObjArgs, descriptor.pNewMemObjArgList))? {
            let each: &ur_exp_command_buffer_update_memobj_arg_desc_t = each;
            let tuple = ur_exp_kernel_arg_mem_obj_tuple_t { hMem: each.hNewMemObjArg, flags: 0 };
            add(each.argIndex, Type::MEM_OBJ, WORD, Value { memObjTuple: tuple });
        }
        for each in <&[_]>::from_c((descriptor.numNewPointerArgs, descriptor.pNewPointerArgList))? {
            let each: &ur_exp_command_buffer_update_pointer_arg_desc_t = each;
            // Unlike a launch, an update gives the address of the pointer.
            match each.pNewPointerArg {
                place if place.is_null() => {
                    add(each.argIndex, Type::POINTER, WORD, Value::default())
                }
                value => add(each.argIndex, Type::VALUE, WORD, Value { value }),
            }
        }
        for each in <&[_]>::from_c((descriptor.numNewValueArgs, descriptor.pNewValueArgList))? {
            let each: &ur_exp_command_buffer_update_value_arg_desc_t = each;
            let type_ = if each.pNewValueArg.is_null() { Type::LOCAL } else { Type::VALUE };
            add(each.argIndex, type_, each.argSize, Value { value: each.pNewValueArg });
        }
        all.into_iter().map(|each| Argument::from_c(each)).collect()
    }
}
