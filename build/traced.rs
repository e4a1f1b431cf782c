//! How a shim makes its call while calls are traced.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Ident;

use super::rules::UNTIMED_COMMANDS;
use super::source::CFunction;

pub fn call(function: &CFunction, direct: &Ident) -> TokenStream {
    let label = &function.name;
    let names: Vec<_> = function.parameters.iter().map(|(name, _)| name).collect();
    let find = |wanted: &str| names.iter().find(|name| **name == wanted);
    let optional = |wanted| find(wanted).map_or(quote!(None), |name| quote!(Some(#name)));
    let is_work = find("hQueue").and(find("phEvent")).is_some()
        && !UNTIMED_COMMANDS.contains(&label.as_str());
    if is_work {
        let bytes = optional("size");
        let launch = find("hKernel").map_or(quote!(None), |_| {
            quote!(Some(crate::entry::intercept::Launch {
                kernel: hKernel,
                dimensions: workDim,
                global: pGlobalWorkSize,
                local: pLocalWorkSize,
            }))
        });
        quote! {
            let command =
                crate::entry::intercept::Command { queue: hQueue, launch: #launch, bytes: #bytes, event: phEvent };
            crate::entry::intercept::command(#label, command, |phEvent| #direct(#(#names),*))
        }
    } else if matches!(label.as_str(), "urQueueFinish" | "urQueueRelease") {
        quote!(crate::entry::intercept::queue_call(#label, hQueue, || #direct(#(#names),*)))
    } else if label == "urContextRelease" {
        quote!(crate::entry::intercept::context_call(#label, hContext, || #direct(#(#names),*)))
    } else {
        quote!(crate::entry::intercept::call(#label, || #direct(#(#names),*)))
    }
}
