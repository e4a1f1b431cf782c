//! Every query that can make a claim agrees with both of Intel's adapters, but for listed differences.

mod differences;

use std::collections::BTreeSet;
use std::ffi::c_void;

use differences::{DIFFERENCES, Intels};
use ur_l0_sys::ur::*;

use crate::common::header::Query;
use crate::common::rig::{IN_ORDER, Rig};
use crate::common::tree::{two_cards, whole_tree};
use crate::common::*;

/// Makes the queries take their other ways to an answer.
const AS_AN_OLD_DRIVER: &[(&str, &str)] = &[
    ("SOFT_GPU_PRESET", "pvc"),
    ("SOFT_GPU_DRIVER_VERSION", "1.6.33000"),
    (
        "SOFT_GPU_EXTENSIONS",
        "-ZE_extension_device_usablemem_size_properties, -ZE_extension_device_vector_sizes, \
         -ZE_extension_eu_count, -ZE_extension_bfloat16_conversions",
    ),
];

/// A query's reply, when asked for its size alone and when asked for its value.
#[derive(Debug, PartialEq)]
struct Reply {
    probe: Result<usize, u32>,
    value: Result<Vec<u8>, u32>,
}

/// One line of a child's output.
pub struct Record {
    object: String,
    query: String,
    reply: Reply,
}

/// Prints the reply to each query, with each handle replaced by its position in `handles`.
fn print_replies(
    object: &str,
    queries: &[Query],
    handles: &[usize],
    ask: impl Fn(u32, usize, *mut c_void, *mut usize) -> ur_result_t,
) {
    for query in queries {
        let (mut probed, mut size, mut bytes) = (usize::MAX, 0, vec![0xa5_u8; 4096]);
        let probe = ask(query.value, 0, std::ptr::null_mut(), &mut probed).0;
        let code = ask(query.value, bytes.len(), bytes.as_mut_ptr().cast(), &mut size).0;
        bytes.truncate(size);
        if query.type_name.contains("_handle_t") {
            let position = |word: &[u8; 8]| {
                let known = handles.iter().position(|handle| handle.to_ne_bytes() == *word);
                known.expect("a known handle").to_ne_bytes()
            };
            let mut positions: Vec<_> = bytes.as_chunks().0.iter().map(position).collect();
            // Intel's v2 sorts these by address.
            if query.name == "UR_CONTEXT_INFO_DEVICES" {
                positions.sort();
            }
            bytes = positions.concat();
        }
        let bytes: String = bytes.iter().map(|byte| format!(" {byte}")).collect();
        println!("{object} {} {probe} {probed} {code}{bytes}", query.name);
    }
}

fn parse(line: &str) -> Record {
    let words: Vec<_> = line.split(' ').collect();
    let [object, query, probe, probed, code, bytes @ ..] = &words[..] else { panic!("{line}") };
    let outcome = |code: &str| if code == "0" { Ok(()) } else { Err(code.parse().unwrap()) };
    let reply = Reply {
        probe: outcome(probe).map(|()| probed.parse().unwrap()),
        value: outcome(code).map(|()| bytes.iter().map(|byte| byte.parse().unwrap()).collect()),
    };
    Record { object: object.to_string(), query: query.to_string(), reply }
}

pub fn print_survey(gpu: &Gpu) {
    let devices = whole_tree(&gpu.devices);
    let mut handles = vec![0, gpu.adapter as usize, gpu.platform as usize];
    handles.extend(devices.iter().map(|device| *device as usize));
    print_replies("platform", &header::queries("platform"), &handles, |name, room, to, size| {
        ur!(urPlatformGetInfo(gpu.platform, ur_platform_info_t(name), room, to, size))
    });
    let queries = header::queries("device");
    for (position, &device) in devices.iter().enumerate() {
        print_replies(&format!("device-{position}"), &queries, &handles, |name, room, to, size| {
            ur!(urDeviceGetInfo(device, ur_device_info_t(name), room, to, size))
        });
    }
}

