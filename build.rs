//! Generates the C entry points and dispatch tables, which `src/entry/mod.rs` includes.
//!
//! Each UR function needs either a handler in `src/api` or a line in `src/api/unsupported.txt`.
//! With neither, with both, or with a handler of the wrong types, the build fails.

mod build {
    pub mod releases;
    pub mod rules;
    pub mod shims;
    pub mod source;
    pub mod tables;
    pub mod traced;
}

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use build::{releases, rules, shims, source, tables};
use quote::quote;

fn main() {
    println!("cargo::rerun-if-changed=src/api");
    println!("cargo::rerun-if-changed=crates/sys/src");
    // Level Zero's teardown callback and the exit and fork handlers point into this library.
    // On Windows it pins itself, in `DllMain`.
    if env::var_os("CARGO_CFG_UNIX").is_some() {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }

    let mut functions = source::c_functions(Path::new("crates/sys/src/ur.rs"));
    functions.retain(|function| function.name != rules::LOADER_ONLY);
    let handlers = source::handlers(Path::new("src/api"));
    let list = source::read(Path::new("src/api/unsupported.txt"));
    let unsupported: BTreeSet<&str> = list.lines().filter(|line| line.starts_with("ur")).collect();

    let mut code = quote!();
    let mut implemented = Vec::new();
    for function in &functions {
        let (name, handler_name) = (&function.name, function.handler_name());
        code.extend(match (handlers.get(&handler_name), unsupported.contains(name.as_str())) {
            (Some(handler), false) => {
                implemented.push(name);
                shims::calling(function, handler)
            }
            (None, true) => shims::unsupported(function),
            (Some(_), true) => panic!("{name} has a handler: take it out of unsupported.txt"),
            (None, false) => panic!("{name} needs a `pub fn {handler_name}` in src/api"),
        });
        code.extend(shims::export(function));
    }
    let called: BTreeSet<_> = functions.iter().map(source::CFunction::handler_name).collect();
    for handler in handlers.keys() {
        assert!(called.contains(handler), "no UR function matches `pub fn {handler}`");
    }
    let newest: Vec<_> = functions.iter().map(|function| function.name.clone()).collect();
    code.extend(quote!(const IMPLEMENTED: &[&str] = &[#(#implemented),*];));
    let (releases, older_shims) = releases::read(functions);
    let older: BTreeSet<_> = releases.iter().flat_map(releases::Release::entry_points).collect();
    for name in rules::listed_functions().filter(|name| !older.contains(name)).chain(unsupported) {
        assert!(newest.iter().any(|it| it == name), "{name} is listed, but UR lacks it");
    }
    code.extend([older_shims, tables::generate(&releases)]);

    let out = Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("entry.rs");
    fs::write(out, code.to_string()).expect("OUT_DIR is writable");
}
