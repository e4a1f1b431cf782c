//! Building, linking, reloading and caching modules.

use std::ffi::CStr;
use std::fs;
use std::ptr::null_mut;

use crate::support::*;

const SPECIALIZED: &str = "
    int __attribute__((overloadable)) __spirv_SpecConstant(int id, int default_value);
    kernel void k(global int *out) { *out = __spirv_SpecConstant(7, 42); }";
const IMPORTER: &str = "int next(void); kernel void k(global int *out) { *out = next(); }";
const EXPORTER: &str = "
    global int counter = 10;
    int next(void) { return ++counter; }
    kernel void own(global int *out) { *out = next(); }";

fn specialized(gpu: Gpu, id: u32, value: i32) -> Result<ze_module_handle_t, (Code, String)> {
    let constants = ze_module_constants_t {
        numConstants: 1,
        pConstantIds: &id,
        pConstantValues: &mut link(&value),
    };
    gpu.try_module(&ze_module_desc_t { pConstants: &constants, ..module_desc(&spirv(SPECIALIZED)) })
}

fn from_native(gpu: Gpu, binary: &[u8]) -> Result<ze_module_handle_t, (Code, String)> {
    gpu.try_module(&ze_module_desc_t { format: ze_module_format_t::NATIVE, ..module_desc(binary) })
}

pub fn linked_statically(gpu: Gpu, sources: &[&str]) -> Result<ze_module_handle_t, (Code, String)> {
    let modules: Vec<_> = sources.iter().map(|source| spirv(source)).collect();
    let (mut starts, sizes): (Vec<_>, Vec<_>) =
        modules.iter().map(|bytes| (bytes.as_ptr(), bytes.len())).unzip();
    let program = ze_module_program_exp_desc_t {
        stype: Tag::MODULE_PROGRAM_EXP_DESC,
        count: modules.len() as u32,
        inputSizes: sizes.as_ptr(),
        pInputModules: starts.as_mut_ptr(),
        ..Default::default()
    };
    gpu.try_module(&ze_module_desc_t { pNext: link(&program), ..module_desc(&[0]) })
}

fn link_dynamically(modules: &mut [ze_module_handle_t]) -> (Code, String) {
    let mut log = null_mut();
    (ze!(zeModuleDynamicLink(modules.len() as u32, modules.as_mut_ptr(), &mut log)), take_log(log))
}

fn has_imports(module: ze_module_handle_t) -> bool {
    let properties: ze_module_properties_t = get!(zeModuleGetProperties(module));
    properties.flags & ZE_MODULE_PROPERTY_FLAG_IMPORTS != 0
}

#[test]
fn a_specialization_constant_survives_a_round_trip_through_a_native_binary() {
    correct(&[], |gpu| {
        assert_eq!(gpu.result_of(gpu.kernel(SPECIALIZED)), 42);
        let module = specialized(gpu, 7, -5).unwrap();
        assert_eq!(gpu.result_of(Kernel::of(module, "k")), -5);
        let binary = all!(zeModuleGetNativeBinary(module));
        assert_eq!(gpu.result_of(Kernel::of(from_native(gpu, &binary).unwrap(), "k")), -5);
        assert!(specialized(gpu, 8, 0).unwrap_err().1.contains("no specialization constant 8"));
    });
}

#[test]
fn garbage_and_truncated_modules_get_an_error_and_a_log() {
    correct(&[], |gpu| {
        let whole = spirv(EXPORTER);
        let garbage = [&whole[..20], &[0x5a; 400]].concat();
        // Cut before its first kernel is named, a module is merely empty.
        let cuts = (1..whole.len()).filter(|&length| !(24..200).contains(&length));
        for bytes in cuts.map(|length| &whole[..length]).chain([&b"not SPIR-V"[..], &garbage]) {
            let (code, log) = gpu.try_module(&module_desc(bytes)).unwrap_err();
            assert_eq!(code, Code::ERROR_MODULE_BUILD_FAILURE);
            assert!(log.contains("not valid SPIR-V"), "{log}");
        }
        let binary: Vec<u8> = all!(zeModuleGetNativeBinary(gpu.module(EXPORTER)));
        let mut flipped = binary.clone();
        flipped[100] ^= 1;
        for bytes in [&binary[..binary.len() - 1], &flipped, &whole] {
            assert_eq!(from_native(gpu, bytes).unwrap_err().0, Code::ERROR_INVALID_NATIVE_BINARY);
        }
    });
}

#[test]
fn what_the_cpu_cannot_execute_is_refused_with_the_reason() {
    const OP_CAPABILITY: u32 = 2 << 16 | 17;
    correct(&[], |gpu| {
        let plain = spirv("kernel void k() {}");
        let refusal = |capability: u32| {
            let declaration = [OP_CAPABILITY, capability].map(u32::to_le_bytes);
            let module = [&plain[..20], declaration.as_flattened(), &plain[20..]].concat();
            gpu.try_module(&module_desc(&module)).err().map(|(_, log)| log).unwrap_or_default()
        };
        for (capability, reason) in
            [(5606, "assembly"), (5617, "ESIMD"), (6228, "2D block"), (6236, "DPAS")]
        {
            assert!(refusal(capability).contains(reason), "{reason}");
        }
        let has_amx = std::arch::x86_64::__cpuid_count(7, 0).edx & 1 << 24 != 0;
        for matrices in [6022, 6118] {
            assert_eq!(refusal(matrices).contains("a CPU with AMX"), !has_amx);
        }
    });
}

