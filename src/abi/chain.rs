//! Reads a descriptor and the structures that hang from its `pNext`.

use std::ops::Deref;

use ur_l0_sys::ur::*;

use super::FromC;
use super::arguments::non_null;
use crate::base::error::{Code, Result, require};

/// No real chain comes near this length, so a longer one is taken for a loop.
const MAX_LINKS: usize = 64;

/// A descriptor whose chain is known to end.
pub struct Chain<'a, T>(&'a T);

/// A structure that can be found in a chain.
pub trait Link {
    const TAG: ur_structure_type_t;
}

macro_rules! links {
    ($($structure:ident = $tag:ident,)*) => {
        $(impl Link for $structure {
            const TAG: ur_structure_type_t = ur_structure_type_t::$tag;
        })*
    };
}

links! {
    ur_exp_file_descriptor_t = EXP_FILE_DESCRIPTOR,
    ur_exp_sampler_addr_modes_t = EXP_SAMPLER_ADDR_MODES,
    ur_exp_win32_handle_t = EXP_WIN32_HANDLE,
    ur_exp_win32_name_t = EXP_WIN32_NAME,
    ur_kernel_launch_cluster_property_t = KERNEL_LAUNCH_CLUSTER_PROPERTY,
    ur_kernel_launch_workgroup_property_t = KERNEL_LAUNCH_WORKGROUP_PROPERTY,
    ur_queue_index_properties_t = QUEUE_INDEX_PROPERTIES,
    ur_queue_native_desc_t = QUEUE_NATIVE_DESC,
    ur_queue_properties_t = QUEUE_PROPERTIES,
    ur_usm_device_desc_t = USM_DEVICE_DESC,
    ur_usm_pool_buffer_desc_t = USM_POOL_BUFFER_DESC,
    ur_usm_pool_limits_desc_t = USM_POOL_LIMITS_DESC,
}

impl<'a, T> Chain<'a, T> {
    pub fn find<L: Link>(&self) -> Option<&'a L> {
        let link = self.links().find(|link| link.stype == L::TAG)?;
        // SAFETY: a structure's tag names its type.
        Some(unsafe { &*std::ptr::from_ref(link).cast() })
    }

    fn links(&self) -> impl Iterator<Item = &'a ur_base_desc_t> {
        // SAFETY: every UR descriptor starts like `ur_base_desc_t`.
        let head: &ur_base_desc_t = unsafe { &*std::ptr::from_ref(self.0).cast() };
        // SAFETY: `from_c`'s caller promised that each `pNext` is null or another descriptor.
        let next = |link: &&ur_base_desc_t| unsafe { link.pNext.cast::<ur_base_desc_t>().as_ref() };
        std::iter::successors(next(&head), next)
    }
}

impl<T> Deref for Chain<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

impl<T> FromC<*const T> for Chain<'_, T> {
    unsafe fn from_c(pointer: *const T) -> Result<Self> {
        // SAFETY: the caller promises a valid descriptor.
        let chain = Self(unsafe { non_null(pointer)?.as_ref() });
        let ends = chain.links().nth(MAX_LINKS).is_none();
        require(ends, Code::ERROR_INVALID_VALUE, "the pNext chain loops, or has over 64 links")?;
        Ok(chain)
    }
}

impl<T> FromC<*mut T> for Chain<'_, T> {
    unsafe fn from_c(pointer: *mut T) -> Result<Self> {
        // SAFETY: the caller promises a valid descriptor; some entry points merely lack the
        // `const`.
        unsafe { Self::from_c(pointer.cast_const()) }
    }
}
