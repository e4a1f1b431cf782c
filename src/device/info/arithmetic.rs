//! The types that kernels compute with, their vectors, and their atomics.

use ur_l0_sys::ur::*;
use ur_l0_sys::ze::*;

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
    let preferred = || VectorWidths::of(device).map(|[preferred, _]| preferred);
    let native = || VectorWidths::of(device).map(|[_, native]| native);
    match name {
        Info::HALF_FP_CONFIG => out.value(capabilities(module()?.fp16flags)),
        Info::SINGLE_FP_CONFIG => out.value(capabilities(module()?.fp32flags)),
        Info::DOUBLE_FP_CONFIG => out.value(capabilities(module()?.fp64flags)),
        Info::BFLOAT16_CONVERSIONS_NATIVE => out.value(device.converts_bfloat16()),

        Info::PREFERRED_VECTOR_WIDTH_CHAR => out.value(preferred()?.char),
        Info::PREFERRED_VECTOR_WIDTH_SHORT => out.value(preferred()?.short),
        Info::PREFERRED_VECTOR_WIDTH_INT => out.value(preferred()?.int),
        Info::PREFERRED_VECTOR_WIDTH_LONG | Info::PREFERRED_VECTOR_WIDTH_LONG_LONG => {
            out.value(preferred()?.long)
        }
        Info::PREFERRED_VECTOR_WIDTH_FLOAT => out.value(preferred()?.float),
        Info::NATIVE_VECTOR_WIDTH_CHAR => out.value(native()?.char),
        Info::NATIVE_VECTOR_WIDTH_SHORT => out.value(native()?.short),
        Info::NATIVE_VECTOR_WIDTH_INT => out.value(native()?.int),
        Info::NATIVE_VECTOR_WIDTH_LONG | Info::NATIVE_VECTOR_WIDTH_LONG_LONG => {
            out.value(native()?.long)
        }
        Info::NATIVE_VECTOR_WIDTH_FLOAT => out.value(native()?.float),
        // A type that the device lacks has the width zero.
        Info::PREFERRED_VECTOR_WIDTH_HALF => {
            out.value(if has(ZE_DEVICE_MODULE_FLAG_FP16)? { preferred()?.half } else { 0 })
        }
        Info::NATIVE_VECTOR_WIDTH_HALF => {
            out.value(if has(ZE_DEVICE_MODULE_FLAG_FP16)? { native()?.half } else { 0 })
        }
        Info::PREFERRED_VECTOR_WIDTH_DOUBLE | Info::NATIVE_VECTOR_WIDTH_DOUBLE => {
            out.value(u32::from(has(ZE_DEVICE_MODULE_FLAG_FP64)?))
        }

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

#[derive(Clone, Copy)]
struct VectorWidths {
    char: u32,
    short: u32,
    int: u32,
    long: u32,
    half: u32,
    float: u32,
}

impl VectorWidths {
    /// Those of Intel's GPUs from before the driver could be asked.
    const USUAL: Self = Self { char: 16, short: 8, int: 4, long: 1, half: 8, float: 1 };

    /// The preferred and the native widths, at the device's widest SIMD.
    fn of(device: &Device) -> Result<[Self; 2]> {
        let is_listed = device.driver.has_extension(ZE_DEVICE_VECTOR_SIZES_EXT_NAME);
        let sets = match is_listed.then(|| device.native.vector_widths()) {
            Some(Err(error)) if error.is_missing_function() => Vec::new(),
            sets => sets.transpose()?.unwrap_or_default(),
        };
        let Some(widest) = sets.iter().max_by_key(|set| set.vector_width_size) else {
            return Ok([Self::USUAL; 2]);
        };
        let preferred = Self {
            char: widest.preferred_vector_width_char,
            short: widest.preferred_vector_width_short,
            int: widest.preferred_vector_width_int,
            long: widest.preferred_vector_width_long,
            half: widest.preferred_vector_width_half,
            float: widest.preferred_vector_width_float,
        };
        let native = Self {
            char: widest.native_vector_width_char,
            short: widest.native_vector_width_short,
            int: widest.native_vector_width_int,
            long: widest.native_vector_width_long,
            half: widest.native_vector_width_half,
            float: widest.native_vector_width_float,
        };
        Ok([preferred, native])
    }
}
