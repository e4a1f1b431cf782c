//! The oneAPI releases: the layout of their dispatch tables, and which shim fills each entry.
//!
//! A release uses the handlers of the next newer one, except those in its own file in
//! `src/api/older`. Each function whose signature differs from the newer release's needs one there.

use std::collections::BTreeMap;
use std::path::Path;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::Ident;

use super::rules::UNSUPPORTED_OLDER;
use super::shims;
use super::source::{self, CFunction};

/// Stands in `layouts.txt` for a table entry that holds no function.
pub const UNUSED_SLOT: &str = "-";

pub struct Release {
    /// The version of its Python wheels, such as "2026.1.2".
    pub version: String,
    /// Each table's name and functions.
    pub tables: Vec<(String, Vec<String>)>,
    /// The functions whose shim isn't the newest release's, and the module that has it.
    pub older_shims: BTreeMap<String, Ident>,
}

/// The releases, newest first, and the code of the older ones' shims.
pub fn read(newest_functions: Vec<CFunction>) -> (Vec<Release>, TokenStream) {
    let by_name = |function: CFunction| (function.name.clone(), function);
    let mut functions: BTreeMap<_, _> = newest_functions.into_iter().map(by_name).collect();
    let (mut releases, mut code) = (layouts(), quote!());
    let mut older_shims = BTreeMap::new();
    for release in &mut releases[1..] {
        let module = release.module();
        let file = format!("src/api/older/{module}.rs");
        let mut handlers = match Path::new(&file).exists() {
            true => source::handlers_in(Path::new(&file), quote!(older::#module)),
            false => BTreeMap::new(),
        };
        let mut own_shims = quote!();
        let bindings = format!("crates/sys/src/release/{module}.rs");
        for function in source::c_functions(Path::new(&bindings)) {
            let (name, handler) = (&function.name, function.handler_name());
            if UNSUPPORTED_OLDER.contains(&name.as_str()) {
                own_shims.extend(shims::unsupported(&function));
                older_shims.insert(name.clone(), module.clone());
            } else {
                let is_handled = handlers.contains_key(&handler);
                assert!(is_handled, "{name} needs a `pub fn {handler}` in {file}");
            }
            functions.insert(name.clone(), function);
        }

        for name in release.entry_points() {
            let Some(handler) = handlers.remove(&functions[name].handler_name()) else { continue };
            own_shims.extend(shims::calling(&functions[name], &handler));
            older_shims.insert(name.to_owned(), module.clone());
        }
        assert!(handlers.is_empty(), "{file}: no UR function matches {:?}", handlers.keys());
        if !own_shims.is_empty() {
            code.extend(quote!(mod #module {
                use ur_l0_sys::release::#module::*;
                use crate::abi::*;
                #own_shims
            }));
        }
        release.older_shims = older_shims.clone();
    }
    (releases, code)
}

fn layouts() -> Vec<Release> {
    let text = source::read(Path::new("crates/sys/src/release/layouts.txt"));
    let mut releases = Vec::<Release>::new();
    for section in text.split('[').skip(1) {
        let (version, words) = section.split_once(']').expect("a heading ends");
        let mut tables = Vec::new();
        for word in words.split_whitespace() {
            match word.strip_suffix(':') {
                Some(table) => tables.push((table.to_owned(), Vec::new())),
                None => tables.last_mut().expect("a table comes first").1.push(word.to_owned()),
            }
        }
        for (name, functions) in tables.iter_mut().filter(|(_, functions)| functions.is_empty()) {
            let newer = releases.last().and_then(|it| it.tables.iter().find(|it| it.0 == *name));
            functions.clone_from(&newer.expect("the newer release has the table").1);
        }
        releases.push(Release { version: version.into(), tables, older_shims: BTreeMap::new() });
    }
    releases
}

impl Release {
    pub fn module(&self) -> Ident {
        format_ident!("v{}", self.version.replace('.', "_"))
    }

    /// The name that users know, such as "2026.1".
    pub fn name(&self) -> &str {
        self.version.rsplit_once('.').expect("a version has three parts").0
    }

    /// The functions in the release's tables, sorted.
    pub fn entry_points(&self) -> Vec<&str> {
        let functions = self.tables.iter().flat_map(|(_, functions)| functions);
        let mut names: Vec<_> =
            functions.map(String::as_str).filter(|it| *it != UNUSED_SLOT).collect();
        names.sort();
        names
    }
}
