//! A release's dispatch tables, and the `urGet*ProcAddrTable` functions that hand them out.

use std::collections::HashMap;
use std::path::Path;

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{Fields, Item};

use crate::{shims, source};

pub fn generate(release: &str) -> TokenStream {
    let items = source::items(Path::new(&format!("crates/sys/src/release/{release}.rs")));
    let as_struct = |item: Item| match item {
        Item::Struct(definition) => Some((definition.ident.to_string(), definition.fields)),
        _ => None,
    };
    let structs: HashMap<String, Fields> = items.into_iter().filter_map(as_struct).collect();

    let (mut tables, mut getters, mut entry_points) = (quote!(), quote!(), Vec::new());
    for table in &structs["ur_dditable_t"] {
        let (field, table_type) = (&table.ident, &table.ty);
        let mut entries = quote!();
        for entry in &structs[&table_type.to_token_stream().to_string()] {
            // The entry of `urQueueFinish` has the type `ur_pfnQueueFinish_t`.
            let name = entry.ty.to_token_stream().to_string().replace("_pfn", "").replace("_t", "");
            let (slot, shim) = (&entry.ident, shims::private_name(&name));
            entries.extend(quote!(#slot: Some(#shim),));
            entry_points.push(name);
        }
        tables.extend(quote!(#field: layout::#table_type { #entries },));

        let getter_name = format!("urGet{}ProcAddrTable", field.to_token_stream());
        let getter = format_ident!("{getter_name}");
        getters.extend(quote! {
            #[unsafe(no_mangle)]
            unsafe extern "C" fn #getter(
                version: ur_api_version_t,
                table: *mut layout::#table_type,
            ) -> ur_result_t {
                boundary::enter(#getter_name, boundary::Call::Ordinary, || {
                    let out: Out<_> = unsafe { FromC::from_c(table)? };
                    RELEASE.admit_caller(version, &TABLES)?;
                    out.put(TABLES.#field);
                    Ok(())
                })
            }
        });
    }

    entry_points.sort();
    let module = format_ident!("{release}");
    let name = release.trim_start_matches('v').replace('_', ".");
    quote! {
        use ur_l0_sys::release::#module as layout;
        static TABLES: layout::ur_dditable_t = layout::ur_dditable_t { #tables };
        static RELEASE: Release = Release { name: #name, entry_points: &[#(#entry_points),*] };
        #getters
    }
}