#[test]
fn a_static_link_makes_one_module_of_several() {
    correct(&[], |gpu| {
        let module = linked_statically(gpu, &[IMPORTER, EXPORTER]).unwrap();
        assert!(!has_imports(module));
        let names = all!(zeModuleGetKernelNames(module));
        assert_eq!(
            Vec::from_iter(names.into_iter().map(|name| call!(CStr::from_ptr, name))),
            [c"k", c"own"]
        );
        assert_eq!(gpu.result_of(Kernel::of(module, "k")), 11);
        assert_eq!(Kernel::try_of(module, "absent").err(), Some(Code::ERROR_INVALID_KERNEL_NAME));

        let reloaded = from_native(gpu, &all!(zeModuleGetNativeBinary(module))).unwrap();
        assert_eq!(gpu.result_of(Kernel::of(reloaded, "k")), 11);
        assert_eq!(
            linked_statically(gpu, &[EXPORTER, EXPORTER]).unwrap_err().0,
            Code::ERROR_MODULE_BUILD_FAILURE
        );
    });
}

#[test]
fn only_a_link_shows_an_unresolved_import() {
    correct(&[], |gpu| {
        let importer = gpu.module(IMPORTER);
        assert!(has_imports(importer));
        assert_eq!(Kernel::try_of(importer, "k").err(), Some(Code::ERROR_INVALID_MODULE_UNLINKED));
        let (code, log) = link_dynamically(&mut [importer]);
        assert_eq!(code, Code::ERROR_MODULE_LINK_FAILURE);
        assert!(log.contains("unresolved external symbol next"), "{log}");
    });
}

#[test]
fn dynamically_linked_modules_share_the_exporters_variables() {
    in_both_modes(|gpu| {
        let (importer, exporter) = (gpu.module(IMPORTER), gpu.module(EXPORTER));
        assert_eq!(link_dynamically(&mut [importer, exporter]), (Code::SUCCESS, String::new()));
        let (imported, own) = (Kernel::of(importer, "k"), Kernel::of(exporter, "own"));
        assert_eq!([imported, own, imported].map(|kernel| gpu.result_of(kernel)), [11, 12, 13]);
    });
}

#[test]
fn a_global_variable_can_be_written_through_its_pointer() {
    correct(&[], |gpu| {
        let (module, list, mut size) = (gpu.module(EXPORTER), gpu.immediate(IN_ORDER), 0);
        let counter = get!(zeModuleGetGlobalPointer(module, c"counter".as_ptr(), &mut size));
        assert_eq!(list.try_copy(counter, gpu.ints(&[99]).0, size), Code::SUCCESS);
        list.finish();
        assert_eq!((size, gpu.result_of(Kernel::of(module, "own"))), (4, 100));
        let absent =
            ze!(zeModuleGetGlobalPointer(module, c"absent".as_ptr(), &mut size, null_mut()));
        assert_eq!(absent, Code::ERROR_INVALID_ARGUMENT);
    });
}

#[test]
fn the_cache_serves_later_processes_and_recovers_from_damage() {
    let folder = tempfile::tempdir().unwrap();
    let vars = [("SOFT_GPU_CACHE", folder.path().to_str().unwrap())];
    let entries = || {
        let folder = std::env::var_os("SOFT_GPU_CACHE").unwrap();
        Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()))
    };
    let answer =
        |gpu: Gpu, value| gpu.result_of(Kernel::of(specialized(gpu, 7, value).unwrap(), "k"));

    correct(&vars, |gpu| {
        assert_eq!((answer(gpu, 1), answer(gpu, 2), entries().len()), (1, 2, 2));
        // With the two entries swapped, the answers show where the code came from.
        let contents = Vec::from_iter(entries().iter().map(|path| fs::read(path).unwrap()));
        entries()
            .iter()
            .rev()
            .zip(contents)
            .for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    });
    correct(&vars, |gpu| {
        assert_eq!((answer(gpu, 1), answer(gpu, 2)), (2, 1));
        entries().iter().for_each(|path| fs::write(path, "damaged").unwrap());
        assert_eq!((answer(gpu, 1), answer(gpu, 2)), (1, 2));
    });
}

#[test]
fn the_opencl_runtime_is_loaded_for_the_first_module_from_where_the_setting_says() {
    let is_loaded = || fs::read_to_string("/proc/self/maps").unwrap().contains("libintelocl");
    let folder = testkit::oneapi_prefix().join("lib");
    correct(&[("SOFT_GPU_OPENCL", folder.to_str().unwrap())], |gpu| {
        let list = gpu.immediate(0);
        list.fill(gpu.ints(&[0]), 1, NO_EVENT);
        list.finish();
        assert!(!is_loaded());
        gpu.module(EXPORTER);
        assert!(is_loaded());
    });
    let output = correct(&[("SOFT_GPU_OPENCL", "/absent/libintelocl.so")], |gpu| {
        let (code, log) = gpu.try_module(&module_desc(&spirv(EXPORTER))).unwrap_err();
        assert_eq!(code, Code::ERROR_DEPENDENCY_UNAVAILABLE);
        assert!(log.contains("/absent/libintelocl.so"), "{log}");
    });
    assert!(output.stderr.contains("intel-opencl-rt"));
}
