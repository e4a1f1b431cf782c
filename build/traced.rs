//! How a shim makes its call while calls are traced.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Ident;

use crate::source::CFunction;

/// Commands with these in their names only order others, or their event means something else.
const NO_WORK: [&str; 5] = ["EventsWait", "Timestamp", "AllocExp", "FreeExp", "Semaphore"];

pub fn call(function: &CFunction, direct: &Ident) -> TokenStream {
    let label = &function.name;
    let names: Vec<_> = function.parameters.iter().map(|(name, _)| name).collect();
    let find = |wanted: &str| names.iter().find(|name| **name == wanted);
    let optional = |wanted| find(wanted).map_or(quote!(None), |name| quote!(Some(#name)));
    let is_work = find("hQueue").and(find("phEvent")).is_some()
        && !NO_WORK.iter().any(|part| label.contains(part));
    if is_work {
        let (kernel, bytes) = (optional("hKernel"), optional("size"));
        quote! {
            let command =
                crate::trace::Command { queue: hQueue, kernel: #kernel, bytes: #bytes, event: phEvent };
            crate::trace::command(#label, command, |phEvent| #direct(#(#names),*))
        }
    } else {
        quote!(crate::trace::call(#label, || #direct(#(#names),*)))
    }
}
