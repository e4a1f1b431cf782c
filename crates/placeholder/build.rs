//! Lists a getter for each dispatch table of any release.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

const LAYOUTS: &str = "../sys/src/release/layouts.txt";

fn main() {
    println!("cargo::rerun-if-changed={LAYOUTS}");
    let layouts = fs::read_to_string(LAYOUTS).expect("the layouts can be read");
    let lines = layouts.lines().filter(|line| !line.starts_with('#'));
    let tables: BTreeSet<_> = lines.filter_map(|line| Some(line.split_once(':')?.0)).collect();
    let getter = |table| format!("getter!(urGet{table}ProcAddrTable, c\"{table}\");\n");
    let out = Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("getters.rs");
    fs::write(out, String::from_iter(tables.into_iter().map(getter))).expect("OUT_DIR is writable");
}
