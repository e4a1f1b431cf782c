//! The BindlessImagesExp table: memory and semaphores imported from other APIs.

use std::sync::Arc;

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

use super::external::{native_type, require_handle_type_of_this_os};
use crate::abi::{Address, Chain};
use crate::base::error::{Code, Error, Result};
use crate::context::Context;
use crate::device::Device;
use crate::ext::Operation;
use crate::interop::{ExternalMemory, Semaphore};
use crate::queue::{Dependencies, Queue};

pub fn bindless_images_supports_importing_handle_type_exp(
    device: &Device,
    kind: ur_exp_external_mem_type_t,
) -> Result<ur_bool_t> {
    match native_type(kind) {
        Err(error) if error.code() == Code::ERROR_UNSUPPORTED_FEATURE => Ok(false.into()),
        kind => Ok((kind? & device.native.importable_memory()? != 0).into()),
    }
}

pub fn bindless_images_import_external_memory_exp(
    context: &Context,
    device: &Device,
    size: usize,
    kind: ur_exp_external_mem_type_t,
    description: Chain<ur_exp_external_mem_desc_t>,
) -> Result<Arc<ExternalMemory>> {
    let kind = native_type(kind)?;
    ExternalMemory::import(context, device, description.external_object()?, kind, size)
}

pub fn bindless_images_map_external_linear_memory_exp(
    context: &Context,
    device: &'static Device,
    offset: u64,
    size: u64,
    memory: &ExternalMemory,
) -> Result<Address> {
    memory.map(context, device, offset, size)
}

pub fn bindless_images_free_mapped_linear_memory_exp(
    context: &Context,
    _: &Device,
    start: Address,
) -> Result {
    context.mapped.remove(&context.heap, start)
}

pub fn bindless_images_release_external_memory_exp(
    _: &Context,
    _: &Device,
    _: Arc<ExternalMemory>,
) {
}

pub fn bindless_images_import_external_semaphore_exp(
    context: &Context,
    device: &'static Device,
    kind: ur_exp_external_semaphore_type_t,
    description: Chain<ur_exp_external_semaphore_desc_t>,
) -> Result<Arc<Semaphore>> {
    use ur_exp_external_semaphore_type_t as Type;
    let native = match kind {
        Type::OPAQUE_FD => ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_OPAQUE_FD,
        Type::TIMELINE_FD => ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_VK_TIMELINE_SEMAPHORE_FD,
        Type::WIN32_NT => ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_OPAQUE_WIN32,
        Type::TIMELINE_WIN32_NT => ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_VK_TIMELINE_SEMAPHORE_WIN32,
        Type::WIN32_NT_DX12_FENCE => ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_D3D12_FENCE,
        Type::WIN32_NT_DX11_FENCE => ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_D3D11_FENCE,
        _ => return Err(Error::unknown_enumerator(kind.0)),
    };
    require_handle_type_of_this_os(!matches!(kind, Type::OPAQUE_FD | Type::TIMELINE_FD))?;
    Semaphore::import(context, device, &description.external_object()?, native)
}

pub fn bindless_images_release_external_semaphore_exp(_: &Context, _: &Device, _: Arc<Semaphore>) {}

pub fn bindless_images_wait_external_semaphore_exp(
    queue: &Queue,
    semaphore: &Semaphore,
    has_value: bool,
    value: u64,
    deps: Dependencies,
) -> Result {
    semaphore.enqueue(queue, Operation::Wait, has_value.then_some(value), deps)
}

pub fn bindless_images_signal_external_semaphore_exp(
    queue: &Queue,
    semaphore: &Semaphore,
    has_value: bool,
    value: u64,
    deps: Dependencies,
) -> Result {
    semaphore.enqueue(queue, Operation::Signal, has_value.then_some(value), deps)
}
