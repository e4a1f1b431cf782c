//! Each release's dispatch tables, and the `urGet*ProcAddrTable` functions that hand them out.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};

use super::releases::{Release, UNUSED_SLOT};
use super::shims;

pub fn generate(releases: &[Release]) -> TokenStream {
    let mut by_entry_points = BTreeMap::<_, Vec<_>>::new();
    for release in releases.iter().rev() {
        by_entry_points.entry(release.entry_points()).or_default().push(release);
    }
    let layouts = by_entry_points.values().map(|alike| layout(alike));
    let served = names(releases.iter().rev(), ", ");
    let tables = releases.iter().flat_map(|release| &release.tables).map(|(name, _)| name);
    let getters = tables.collect::<BTreeSet<_>>().into_iter().map(|table| getter(table));
    quote! {
        pub static RELEASES: Releases = Releases { names: #served, layouts: &[#(#layouts),*] };
        #(#getters)*
    }
}

/// One `TableLayout` for releases that have the same entry points, since nothing tells their
/// loaders apart. `alike` lists them oldest first.
fn layout(alike: &[&Release]) -> TokenStream {
    let oldest = alike[0];
    for other in alike {
        assert!(
            (&oldest.tables, &oldest.older_shims) == (&other.tables, &other.older_shims),
            "{} and {} need different tables, but have the same entry points to be known by",
            oldest.version,
            other.version
        );
    }
    let entry = |function: &String| {
        if function == UNUSED_SLOT {
            return quote!(Entry(::core::ptr::null()));
        }
        let module = oldest.older_shims.get(function).into_iter();
        let shim = shims::private_name(function);
        quote!(Entry(#(#module::)* #shim as *const ()))
    };
    let tables = oldest.tables.iter().map(|(name, functions)| {
        let entries = functions.iter().map(entry);
        quote!((#name, &[#(#entries),*]))
    });
    let (name, module) = (names(alike.iter().copied(), " or "), oldest.module());
    let entry_points = oldest.entry_points().join(" ");
    quote! {
        TableLayout {
            name: #name,
            api_version: ur_l0_sys::release::#module::API_VERSION,
            entry_points: #entry_points,
            tables: &[#(#tables),*],
            unknown_results: ur_l0_sys::release::#module::UNKNOWN_RESULTS,
        }
    }
}

fn names<'a>(releases: impl Iterator<Item = &'a Release>, separator: &str) -> Literal {
    let mut names: Vec<_> = releases.map(Release::name).collect();
    names.dedup();
    Literal::c_string(&CString::new(names.join(separator)).expect("a version is plain text"))
}

fn getter(table: &str) -> TokenStream {
    let name = format!("urGet{table}ProcAddrTable");
    let (export, private) = (format_ident!("{name}"), shims::private_name(&name));
    quote! {
        unsafe extern "C" fn #private(
            version: ur_api_version_t,
            table: *mut Entry,
            caller: usize,
        ) -> ur_result_t {
            unsafe { get_table(#name, #table, version, table, caller, Alias::V1) }
        }

        crate::base::os::export_with_caller!(#export => #private);
    }
}
