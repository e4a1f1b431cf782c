//! One C function per entry point: it converts the arguments and calls the handler.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{Ident, Type};

use crate::source::{CFunction, Handler};
use crate::traced;

/// The private twin of an export. Tables hold this one, because the exported name may resolve to
/// the loader's function of the same name, which would then call itself for ever.
pub fn private_name(function: &str) -> Ident {
    format_ident!("shim_{function}")
}

pub fn unsupported(function: &CFunction) -> TokenStream {
    shim(function, quote!(Err(crate::error::Error::not_implemented())))
}

/// Hands the C arguments to the handler's parameters in order. What the handler returns goes to
/// the one that is left.
pub fn calling(function: &CFunction, handler: &Handler) -> TokenStream {
    let mut left: Vec<&Ident> = function.parameters.iter().map(|(name, _)| name).collect();
    let takes_order = handler.parameters.iter().any(|parameter| type_name(parameter) == "Order");
    let order = takes_order.then(|| take_order(&mut left));

    let mut arguments = Vec::new();
    for parameter in &handler.parameters {
        let count = match (type_name(parameter).as_str(), parameter) {
            ("Order", _) => {
                arguments.push(order.to_token_stream());
                continue;
            }
            ("InfoOut" | "ListOut", _) => 3,
            ("SizelessInfoOut", _) => 2,
            ("Node", _) => left.len(),
            ("WaitList" | "UpdateList", _) => 2,
            (name, _) if name.ends_with("Callback") => 2,
            (_, Type::Reference(to)) if matches!(*to.elem, Type::Slice(_)) => 2,
            _ => 1,
        };
        assert!(count <= left.len(), "{} takes more than {} has", handler.name, function.name);
        let taken = left.drain(..count);
        arguments.push(quote!((#(#taken),*)));
    }

    let Handler { module, name, .. } = handler;
    let call = quote!(crate::api::#module::#name(#(FromC::from_c(#arguments)?),*)?);
    let output = handler.output.to_token_stream().to_string();
    let body = match left[..] {
        [] if output.contains("Written") => quote!(let _: crate::abi::Written = #call;),
        [] => quote!(let () = #call;),
        [out] => quote!(let out: Out<_> = FromC::from_c(#out)?; out.put(#call);),
        _ => panic!("{} ignores {left:?}", handler.name),
    };
    shim(function, quote!({ #body Ok(()) }))
}

/// The wait list and the event, wherever they stand. A few commands have no wait list.
fn take_order(left: &mut Vec<&Ident>) -> TokenStream {
    let waits = left.iter().any(|name| *name == "phEventWaitList");
    left.retain(|name| {
        !["numEventsInWaitList", "phEventWaitList", "phEvent"].iter().any(|taken| *name == taken)
    });
    match waits {
        true => quote!((numEventsInWaitList, phEventWaitList, phEvent)),
        false => quote!((0, ::core::ptr::null(), phEvent)),
    }
}

fn type_name(of: &Type) -> String {
    let Type::Path(path) = of else { return String::new() };
    path.path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default()
}

fn shim(function: &CFunction, body: TokenStream) -> TokenStream {
    let name = &function.name;
    let private = private_name(name);
    let (names, types): (Vec<_>, Vec<_>) = function.parameters.iter().cloned().unzip();
    let only_releases = !name.starts_with("urEnqueue")
        && ["Release", "Free", "Destroy", "TearDown", "Unmap", "Unregister", "IPCPut", "IPCClose"]
            .iter()
            .any(|verb| name.contains(verb));
    let kind = match name.as_str() {
        "urAdapterGetLastError" => quote!(Diagnostic),
        _ if only_releases => quote!(Release),
        _ => quote!(Ordinary),
    };
    let (direct, detour) = (format_ident!("direct_{name}"), format_ident!("detour_{name}"));
    let traced = traced::call(function, &direct);
    // The shim is one jump. A second call in it would make the usual case copy every argument.
    // Inlined, it would equal its export, and the compiler would merge the two under that name.
    quote! {
        #[inline(never)]
        pub(super) unsafe extern "C" fn #private(#(#names: #types),*) -> ur_result_t {
            let way = if crate::lifecycle::is_plainly_running() { #direct } else { #detour };
            unsafe { way(#(#names),*) }
        }
        #[inline(never)]
        unsafe extern "C" fn #direct(#(#names: #types),*) -> ur_result_t {
            boundary::run(#name, boundary::Call::#kind, || unsafe { #body })
        }
        #[cold]
        #[inline(never)]
        unsafe extern "C" fn #detour(#(#names: #types),*) -> ur_result_t {
            match boundary::turn_away(#name, boundary::Call::#kind) {
                Some(code) => code,
                None if crate::trace::is_on() => unsafe { #traced },
                None => unsafe { #direct(#(#names),*) },
            }
        }
    }
}

/// For runtimes that link to the library. Only the newest release's functions are exported.
pub fn export(function: &CFunction) -> TokenStream {
    let (export, private) = (format_ident!("{}", function.name), private_name(&function.name));
    let (names, types): (Vec<_>, Vec<_>) = function.parameters.iter().cloned().unzip();
    quote! {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn #export(#(#names: #types),*) -> ur_result_t {
            unsafe { #private(#(#names),*) }
        }
    }
}
