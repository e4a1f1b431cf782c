//! Reads a crate's modules, and resolves the paths in them to the files that define the items.
//!
//! Only paths count. A method call, or a macro used without a path or a `use`, is not seen. All
//! platforms' code is read together, and modules under `#[cfg(test)]` are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::TokenTree;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Ident, Item, ItemMod, ItemUse, Meta, Token, UseTree};

/// An index into `Sources::modules`.
type ModuleId = usize;
type Segments = Vec<String>;

const ROOT: ModuleId = 0;

#[derive(Default)]
struct Module {
    name: String,
    parent: Option<ModuleId>,
    /// Relative to the folder of `lib.rs`.
    file: PathBuf,
    items: BTreeSet<String>,
    /// Each name that a `use` brings in, and its path.
    uses: Vec<(String, Segments)>,
    globs: Vec<Segments>,
    /// Every path in the module, those of `uses` included.
    paths: BTreeSet<Segments>,
}

/// One name can stand for several: a module and a macro, say, or a module for each platform.
#[derive(Clone, Copy)]
enum Target {
    Module(ModuleId),
    ItemOf(ModuleId),
}

pub struct Sources {
    folder: PathBuf,
    modules: Vec<Module>,
}

impl Sources {
    /// `folder` holds `lib.rs`.
    pub fn read(folder: &Path) -> Self {
        let mut sources = Self { folder: folder.into(), modules: Vec::new() };
        sources.add_file(Module { file: "lib.rs".into(), ..Default::default() }, Path::new(""));
        sources
    }

    /// Each file that imports from another file, and that other file.
    pub fn imports(&self) -> BTreeSet<(&Path, &Path)> {
        let mut imports = BTreeSet::new();
        for (id, module) in self.modules.iter().enumerate() {
            let resolve = |path: &Segments| self.resolve(id, path, &mut Vec::new());
            // `use a::b;` of a module imports nothing yet: the paths that start with `b` do.
            let named = module.paths.iter().flat_map(resolve);
            let named = named.filter(|target| matches!(target, Target::ItemOf(_)));
            let targets = named.chain(module.globs.iter().flat_map(resolve));
            for Target::Module(other) | Target::ItemOf(other) in targets {
                imports.insert((&*module.file, &*self.modules[other].file));
            }
        }
        imports.retain(|(from, to)| from != to);
        imports
    }

    /// For each file, a number that grows with the line of its top-level module in `lib.rs`.
    pub fn ranks(&self) -> BTreeMap<&Path, usize> {
        let mut top_level = ROOT;
        let mut ranks = BTreeMap::new();
        // Modules are stored depth first.
        for (id, module) in self.modules.iter().enumerate() {
            if module.parent == Some(ROOT) {
                top_level = id;
            }
            ranks.entry(&*module.file).or_insert(top_level);
        }
        ranks
    }

    fn add_file(&mut self, module: Module, child_folder: &Path) {
        let path = self.folder.join(&module.file);
        let text = fs::read_to_string(&path).unwrap_or_else(|why| panic!("{path:?}: {why}"));
        let file = syn::parse_file(&text).unwrap_or_else(|why| panic!("{path:?}: {why}"));
        self.add_module(module, &file.items, child_folder);
    }

    fn add_module(&mut self, module: Module, items: &[Item], child_folder: &Path) {
        let id = self.modules.len();
        self.modules.push(module);
        for item in items {
            if let Item::Mod(child) = item {
                self.add_child(id, child, child_folder);
                continue;
            }
            let module = &mut self.modules[id];
            module.items.extend(name_of(item).map(Ident::to_string));
            (|input: ParseStream| module.scan(input)).parse2(item.to_token_stream()).unwrap();
        }
    }

    fn add_child(&mut self, parent: ModuleId, child: &ItemMod, folder: &Path) {
        let cfgs = child.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
        if cfgs.filter_map(|cfg| cfg.parse_args::<Ident>().ok()).any(|cfg| cfg == "test") {
            return;
        }
        let (name, parent_file) = (child.ident.to_string(), self.modules[parent].file.clone());
        let module =
            |file| Module { name: name.clone(), parent: Some(parent), file, ..Default::default() };
        let (own_folder, paths) = (folder.join(&name), path_attributes(child));
        if let Some((_, items)) = &child.content {
            self.add_module(module(parent_file), items, &own_folder);
        } else if paths.is_empty() {
            let (flat, nested) = (own_folder.with_extension("rs"), own_folder.join("mod.rs"));
            let file = if self.folder.join(&flat).exists() { flat } else { nested };
            self.add_file(module(file), &own_folder);
        } else {
            for file in paths.iter().map(|path| parent_file.with_file_name(path)) {
                self.add_file(module(file.clone()), file.parent().unwrap());
            }
        }
    }

