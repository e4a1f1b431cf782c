//! A kernel that has been launched takes a shorter way, which must end where the first launch's does.

use std::ptr::{null, null_mut};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use ur_l0_sys::ur::*;

use crate::common::rig::{Argument::*, *};

const SOURCE: &str = "
    kernel void describe(global ulong *out, int value, local int *scratch) {
        if (get_global_linear_id() != 0) return;
        for (int axis = 0; axis < 3; axis++) {
            out[axis] = get_global_offset(axis);
            out[3 + axis] = get_global_size(axis);
            out[6 + axis] = get_local_size(axis);
        }
        *scratch = value;
        out[9] = *scratch;
    }";

#[derive(Clone, Debug)]
struct Shape {
    dimensions: u32,
    offset: Option<[usize; 3]>,
    global: [usize; 3],
    local: Option<[usize; 3]>,
}

fn shapes() -> impl Strategy<Value = Shape> {
    let sizes = |usual: &'static [usize], odd: &'static [usize]| {
        let size = prop_oneof![12 => prop::sample::select(usual), 1 => prop::sample::select(odd)];
        prop::array::uniform3(size)
    };
    let offset = prop::option::of(sizes(&[0], &[5, 1 << 32]));
    let local = prop::option::of(sizes(&[1, 2], &[0, 3, 1 << 20, (1 << 32) + 2]));
    (1..=3u32, offset, sizes(&[2, 4], &[0, 1, 3]), local)
        .prop_map(|(dimensions, offset, global, local)| Shape { dimensions, offset, global, local })
}

type Raw = ur_exp_kernel_arg_properties_t;

const FAULTS: [fn(&mut Vec<Raw>); 9] = [
    |all| _ = all.pop(),
    |all| all.push(all[1]),
    |all| all.swap(0, 1),
    |all| all[1].index = 3,
    |all| all[1].size = 0,
    |all| all[1].size = 2,
    |all| all[1].value.value = null(),
    |all| all[2].size = 1 << 30,
    |all| all[0].type_ = ur_exp_kernel_arg_type_t(9),
];

#[test]
fn a_warm_kernel_does_and_refuses_what_a_new_one_does() {
    with_rig(&[], |rig| {
        let (program, queue, out) = (rig.built(SOURCE), rig.queue(IN_ORDER), rig.host(&[0u64; 10]));
        let warm = rig.kernel_of(program, c"describe");
        let launch = |kernel, shape: &Shape, arguments: &[Raw]| {
            let array =
                |sizes: &Option<[usize; 3]>| sizes.as_ref().map_or(null(), |it| it.as_ptr());
            // SAFETY: the array has this many elements, and the queue is idle.
            unsafe { out.0.write_bytes(0, out.1) };
            let code = ur!(urEnqueueKernelLaunchWithArgsExp(
                queue.0,
                kernel,
                shape.dimensions,
                array(&shape.offset),
                shape.global.as_ptr(),
                array(&shape.local),
                arguments.len() as u32,
                arguments.as_ptr(),
                null(),
                0,
                null(),
                null_mut()
            ));
            queue.finish();
            (code, out.read())
        };
        let config = Config { cases: 300, failure_persistence: None, ..Config::default() };
        let seeded = TestRng::deterministic_rng(RngAlgorithm::default());
        let cases = (shapes(), 1..100, prop::option::weighted(0.3, 0..FAULTS.len()));
        let outcome =
            TestRunner::new_with_rng(config, seeded).run(&cases, |(shape, value, fault)| {
                let values = [Pointer(out.start()), Int(value), Local(4)];
                let mut arguments = c_arguments(&values);
                fault.inspect(|fault| FAULTS[*fault](&mut arguments));
                let new = get!(urKernelCreate(program, c"describe".as_ptr()));
                let expected = launch(new, &shape, &arguments);
                ok!(urKernelRelease(new));
                // The second time, the kernel also has this launch's offset and suggestion.
                prop_assert_eq!(&launch(warm, &shape, &arguments), &expected);
                prop_assert_eq!(&launch(warm, &shape, &arguments), &expected);
                Ok(())
            });
        outcome.unwrap();
    });
}
