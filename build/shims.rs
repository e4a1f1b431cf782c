//! One C function per entry point: it converts the arguments and calls the handler.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{Ident, Type};

use super::rules::{self, Takes};
use super::source::{self, CFunction, Handler};
use super::traced;

/// The name of the shim behind an export. Dispatch tables hold the shim, because the exported name
/// may resolve to the loader's function of the same name, which would then call itself for ever.
pub fn private_name(function: &str) -> Ident {
    format_ident!("shim_{function}")
}

pub fn unsupported(function: &CFunction) -> TokenStream {
    let why = "this adapter does not implement the call";
    shim(function, quote!(Err(crate::base::error::Error::unsupported(#why))))
}

/// Hands the C arguments to the handler's parameters in order. What the handler returns goes to
/// the one argument that is left.
pub fn calling(function: &CFunction, handler: &Handler) -> TokenStream {
    let mut left: Vec<&Ident> = function.parameters.iter().map(|(name, _)| name).collect();
    let parameters: Vec<Takes> = handler.parameters.iter().map(takes).collect();
    let events = parameters.contains(&Takes::Events).then(|| take_events(&mut left));
    let mut arguments = Vec::new();
    for parameter in &parameters {
        let count = match *parameter {
            Takes::Events => {
                arguments.push(events.to_token_stream());
                continue;
            }
            Takes::Next(count) | Takes::Answer(count) => count,
            Takes::Rest => left.len(),
        };
        assert!(count <= left.len(), "{} takes more than {} has", handler.name, function.name);
        let taken = left.drain(..count);
        arguments.push(quote!((#(#taken),*)));
    }

    let Handler { module, name, can_fail, .. } = handler;
    let check = can_fail.then(|| quote!(?));
    let call = quote!(crate::api::#module::#name(#(FromC::from_c(#arguments)?),*) #check);
    let is_query = parameters.iter().any(|parameter| matches!(parameter, Takes::Answer(_)));
    let body = match left[..] {
        [] if is_query => quote!(let _: crate::abi::Written = #call;),
        [] => quote!(let () = #call;),
        [out] => quote!(let out: Out<_> = FromC::from_c(#out)?; out.put(#call);),
        _ => panic!("{} ignores {left:?}", handler.name),
    };
    let starts_driver = rules::STARTING_DRIVER.contains(&function.name.as_str());
    let after = starts_driver.then(|| quote!(crate::entry::intercept::start();));
    shim(function, quote!({ #body #after Ok(()) }))
}

/// Removes the wait list and the event from `left`, wherever they stand. A few commands have no
/// wait list.
fn take_events(left: &mut Vec<&Ident>) -> TokenStream {
    let waits = left.iter().any(|name| *name == "phEventWaitList");
    left.retain(|name| {
        !["numEventsInWaitList", "phEventWaitList", "phEvent"].iter().any(|taken| *name == taken)
    });
    match waits {
        true => quote!((numEventsInWaitList, phEventWaitList, phEvent)),
        false => quote!((0, ::core::ptr::null(), phEvent)),
    }
}

fn takes(parameter: &Type) -> Takes {
    if matches!(parameter, Type::Reference(to) if matches!(*to.elem, Type::Slice(_))) {
        return Takes::Next(2);
    }
    let name = source::type_name(parameter);
    let listed = rules::PARAMETERS.iter().find(|(listed, _)| name.is_some_and(|it| it == listed));
    listed.map_or(Takes::Next(1), |(_, takes)| *takes)
}

/// Three functions: `direct_*` runs `body`, again if memory ran out and room was made; `guarded_*`
/// checks the process's phase and traces the call; and `shim_*` jumps to one of the two.
fn shim(function: &CFunction, body: TokenStream) -> TokenStream {
    let name = &function.name;
    let private = private_name(name);
    let (names, types): (Vec<_>, Vec<_>) = function.parameters.iter().cloned().unzip();
    let kind = match name.as_str() {
        name if rules::DIAGNOSTIC.contains(&name) => quote!(Diagnostic),
        name if rules::RELEASING.contains(&name) => quote!(Release),
        _ => quote!(Ordinary),
    };
    // A release can't be repeated, since it takes effect whatever it returns.
    let body = match rules::RELEASING.contains(&name.as_str()) {
        true => quote!(unsafe { #body }),
        false => quote!(crate::usm::repeat_if_room_is_made(#[inline(always)] || unsafe { #body })),
    };
    let (direct, guarded) = (format_ident!("direct_{name}"), format_ident!("guarded_{name}"));
    let traced = traced::call(function, &direct);
    // The shim is one jump. A second call in it would make the usual case copy every argument.
    // Inlined, it would equal its export, and the compiler would merge the two under that name.
    quote! {
        #[inline(never)]
        pub(super) unsafe extern "C" fn #private(#(#names: #types),*) -> ur_result_t {
            let target = if crate::base::lifecycle::allows_direct_calls() { #direct } else { #guarded };
            unsafe { target(#(#names),*) }
        }
        #[inline(never)]
        unsafe extern "C" fn #direct(#(#names: #types),*) -> ur_result_t {
            boundary::run(#name, boundary::Call::#kind, #[inline(always)] || #body)
        }
        #[cold]
        #[inline(never)]
        unsafe extern "C" fn #guarded(#(#names: #types),*) -> ur_result_t {
            match boundary::early_result(#name, boundary::Call::#kind) {
                Some(code) => code,
                None if crate::entry::intercept::is_on() => unsafe { #traced },
                None => unsafe { #direct(#(#names),*) },
            }
        }
    }
}

/// The exported symbol, for runtimes that link to the library.
/// Only the newest release's functions are exported.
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
