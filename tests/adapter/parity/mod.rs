//! Every platform and device query agrees with Intel's v2 adapter, but for listed differences.

mod differences;

use std::collections::BTreeSet;
use std::ffi::c_void;

use differences::DIFFERENCES;
use ur_l0_sys::ur::*;

use crate::common::header::Query;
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
            bytes = bytes.as_chunks().0.iter().flat_map(position).collect();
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

pub fn records(output: &str) -> Vec<Record> {
    let is_record = |line: &&str| line.starts_with("platform ") || line.starts_with("device-");
    output.lines().filter(is_record).map(parse).collect()
}

#[track_caller]
fn survey(vars: &[(&str, &str)]) -> Vec<Record> {
    records(&on_gpu(vars, print_survey).stdout)
}

/// Returns the differences that aren't listed, and adds every query that differs to `seen`.
pub fn compare(ours: Vec<Record>, intels: Vec<Record>, seen: &mut BTreeSet<String>) -> Vec<String> {
    assert_eq!(ours.len(), intels.len(), "the device trees differ");
    let mut surprises = Vec::new();
    for (Record { object, query, reply: ours }, Record { reply: intels, .. }) in
        ours.into_iter().zip(intels).filter(|(ours, intels)| ours.reply != intels.reply)
    {
        if !DIFFERENCES.iter().any(|difference| difference.explains(&query, &ours, &intels)) {
            surprises.push(format!("{object} {query}: {ours:?}, not {intels:?}"));
        }
        seen.insert(query);
    }
    surprises
}

#[test]
fn every_query_agrees_with_intels_adapter_on_every_preset() {
    let intels_adapter = testkit::oneapi_prefix().join("lib/libur_adapter_level_zero_v2.so.0");
    let through_intels = [("UR_ADAPTERS_FORCE_LOAD", intels_adapter.to_str().unwrap())];
    let presets = ["bmg", "dg2", "pvc", "tgllp"].map(|name| vec![("SOFT_GPU_PRESET", name)]);
    let hierarchies = ["FLAT", "COMPOSITE", "COMBINED"].map(|name| two_cards(name).to_vec());

    let (mut compared, mut seen, mut surprises) = (0, BTreeSet::new(), Vec::new());
    for machine in presets.into_iter().chain(hierarchies).chain([AS_AN_OLD_DRIVER.to_vec()]) {
        let (ours, intels) = (survey(&machine), survey(&[&machine[..], &through_intels].concat()));
        compared += ours.len();
        let found = compare(ours, intels, &mut seen);
        surprises.extend(found.iter().map(|surprise| format!("{machine:?} {surprise}")));
    }
    assert!(surprises.is_empty(), "unexplained differences:\n{}", surprises.join("\n"));
    let listed = DIFFERENCES.iter().flat_map(|difference| difference.queries);
    let gone: Vec<_> = listed.filter(|query| !seen.contains(**query)).collect();
    assert!(gone.is_empty(), "these no longer differ: {gone:?}");
    println!("{compared} replies compared; {} queries differ", seen.len());
}

#[test]
fn the_manual_lists_the_same_differences() {
    let manual = include_str!("../../../docs/devices.md");
    let (_, section) = manual.split_once("| Query | Here | Intel's | Why |\n").unwrap();
    let rows: Vec<_> = section.lines().skip(1).take_while(|line| line.starts_with('|')).collect();
    let expected: Vec<_> = DIFFERENCES.iter().map(|difference| difference.row()).collect();
    assert!(rows == expected, "the table in docs/devices.md should be:\n{}", expected.join("\n"));
}
