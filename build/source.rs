//! Reads C signatures from the bindings, and Rust signatures from the handlers.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use heck::ToSnakeCase;
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident};
use syn::{FnArg, Ident, Item, ReturnType, Type, Visibility};

use super::rules::HANDLER_NAMES;

pub struct CFunction {
    pub name: String,
    pub parameters: Vec<(Ident, Type)>,
}

impl CFunction {
    /// `urQueueFinish` is handled by `queue_finish`.
    pub fn handler_name(&self) -> String {
        let listed = HANDLER_NAMES.iter().find(|(function, _)| *function == self.name);
        listed.map_or_else(|| self.name["ur".len()..].to_snake_case(), |(_, name)| (*name).into())
    }
}

pub struct Handler {
    /// The path of the handler's module below `api`.
    pub module: TokenStream,
    pub name: Ident,
    pub parameters: Vec<Type>,
    /// Whether it returns a `Result`.
    pub can_fail: bool,
}

/// The last word of a type's path, without its generic arguments.
pub fn type_name(of: &Type) -> Option<&Ident> {
    let Type::Path(path) = of else { return None };
    path.path.segments.last().map(|segment| &segment.ident)
}

pub fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

pub fn items(path: &Path) -> Vec<Item> {
    syn::parse_file(&read(path)).unwrap_or_else(|error| panic!("{}: {error}", path.display())).items
}

pub fn c_functions(path: &Path) -> Vec<CFunction> {
    let as_function = |item: Item| {
        let Item::Type(alias) = item else { return None };
        let Type::BareFn(function) = *alias.ty else { return None };
        let parameters = function.inputs.into_iter().filter_map(|p| Some((p.name?.0, p.ty)));
        Some(CFunction { name: alias.ident.to_string(), parameters: parameters.collect() })
    };
    items(path).into_iter().filter_map(as_function).collect()
}

/// Every `pub fn` of the folder's files, by name.
pub fn handlers(folder: &Path) -> BTreeMap<String, Handler> {
    let mut handlers = BTreeMap::new();
    for path in fs::read_dir(folder).expect("the folder exists").flatten().map(|file| file.path()) {
        let file = path.file_name().and_then(|name| name.to_str());
        let Some(module) = file.and_then(|name| name.strip_suffix(".rs")) else { continue };
        handlers.extend(handlers_in(&path, format_ident!("{module}").into_token_stream()));
    }
    handlers
}

pub fn handlers_in(file: &Path, module: TokenStream) -> BTreeMap<String, Handler> {
    let as_handler = |item: Item| {
        let Item::Fn(syn::ItemFn { vis: Visibility::Public(_), sig, .. }) = item else {
            return None;
        };
        let parameters = sig.inputs.into_iter().filter_map(|input| match input {
            FnArg::Typed(parameter) => Some(*parameter.ty),
            FnArg::Receiver(_) => None,
        });
        let can_fail = matches!(&sig.output, ReturnType::Type(_, output)
            if type_name(output).is_some_and(|name| name == "Result"));
        let (module, parameters) = (module.clone(), parameters.collect());
        let handler = Handler { module, name: sig.ident, parameters, can_fail };
        Some((handler.name.to_string(), handler))
    };
    items(file).into_iter().filter_map(as_handler).collect()
}
