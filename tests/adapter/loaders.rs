//! Only a UR loader whose layout we know gets a table.

use ur_l0_sys::ur::{ur_api_version_t, ur_result_t};

use crate::common::*;

const GUARD: usize = 0xa5a5_a5a5_a5a5_a5a5;
const REFUSAL: &str = "ur-l0-rs: refusing to load";

type Table = [usize; 128];
type Ask = unsafe extern "C" fn(*const (), ur_api_version_t, *mut usize) -> ur_result_t;

/// Each getter's code, and the memory around the table, when a loader with these entry points asks.
fn ask_as_loader(entry_points: &[String], version: ur_api_version_t) -> Vec<(ur_result_t, Table)> {
    let older = ["Global", "KernelExp", "TensorMapExp"].map(|it| format!("urGet{it}ProcAddrTable"));
    let source = format!(
        "const char *names[] = {{ \"{}\" }};
         int ask(int (*getter)(int, void *), int version, void *table) {{
             volatile int no_tail_call = getter(version, table);
             return no_tail_call;
         }}",
        entry_points.join("\", \"")
    );
    let (loader, adapter) =
        (libraries::compile(&source, &[]), libraries::open(libraries::adapter()));
    let ask_for = |name: &String| {
        // SAFETY: the symbol's address is only passed on.
        let getter = *unsafe { adapter.get::<*const ()>(name) }.unwrap();
        let mut memory = [GUARD; _];
        (call!(loader, ask as Ask, (getter, version, memory[1..].as_mut_ptr())), memory)
    };
    header::table_getters().iter().chain(&older).map(ask_for).collect()
}

/// The entry points that go through a table.
fn current_layout() -> Vec<String> {
    header::entry_points().into_iter().filter(|name| !name.starts_with("urLoader")).collect()
}

#[test]
fn a_known_layout_gets_exactly_its_entries() {
    for release in testkit::releases::served() {
        let mut layout = header::entry_points_in(&release.header("ur_api_funcs.def"));
        layout.retain(|name| !name.starts_with("urLoader"));
        let version = match release.version < [2025, 2, 0] {
            true => ur_api_version_t::_0_11,
            false => ur_api_version_t::CURRENT,
        };
        let output = isolated(&[], || {
            let mut entries = 0;
            for (code, memory) in ask_as_loader(&layout, version) {
                let written = memory.iter().filter(|word| ![GUARD, 0].contains(word)).count();
                // An older release lacks some tables.
                assert_eq!((code == ur_result_t::SUCCESS, memory[0]), (written > 0, GUARD));
                entries += written;
            }
            assert_eq!(entries, layout.len());
        });
        assert!(!output.stderr.contains(REFUSAL), "{}", output.stderr);
    }
}

#[test]
fn an_unknown_layout_gets_a_message_and_no_table() {
    let (known, current) = (current_layout(), ur_api_version_t::CURRENT);
    let newcomer = ["urQueueFinishSoonExp".to_owned()];
    for (entry_points, version) in [
        (known[1..].to_vec(), current),
        ([&known[..], &newcomer].concat(), current),
        ([&known[1..], &newcomer].concat(), current),
        (Vec::new(), current),
        (known.clone(), ur_api_version_t(current.0 + 1)),
    ] {
        let output = isolated(&[], || {
            for answer in ask_as_loader(&entry_points, version) {
                assert_eq!(answer, (ur_result_t::ERROR_UNSUPPORTED_VERSION, [GUARD; _]));
            }
        });
        let [message] = output.stderr.lines().collect::<Vec<_>>()[..] else { panic!("{output:?}") };
        for part in [REFUSAL, "oneAPI 2025.1, 2025.2, 2025.3, 2026.0, 2026.1, 2026.2", "libtest.so"]
        {
            assert!(message.contains(part), "{message}");
        }
    }
}
