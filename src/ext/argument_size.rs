//! Tells how many bytes of an argument a kernel reads.

use ur_l0_sys::ze::zel_handle_type_t as Kind;

use super::table::{Source, table};
use crate::base::error::Result;
use crate::ze::{Kernel, call, produce};

table!(ArgumentFns { zexKernelGetArgumentSize });

impl ArgumentFns {
    pub fn size(&self, kernel: &Kernel, index: u32) -> Result<usize> {
        let kernel = self.source.translate(Kind::ZEL_HANDLE_KERNEL, kernel.raw());
        // SAFETY: a translated live handle, and room for the answer.
        let ask = |size| unsafe { call!(self => zexKernelGetArgumentSize(kernel, index, size)) };
        produce(ask).map(|size: u32| size as usize)
    }
}
