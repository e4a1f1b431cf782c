//! The dispatch tables, as loaders of every age ask for them.

use std::mem::offset_of;

use crate::support::*;

#[test]
fn an_old_loaders_table_is_not_overrun() {
    process(&[], || {
        const UNTOUCHED: usize = 0x5a5a;
        let fill = symbol::<extern "C" fn(ze_api_version_t, *mut usize) -> Code>(
            &DRIVER,
            "zeGetCommandListProcAddrTable",
        );
        let mut table = [UNTOUCHED; size_of::<ze_command_list_dditable_t>() / 8];
        assert_eq!(
            fill(ze_api_version_t(2 << 16), table.as_mut_ptr()),
            Code::ERROR_UNSUPPORTED_VERSION
        );
        assert_eq!(fill(ze_api_version_t::_1_4, table.as_mut_ptr()), Code::SUCCESS);
        let (old, new) =
            table.split_at(offset_of!(ze_command_list_dditable_t, pfnHostSynchronize) / 8);
        assert!(old[0] != UNTOUCHED && new.iter().all(|&slot| slot == UNTOUCHED));
    });
}

#[test]
fn kernels_run_however_the_loader_dispatches() {
    let intercept = ("ZE_ENABLE_LOADER_INTERCEPT", "1");
    let without_handles = ("SOFT_GPU_EXTENSIONS", "-ZE_extension_driver_ddi_handles");
    for vars in [&[intercept][..], &[intercept, without_handles]] {
        correct(vars, |gpu| {
            assert_eq!(
                gpu.result_of(gpu.kernel("kernel void k(global int *out) { *out = 6; }")),
                6
            );
        });
    }
}

#[test]
fn what_is_not_implemented_does_not_succeed() {
    correct(&[], |gpu| {
        let code = ze!(zeContextSystemBarrier(gpu.context, gpu.device));
        assert_eq!(code, Code::ERROR_UNSUPPORTED_FEATURE);
        assert!(gpu.function::<fn()>("zeContextSystemBarrier").is_none());
    });
}

#[test]
fn the_chain_of_driver_properties_is_followed_only_under_their_tag() {
    correct(&[], |gpu| {
        let mut free = ze_driver_memory_free_ext_properties_t {
            stype: Tag::DRIVER_MEMORY_FREE_EXT_PROPERTIES,
            ..Default::default()
        };
        let unmapped = std::ptr::without_provenance_mut(8);
        for (stype, next) in [(Tag(0x5a5a), unmapped), (Tag::DRIVER_PROPERTIES, &raw mut free)] {
            let mut properties =
                ze_driver_properties_t { stype, pNext: next.cast(), ..Default::default() };
            ok!(zeDriverGetProperties(gpu.driver, &mut properties));
            assert_ne!(properties.driverVersion, 0);
        }
        assert_ne!(free.freePolicies, 0);
    });
}
