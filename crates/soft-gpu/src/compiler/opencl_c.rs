//! Compiles OpenCL C to SPIR-V with opencl-clang, the front end of the OpenCL CPU runtime.

use super::opencl::runtime;
use super::{by_value, words};
use crate::config::settings;
use crate::error::{Result, error};

/// The extensions of the language that both Intel's GPUs and the CPU runtime have.
const EXTENSIONS: [&str; 17] = [
    "cl_khr_3d_image_writes",
    "cl_khr_byte_addressable_store",
    "cl_khr_fp16",
    "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics",
    "cl_khr_int64_base_atomics",
    "cl_khr_int64_extended_atomics",
    "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics",
    "cl_khr_subgroup_shuffle",
    "cl_khr_subgroup_shuffle_relative",
    "cl_khr_subgroups",
    "cl_intel_required_subgroup_size",
    "cl_intel_subgroups",
    "cl_intel_subgroups_char",
    "cl_intel_subgroups_long",
    "cl_intel_subgroups_short",
];
/// The optional parts of OpenCL C 3.0.
const FEATURES: [&str; 12] = [
    "__opencl_c_3d_image_writes",
    "__opencl_c_atomic_order_acq_rel",
    "__opencl_c_atomic_order_seq_cst",
    "__opencl_c_atomic_scope_all_devices",
    "__opencl_c_atomic_scope_device",
    "__opencl_c_generic_address_space",
    "__opencl_c_images",
    "__opencl_c_int64",
    "__opencl_c_program_scope_global_variables",
    "__opencl_c_read_write_images",
    "__opencl_c_subgroups",
    "__opencl_c_work_group_collective_functions",
];
/// By default, the compiler uses extensions of SPIR-V that the runtime can't read.
const SPIRV_EXTENSIONS: &str = "-spirv-ext=-all,+SPV_INTEL_subgroups";
/// These start the options that only tune Intel's GPU compiler, which opencl-clang refuses.
const GPU_OPTIONS: [&str; 2] = ["-cl-intel-", "-ze-"];
/// oneDNN uses `half` without asking for it, as Intel's GPU compiler allows.
const PRELUDE: &[u8] = b"#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n#line 1\n";

pub fn extensions() -> impl Iterator<Item = &'static str> {
    EXTENSIONS.into_iter().chain(settings().gpu.fp64.then_some("cl_khr_fp64"))
}

/// The message of a build failure is the compiler's log.
pub fn to_spirv(source: &[u8], options: &str) -> Result<Vec<u8>> {
    let source = &[PRELUDE, source].concat();
    let is_for_clang = |option: &&str| !GPU_OPTIONS.iter().any(|start| option.starts_with(start));
    let options = Vec::from_iter(options.split(' ').filter(is_for_clang)).join(" ");
    let features = FEATURES.into_iter().chain(settings().gpu.fp64.then_some("__opencl_c_fp64"));
    let enabled = Vec::from_iter(extensions().chain(features)).join(",+");
    // Clang 19 takes two actions, of which opencl-clang adds the first, only with a name between.
    let own_options = format!("-main-file-name source -emit-spirv -cl-ext=-all,+{enabled}");
    match compile(source, &options, &format!("{own_options} {SPIRV_EXTENSIONS}")) {
        // oneAPI 2025 lacks the option.
        Err(error) if error.message.contains(SPIRV_EXTENSIONS) => {
            let module = words::from_bytes(&compile(source, &options, &own_options)?);
            by_value::restore_types(&module).map(|it| words::to_bytes(&it)).ok_or_else(|| {
                error!(
                    ERROR_MODULE_BUILD_FAILURE,
                    "error: a structure that is passed by value needs intel-opencl-rt 2026"
                )
            })
        }
        outcome => outcome,
    }
}

fn compile(source: &[u8], options: &str, own_options: &str) -> Result<Vec<u8>> {
    // SAFETY: the runtime links to opencl-clang.
    unsafe { opencl_clang::compile(runtime()?.library, source, options, own_options, c"300") }
        .map_err(|log| error!(ERROR_MODULE_BUILD_FAILURE, "{log}"))
}
