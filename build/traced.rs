//! The twin of each shim, to which it hands its calls while they are traced.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::Ident;

use crate::shims::private_name;
use crate::source::CFunction;

/// Commands with these in their names only order others, or their event means something else.
const NO_WORK: [&str; 5] = ["EventsWait", "Timestamp", "AllocExp", "FreeExp", "Semaphore"];

pub fn name(function: &CFunction) -> Ident {
    format_ident!("traced_{}", function.name)
}

pub fn twin(function: &CFunction) -> TokenStream {
    let (label, twin, shim) = (&function.name, name(function), private_name(&function.name));
    let (names, types): (Vec<_>, Vec<_>) = function.parameters.iter().cloned().unzip();
    let find = |wanted: &str| names.iter().find(|name| *name == wanted);
    let optional = |wanted| find(wanted).map_or(quote!(None), |name| quote!(Some(#name)));
    let is_work = find("hQueue").and(find("phEvent")).is_some()
        && !NO_WORK.iter().any(|part| label.contains(part));
    let body = if is_work {
        let (kernel, bytes) = (optional("hKernel"), optional("size"));
        quote! {
            let command =
                crate::trace::Command { queue: hQueue, kernel: #kernel, bytes: #bytes, event: phEvent };
            crate::trace::command(#label, command, |phEvent| #shim(#(#names),*))
        }
    } else {
        quote!(crate::trace::call(#label, || #shim(#(#names),*)))
    };
    quote! {
        #[cold]
        #[inline(never)]
        unsafe extern "C" fn #twin(#(#names: #types),*) -> ur_result_t {
            unsafe { #body }
        }
    }
}