    /// What `path` stands for in the module `from`: nothing, if it leads out of the crate.
    fn resolve(&self, from: ModuleId, path: &[String], stack: &mut Stack) -> Vec<Target> {
        let Some((last, prefix)) = path.split_last() else { return Vec::new() };
        if prefix.is_empty() {
            return self.look_up(from, last, stack);
        }
        let owners = self.resolve(from, prefix, stack);
        let mut targets = Vec::new();
        for &owner in &owners {
            if let Target::Module(id) = owner {
                let found = self.look_up(id, last, stack);
                // A name that isn't found was made by a macro, or re-exported from another crate.
                targets.extend(if found.is_empty() { vec![Target::ItemOf(id)] } else { found });
            }
        }
        // Without a module in front of it, `last` is a member of a type or a trait.
        if targets.is_empty() { owners } else { targets }
    }

    fn look_up(&self, id: ModuleId, name: &str, stack: &mut Stack) -> Vec<Target> {
        let module = &self.modules[id];
        match name {
            "crate" => return vec![Target::Module(ROOT)],
            "self" => return vec![Target::Module(id)],
            "super" => return module.parent.map(Target::Module).into_iter().collect(),
            _ => {}
        }
        let is_child = |other: &Module| other.parent == Some(id) && other.name == name;
        let children = (0..self.modules.len()).filter(|&other| is_child(&self.modules[other]));
        let mut targets: Vec<_> = children.map(Target::Module).collect();
        targets.extend(module.items.contains(name).then_some(Target::ItemOf(id)));
        if stack.contains(&(id, name.into())) {
            return targets;
        }
        stack.push((id, name.into()));
        let uses: Vec<_> = module.uses.iter().filter(|(used, _)| used == name).collect();
        targets.extend(uses.iter().flat_map(|(_, path)| self.resolve(id, path, stack)));
        if targets.is_empty() && uses.is_empty() {
            for glob in &module.globs {
                for owner in self.resolve(id, glob, stack) {
                    if let Target::Module(owner) = owner {
                        targets.extend(self.look_up(owner, name, stack));
                    }
                }
            }
        }
        stack.pop();
        targets
    }
}

/// The look-ups in progress. `use name;` of a macro, or two globs, lead back to one of them.
type Stack = Vec<(ModuleId, String)>;

impl Module {
    /// Collects `use` items and paths from tokens, since syn has no tree for a macro's contents.
    fn scan(&mut self, input: ParseStream) -> syn::Result<()> {
        while !input.is_empty() {
            if input.peek(Token![use]) && input.fork().parse::<ItemUse>().is_ok() {
                self.add_use(Vec::new(), &input.parse::<ItemUse>()?.tree);
            } else if input.peek(Ident::peek_any) {
                let mut path = vec![Ident::parse_any(input)?.to_string()];
                while input.peek(Token![::]) && input.peek3(Ident::peek_any) {
                    input.parse::<Token![::]>()?;
                    path.push(Ident::parse_any(input)?.to_string());
                }
                self.paths.insert(path);
            } else if let TokenTree::Group(group) = input.parse()? {
                (|input: ParseStream| self.scan(input)).parse2(group.stream())?;
            }
        }
        Ok(())
    }

    fn add_use(&mut self, mut path: Segments, tree: &UseTree) {
        let (last, rename) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree));
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(name) => (&name.ident, Some(name.rename.to_string())),
        };
        path.extend((last != "self").then(|| last.to_string()));
        self.uses.push((rename.unwrap_or_else(|| path[path.len() - 1].clone()), path.clone()));
        self.paths.insert(path);
    }
}

fn name_of(item: &Item) -> Option<&Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}

/// The files that `#[path = ".."]` and `#[cfg_attr(.., path = "..")]` name.
fn path_attributes(module: &ItemMod) -> Vec<String> {
    let metas = module.attrs.iter().flat_map(|attribute| {
        if attribute.path().is_ident("cfg_attr") {
            attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).unwrap()
        } else {
            Punctuated::from_iter([attribute.meta.clone()])
        }
    });
    let values = metas.filter(|meta| meta.path().is_ident("path"));
    let values = values.map(|meta| meta.require_name_value().unwrap().value.to_token_stream());
    values.map(|value| syn::parse2::<syn::LitStr>(value).unwrap().value()).collect()
}
