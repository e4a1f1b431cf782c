//! The settings that keep the adapter from using a feature of the driver.

use std::ptr::{null, null_mut};

use ur_l0_sys::ur::ur_device_info_t as Info;
use ur_l0_sys::ze::*;

use crate::batches::BATCHED;
use crate::command_buffers::support::{ORDERED, PLAIN, UPDATABLE, after};
use crate::common::libraries::load_ze_loader_with;
use crate::common::rig::{Argument::*, *};
use crate::common::tree::ask;
use crate::common::*;

const ONE_CALL_LAUNCHES: &str = "uses launch-with-arguments";
const IN_ORDER_LISTS: &str = "uses in-order lists";
const COUNTER_EVENTS: &str = "uses counter-based events";

/// Tells of the features that only a description's flags or its chain show.
fn spy() -> String {
    let counter_pool = ze_structure_type_t::COUNTER_BASED_EVENT_POOL_EXP_DESC.0;
    format!(
        r#"#include <stdio.h>
        struct description {{ int type; struct description *next; unsigned words[3]; }};
        int zeCommandListCreateImmediate(void *context, void *device, struct description *in, void *list) {{
            if (in->words[2] & {ZE_COMMAND_QUEUE_FLAG_IN_ORDER}) fputs("{IN_ORDER_LISTS}\n", stderr);
            return REAL(zeCommandListCreateImmediate)(context, device, in, list);
        }}
        int zeCommandListCreate(void *context, void *device, struct description *in, void *list) {{
            if (in->words[1] & {ZE_COMMAND_LIST_FLAG_IN_ORDER}) fputs("{IN_ORDER_LISTS}\n", stderr);
            return REAL(zeCommandListCreate)(context, device, in, list);
        }}
        int zeEventPoolCreate(void *context, struct description *in, int count, void *devices, void *pool) {{
            if (in->next && in->next->type == {counter_pool}) fputs("{COUNTER_EVENTS}\n", stderr);
            return REAL(zeEventPoolCreate)(context, in, count, devices, pool);
        }}"#
    )
}

/// Launches in queues, command buffers and, if the device claims them, graphs.
fn work(rig: &Rig) {
    let (kernel, number) = (rig.kernel(c"shift_in"), rig.host(&[0]));
    let digit = |digit| [Pointer(number.start()), Int(digit)];
    let expect = |queue: Queue, expected: i32| {
        queue.finish();
        // SAFETY: the queue has finished with this live allocation.
        assert_eq!(unsafe { number.0.replace(0) }, expected);
    };
    for flags in [IN_ORDER, OUT_OF_ORDER, BATCHED] {
        let queue = rig.queue(flags);
        let launch_three = || {
            let first = rig.keep(queue.launch(kernel, 1, &digit(1), &[]));
            let second = rig.keep(queue.launch(kernel, 1, &digit(2), &[first]));
            rig.keep(queue.launch(kernel, 1, &digit(3), &[second]));
        };
        launch_three();
        expect(queue, 123);

        for kind in [PLAIN, ORDERED, UPDATABLE] {
            let commands = rig.commands(kind);
            let first = commands.launch(kernel, 1, &digit(4), after(&[])).sync_point;
            commands.launch(kernel, 1, &digit(5), after(&[first]));
            commands.finalize().submit(queue);
            commands.submit(queue);
            expect(queue, 4545);
        }

        if !ask(rig.gpu.device, Info::GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP).is_true() {
            assert_ne!(ur!(urQueueBeginGraphCaptureExp(queue.0)).0, 0);
            continue;
        }
        ok!(urQueueBeginGraphCaptureExp(queue.0));
        launch_three();
        let graph = get!(urQueueEndGraphCaptureExp(queue.0));
        let executable = get!(urGraphInstantiateGraphExp(graph));
        ok!(urEnqueueGraphExp(queue.0, executable, 0, null(), null_mut()));
        expect(queue, 123);
        ok!(urGraphExecutableGraphDestroyExp(executable));
        ok!(urGraphDestroyExp(graph));
    }
}

/// The features that [`work`] uses, in adversarial mode.
#[track_caller]
fn used(vars: &[(&str, &str)]) -> Vec<&'static str> {
    let output = isolated(&[vars, &[("SOFT_GPU_SEED", "1")]].concat(), || {
        load_ze_loader_with(&spy());
        let gpu = Gpu::start();
        work(&Rig::new(&gpu));
        let claims = |query| ask(gpu.device, query).is_true();
        if soft_gpu::calls("zeCommandListAppendLaunchKernelWithArguments") > 0 {
            eprintln!("{ONE_CALL_LAUNCHES}");
        }
        let creators = ["zeEventCounterBasedCreate", "zexCounterBasedEventCreate2"];
        if creators.into_iter().any(|function| soft_gpu::calls(function) > 0)
            || claims(Info::REUSABLE_EVENTS_SUPPORT_EXP)
            || claims(Info::IPC_EVENT_SUPPORT_EXP)
        {
            eprintln!("{COUNTER_EVENTS}");
        }
    });
    let all = [ONE_CALL_LAUNCHES, IN_ORDER_LISTS, COUNTER_EVENTS];
    all.into_iter().filter(|feature| output.stderr.contains(feature)).collect()
}

#[test]
fn each_setting_leaves_its_feature_unused_and_the_results_right() {
    assert_eq!(used(&[]), [ONE_CALL_LAUNCHES, IN_ORDER_LISTS, COUNTER_EVENTS]);
    for (name, value, left) in [
        ("V2_DISABLE_ZE_LAUNCH_KERNEL_WITH_ARGS", "1", &[IN_ORDER_LISTS, COUNTER_EVENTS][..]),
        ("USE_DRIVER_INORDER_LISTS", "0", &[ONE_CALL_LAUNCHES]),
        ("USE_DRIVER_COUNTER_BASED_EVENTS", "0", &[ONE_CALL_LAUNCHES, IN_ORDER_LISTS]),
    ] {
        for (prefix, immediate) in [("UR_L0_", ""), ("SYCL_PI_LEVEL_ZERO_", "1")] {
            let name = format!("{prefix}{name}");
            let vars = [(&*name, value), ("UR_L0_USE_IMMEDIATE_COMMANDLISTS", immediate)];
            assert_eq!(used(&vars), left, "{vars:?}");
        }
    }
}
