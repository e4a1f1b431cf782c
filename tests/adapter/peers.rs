//! One device's access to the memory of another.

use std::ptr::null_mut;

use ur_l0_sys::ur::{ur_exp_peer_info_t as Info, *};

use crate::common::*;

/// The first card reaches the second, but not the reverse.
const ONE_WAY: [(&str, &str); 2] = [("SOFT_GPU_CARDS", "2"), ("SOFT_GPU_PEERS", "0>1")];

#[test]
fn access_is_reported_in_its_own_direction() {
    on_gpu(&ONE_WAY, |gpu| {
        let (a, b) = (gpu.devices[0], gpu.devices[1]);
        for name in [Info::UR_PEER_ACCESS_SUPPORT, Info::UR_PEER_ATOMICS_SUPPORT] {
            let ask =
                |(from, to)| info!(urUsmP2PPeerAccessGetInfoExp(from, to, name)).value::<i32>();
            assert_eq!([(a, b), (b, a), (b, b)].map(ask), [1, 0, 1]);
        }
        let past_the_end = info!(urUsmP2PPeerAccessGetInfoExp(a, b, Info(2)));
        assert_eq!(past_the_end.code(), ur_result_t::ERROR_INVALID_ENUMERATION);
        fails!(ERROR_INVALID_NULL_HANDLE, urUsmP2PEnablePeerAccessExp(a, null_mut()));
    });
}

#[test]
fn by_default_access_may_be_switched_in_any_order() {
    on_gpu(&ONE_WAY, |gpu| {
        let (a, b) = (gpu.devices[0], gpu.devices[1]);
        ok!(urUsmP2PDisablePeerAccessExp(a, b));
        ok!(urUsmP2PEnablePeerAccessExp(a, b));
        ok!(urUsmP2PEnablePeerAccessExp(a, b));
    });
}

#[test]
fn under_restricted_residency_each_switch_must_change_something() {
    let restricted = [("SYCL_UR_L0_RESTRICT_USM_RESIDENCY_TO_P2P", "1")];
    on_gpu(&[&ONE_WAY[..], &restricted].concat(), |gpu| {
        let (a, b) = (gpu.devices[0], gpu.devices[1]);
        fails!(ERROR_INVALID_OPERATION, urUsmP2PDisablePeerAccessExp(a, b));
        ok!(urUsmP2PEnablePeerAccessExp(a, b));
        fails!(ERROR_INVALID_OPERATION, urUsmP2PEnablePeerAccessExp(a, b));
        ok!(urUsmP2PDisablePeerAccessExp(a, b));
        fails!(ERROR_INVALID_OPERATION, urUsmP2PEnablePeerAccessExp(b, a));
        assert!(last_error().contains("no link"));
    });
}

#[test]
fn devices_of_two_drivers_have_no_access_to_each_other() {
    crate::start_up::with_two_drivers("peers-of-two-drivers", &[], || {
        let device_of = |platform| list!(urDeviceGet(platform, ur_device_type_t::ALL))[0];
        let devices: Vec<_> =
            list!(urPlatformGet(start_adapter())).into_iter().map(device_of).collect();
        let (a, b) = (devices[0], devices[1]);
        for name in [Info::UR_PEER_ACCESS_SUPPORT, Info::UR_PEER_ATOMICS_SUPPORT] {
            assert_eq!(info!(urUsmP2PPeerAccessGetInfoExp(a, b, name)).value::<i32>(), 0);
        }
        // SYCL of 2025.3 passes these on, and Intel's v1 takes them.
        ok!(urUsmP2PEnablePeerAccessExp(a, b));
        ok!(urUsmP2PDisablePeerAccessExp(a, b));
    });
}
