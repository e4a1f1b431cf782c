//! The kernels of a large module are compiled when they are created.

use std::fs;

use crate::modules::linked_statically;
use crate::support::*;

/// `source`, and 40 kernels of which `plain7` gives 7.
fn large(source: &str) -> String {
    let kernel =
        |n| format!("kernel void plain{n}(global int *out) {{ *out = times({n}, *out + 1); }}");
    let helper = "static constant int table[] = {0, 1};
        static __attribute__((noinline)) int times(int n, int index) { return n * table[index]; }";
    [helper.into(), source.into()].into_iter().chain((0..40).map(kernel)).collect()
}

fn builds() -> usize {
    fs::read_dir(std::env::var_os("SOFT_GPU_CACHE").unwrap()).unwrap().count()
}

#[test]
fn only_the_kernels_that_are_created_are_compiled_and_cached() {
    let folder = tempfile::tempdir().unwrap();
    let vars = [("SOFT_GPU_CACHE", folder.path().to_str().unwrap())];
    let run = |gpu: Gpu, module, name| gpu.result_of(Kernel::of(module, name));
    correct(&vars, |gpu| {
        let module = gpu.module(&large(""));
        assert_eq!(builds(), 1);
        assert_eq!(["plain7", "plain39", "plain7"].map(|name| run(gpu, module, name)), [7, 39, 7]);
        assert_eq!(builds(), 3);
    });
    correct(&vars, |gpu| {
        assert_eq!((run(gpu, gpu.module(&large("")), "plain39"), builds()), (39, 3));
        let small = gpu.module("kernel void a(global int *out) { *out = 1; } kernel void b() {}");
        assert_eq!((run(gpu, small, "a"), run(gpu, gpu.module(&large("")), "plain7")), (1, 7));
        assert_eq!(builds(), 4);
    });
}

#[test]
fn the_kernels_of_a_large_module_share_its_variables_exports_and_constants() {
    const SOURCE: &str = "
        global int counter = 10;
        int __attribute__((overloadable)) __spirv_SpecConstant(int id, int default_value);
        int next(void) { return ++counter; }
        kernel void count(global int *out) { *out = next(); }
        kernel void address(global int *out) { *out = (size_t)&counter; }
        kernel void specialized(global int *out) { *out = __spirv_SpecConstant(7, 42); }";
    const IMPORTER: &str = "int next(void); kernel void k(global int *out) { *out = next(); }";
    correct(&[], |gpu| {
        let run = |module, name| gpu.result_of(Kernel::of(module, name));
        let (bytes, mut values) = (spirv(&large(SOURCE)), [link(&5_i32)]);
        let constants = ze_module_constants_t {
            numConstants: 1,
            pConstantIds: &7,
            pConstantValues: values.as_mut_ptr(),
        };
        let module = gpu
            .try_module(&ze_module_desc_t { pConstants: &constants, ..module_desc(&bytes) })
            .unwrap();
        let counter: *mut _ = get!(zeModuleGetGlobalPointer(module, c"counter".as_ptr(), &mut 0));
        assert_eq!(
            ["count", "count", "address", "specialized", "plain3"].map(|name| run(module, name)),
            [11, 12, counter as i32, 5, 3]
        );

        let mut modules = [gpu.module(IMPORTER), module];
        ok!(zeModuleDynamicLink(2, modules.as_mut_ptr(), std::ptr::null_mut()));
        assert_eq!([run(modules[0], "k"), run(module, "count")], [13, 14]);
        let linked = linked_statically(gpu, &[IMPORTER, &large(SOURCE)]).unwrap();
        assert_eq!(["k", "count", "plain3"].map(|name| run(linked, name)), [11, 12, 3]);
    });
}
