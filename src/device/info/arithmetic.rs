//! The types that kernels compute with, their vectors, and their atomics.

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::{ze_device_vector_width_properties_ext_t as VectorWidths, *};

use super::{Info, memory, translate_flags};
use crate::abi::{InfoOut, Written};
use crate::base::error::Result;
use crate::device::Device;

const FLOAT_CAPABILITIES: &[(u32, u32)] = &[
    (ZE_DEVICE_FP_FLAG_DENORM, UR_DEVICE_FP_CAPABILITY_FLAG_DENORM),
    (ZE_DEVICE_FP_FLAG_INF_NAN, UR_DEVICE_FP_CAPABILITY_FLAG_INF_NAN),
    (ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST, UR_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_NEAREST),
    (ZE_DEVICE_FP_FLAG_ROUND_TO_ZERO, UR_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_ZERO),
    (ZE_DEVICE_FP_FLAG_ROUND_TO_INF, UR_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_INF),
    (ZE_DEVICE_FP_FLAG_FMA, UR_DEVICE_FP_CAPABILITY_FLAG_FMA),
    (
        ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT,
        UR_DEVICE_FP_CAPABILITY_FLAG_CORRECTLY_ROUNDED_DIVIDE_SQRT,
    ),
];

// Level Zero restricts neither the orders nor the scopes.
const ALL_ORDERS: ur_memory_order_capability_flags_t = !UR_MEMORY_ORDER_CAPABILITY_FLAGS_MASK;
const ALL_SCOPES: ur_memory_scope_capability_flags_t = !UR_MEMORY_SCOPE_CAPABILITY_FLAGS_MASK;

pub fn answer(device: &Device, name: Info, out: InfoOut) -> Result<Written> {
    let module = || device.native.module_properties();
    let has = |flag| module().map(|module| module.flags & flag != 0);
    let capabilities = |flags| translate_flags(flags, FLOAT_CAPABILITIES);
    // `usual` is the width on Intel's GPUs, for drivers that can't be asked.
    let width = |out: InfoOut, usual: u32, field: fn(VectorWidths) -> u32| {
        out.value(vector_widths(device)?.map_or(usual, field))
    };
    match name {
        Info::HALF_FP_CONFIG => out.value(capabilities(module()?.fp16flags)),
        Info::SINGLE_FP_CONFIG => out.value(capabilities(module()?.fp32flags)),
        Info::DOUBLE_FP_CONFIG => out.value(capabilities(module()?.fp64flags)),
        Info::BFLOAT16_CONVERSIONS_NATIVE => out.value(device.converts_bfloat16()),

        // A type that the device lacks has the width zero.
        Info::PREFERRED_VECTOR_WIDTH_HALF | Info::NATIVE_VECTOR_WIDTH_HALF
            if !has(ZE_DEVICE_MODULE_FLAG_FP16)? =>
        {
            out.value(0u32)
        }
        Info::PREFERRED_VECTOR_WIDTH_DOUBLE | Info::NATIVE_VECTOR_WIDTH_DOUBLE => {
            out.value(u32::from(has(ZE_DEVICE_MODULE_FLAG_FP64)?))
        }
        Info::PREFERRED_VECTOR_WIDTH_CHAR => width(out, 16, |it| it.preferred_vector_width_char),
        Info::PREFERRED_VECTOR_WIDTH_SHORT => width(out, 8, |it| it.preferred_vector_width_short),
        Info::PREFERRED_VECTOR_WIDTH_INT => width(out, 4, |it| it.preferred_vector_width_int),
        Info::PREFERRED_VECTOR_WIDTH_LONG | Info::PREFERRED_VECTOR_WIDTH_LONG_LONG => {
            width(out, 1, |it| it.preferred_vector_width_long)
        }
        Info::PREFERRED_VECTOR_WIDTH_HALF => width(out, 8, |it| it.preferred_vector_width_half),
        Info::PREFERRED_VECTOR_WIDTH_FLOAT => width(out, 1, |it| it.preferred_vector_width_float),
        Info::NATIVE_VECTOR_WIDTH_CHAR => width(out, 16, |it| it.native_vector_width_char),
        Info::NATIVE_VECTOR_WIDTH_SHORT => width(out, 8, |it| it.native_vector_width_short),
        Info::NATIVE_VECTOR_WIDTH_INT => width(out, 4, |it| it.native_vector_width_int),
        Info::NATIVE_VECTOR_WIDTH_LONG | Info::NATIVE_VECTOR_WIDTH_LONG_LONG => {
            width(out, 1, |it| it.native_vector_width_long)
        }
        Info::NATIVE_VECTOR_WIDTH_HALF => width(out, 8, |it| it.native_vector_width_half),
        Info::NATIVE_VECTOR_WIDTH_FLOAT => width(out, 1, |it| it.native_vector_width_float),

        Info::ATOMIC_64 => out.value(has(ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS)?),
        Info::ATOMIC_MEMORY_ORDER_CAPABILITIES | Info::ATOMIC_FENCE_ORDER_CAPABILITIES => {
            out.value(ALL_ORDERS)
        }
        Info::ATOMIC_MEMORY_SCOPE_CAPABILITIES | Info::ATOMIC_FENCE_SCOPE_CAPABILITIES => {
            out.value(ALL_SCOPES)
        }
        _ => memory::answer(device, name, out),
    }
}

/// The vector widths at the device's widest SIMD, or `None` if the driver doesn't report any.
fn vector_widths(device: &Device) -> Result<Option<VectorWidths>> {
    if !device.driver.has_extension(ZE_DEVICE_VECTOR_SIZES_EXT_NAME) {
        return Ok(None);
    }
    match device.native.vector_widths() {
        Err(error) if error.is_missing_function() => Ok(None),
        sets => Ok(sets?.into_iter().max_by_key(|set| set.vector_width_size)),
    }
}