/// The same of the adapter, and of a context, a queue and a kernel.
fn print_objects(gpu: &Gpu) {
    let rig = Rig::new(gpu);
    let (context, queue, program) = (rig.context, rig.queue(IN_ORDER).0, rig.built(rig::KERNELS));
    let (kernel, device) = (rig.kernel_of(program, c"group_size"), gpu.device);
    let mut handles = vec![0, context as usize, queue as usize, program as usize];
    handles.extend(gpu.devices.iter().map(|device| *device as usize));
    macro_rules! ask_all {
        ($object:literal, $function:ident($($argument:expr),*), $info:ident) => {
            let mut queries = header::queries($object);
            // `ur_api.h` says that these counts are stale at once.
            queries.retain(|query| query.name != "REFERENCE_COUNT");
            for query in &mut queries {
                query.name = format!("UR_{}_INFO_{}", $object.to_uppercase(), query.name);
            }
            print_replies("object", &queries, &handles, |name, room, to, size| {
                ur!($function($($argument,)* $info(name), room, to, size))
            });
        };
    }
    ask_all!("adapter", urAdapterGetInfo(gpu.adapter), ur_adapter_info_t);
    ask_all!("context", urContextGetInfo(context), ur_context_info_t);
    ask_all!("queue", urQueueGetInfo(queue), ur_queue_info_t);
    ask_all!("kernel", urKernelGetInfo(kernel), ur_kernel_info_t);
    ask_all!("kernel_group", urKernelGetGroupInfo(kernel, device), ur_kernel_group_info_t);
    ask_all!(
        "kernel_sub_group",
        urKernelGetSubGroupInfo(kernel, device),
        ur_kernel_sub_group_info_t
    );
}

pub fn records(output: &str) -> Vec<Record> {
    let is_record =
        |line: &&str| ["platform ", "device-", "object "].iter().any(|it| line.starts_with(it));
    output.lines().filter(is_record).map(parse).collect()
}

#[track_caller]
fn survey(vars: &[(&str, &str)]) -> Vec<Record> {
    let print_all = |gpu: &Gpu| {
        print_survey(gpu);
        print_objects(gpu);
    };
    records(&on_gpu(vars, print_all).stdout)
}

/// The differences from Intel's v2 adapter that aren't listed.
pub fn compare(ours: Vec<Record>, intels: Vec<Record>, seen: &mut BTreeSet<String>) -> Vec<String> {
    compare_with(Intels::V2, &ours, &intels, seen)
}

/// Returns the differences that aren't listed, and adds every query that differs to `seen`.
fn compare_with(
    adapter: Intels,
    ours: &[Record],
    intels: &[Record],
    seen: &mut BTreeSet<String>,
) -> Vec<String> {
    assert_eq!(ours.len(), intels.len(), "the device trees differ");
    let mut surprises = Vec::new();
    for (Record { object, query, reply: ours }, Record { reply: intels, .. }) in
        ours.iter().zip(intels).filter(|(ours, intels)| ours.reply != intels.reply)
    {
        if !DIFFERENCES.iter().any(|difference| difference.explains(adapter, query, ours, intels)) {
            surprises.push(format!("{object} {query}: {ours:?}, not {intels:?}"));
        }
        seen.insert(query.clone());
    }
    surprises
}

#[test]
fn every_query_agrees_with_intels_adapter_on_every_preset() {
    let presets = ["bmg", "dg2", "pvc", "tgllp"].map(|name| vec![("SOFT_GPU_PRESET", name)]);
    let hierarchies = ["FLAT", "COMPOSITE", "COMBINED"].map(|name| two_cards(name).to_vec());

    let (mut compared, mut seen, mut surprises) = (0, BTreeSet::new(), Vec::new());
    for machine in presets.into_iter().chain(hierarchies).chain([AS_AN_OLD_DRIVER.to_vec()]) {
        let ours = survey(&machine);
        // Intel's loader takes v1 only before Battlemage.
        let v1 = (machine[0].1 != "bmg").then_some((Intels::V1, "level_zero"));
        for (adapter, name) in v1.into_iter().chain([(Intels::V2, "level_zero_v2")]) {
            let file = testkit::oneapi_prefix().join(format!("lib/libur_adapter_{name}.so.0"));
            let through_intels =
                [("UR_ADAPTERS_FORCE_LOAD", file.to_str().unwrap()), ("SOFT_GPU_LEAKS", "off")];
            let intels = survey(&[&machine[..], &through_intels].concat());
            compared += ours.len();
            let found = compare_with(adapter, &ours, &intels, &mut seen);
            surprises.extend(found.iter().map(|it| format!("{machine:?} {adapter:?} {it}")));
        }
    }
    assert!(surprises.is_empty(), "unexplained differences:\n{}", surprises.join("\n"));
    let listed = DIFFERENCES.iter().flat_map(|difference| difference.queries);
    let gone: Vec<_> = listed.filter(|query| !seen.contains(**query)).collect();
    assert!(gone.is_empty(), "these no longer differ: {gone:?}");
    println!("{compared} replies compared; {} queries differ", seen.len());
}

#[test]
fn the_manual_lists_the_same_differences() {
    let manual = include_str!("../../../docs/guide/differences.md");
    let (_, section) = manual.split_once("| Query | Here | Intel's | Why |\n").unwrap();
    let rows: Vec<_> = section.lines().skip(1).take_while(|line| line.starts_with('|')).collect();
    let expected: Vec<_> = DIFFERENCES.iter().map(|difference| difference.row()).collect();
    assert!(
        rows == expected,
        "the table in docs/guide/differences.md should be:\n{}",
        expected.join("\n")
    );
}
