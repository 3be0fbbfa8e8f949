//! Reading from the source which module uses which.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use syn::{
    ItemImpl, ItemMod, ItemUse, Type, UseTree, Visibility,
    visit::{self, Visit},
};
use walkdir::WalkDir;

/// The names that lead to a module or an item.
pub type Path = Vec<String>;

/// An `impl` block that implements no trait.
#[derive(Debug)]
pub struct InherentImpl {
    /// The module that the block is in.
    pub module: Path,
    /// The module that defines the block's type.
    pub type_home: Path,
}

/// The paths in one file, as they are written.
#[derive(Default)]
struct Source {
    /// What each name stands for that a `use` brings in. A re-export is here, and is not a mention.
    imports: BTreeMap<String, Path>,
    mentions: Vec<Path>,
    impl_types: Vec<Path>,
}

/// Every file of the library, by its module's path.
pub struct Modules(BTreeMap<Path, Source>);

impl Modules {
    pub fn read() -> Self {
        let root = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
        let mut modules = BTreeMap::new();
        for entry in WalkDir::new(root) {
            let file = entry.unwrap().into_path();
            let name = file.strip_prefix(root).unwrap().to_str().unwrap();
            let Some(name) = name.strip_suffix(".rs").filter(|name| *name != "main") else { continue };
            let path = name.split('/').filter(|part| !["lib", "mod"].contains(part)).map(String::from);
            let mut source = Source::default();
            source.visit_file(&syn::parse_file(&fs::read_to_string(&file).unwrap()).unwrap());
            modules.insert(path.collect(), source);
        }
        Self(modules)
    }

    /// Returns each module with each other module that defines something it mentions.
    pub fn dependencies(&self) -> BTreeSet<(Path, Path)> {
        let mut pairs = BTreeSet::new();
        for (module, source) in &self.0 {
            let homes = source.mentions.iter().map(|path| self.home(module, path));
            pairs.extend(homes.filter(|home| home != module).map(|home| (module.clone(), home)));
        }
        pairs
    }

    pub fn inherent_impls(&self) -> Vec<InherentImpl> {
        let mut blocks = Vec::new();
        for (module, source) in &self.0 {
            for path in &source.impl_types {
                blocks.push(InherentImpl { module: module.clone(), type_home: self.home(module, path) });
            }
        }
        blocks
    }

    /// Follows a path through imports and re-exports to the module that defines it. A path to anything outside the
    /// crate stays in `module`.
    fn home(&self, module: &[String], path: &[String]) -> Path {
        let Some((first, rest)) = path.split_first() else { return module.into() };
        let child = [module, &path[..1]].concat();
        match (first.as_str(), self.0[module].imports.get(first)) {
            ("crate", _) => self.home(&[], rest),
            ("super", _) => self.home(&module[..module.len() - 1], rest),
            ("self", _) => self.home(module, rest),
            _ if self.0.contains_key(&child) => self.home(&child, rest),
            (_, Some(import)) if import[0] != *first => self.home(module, &[import, rest].concat()),
            _ => module.into(),
        }
    }
}

impl Source {
    fn add_use(&mut self, mut path: Path, tree: &UseTree, is_reexport: bool) {
        let (last, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree, is_reexport);
                }
                return;
            }
            UseTree::Glob(_) => return self.mentions.push(path),
            UseTree::Name(leaf) if leaf.ident == "self" => (None, path.last().unwrap().clone()),
            UseTree::Name(leaf) => (Some(&leaf.ident), leaf.ident.to_string()),
            UseTree::Rename(leaf) => (Some(&leaf.ident), leaf.rename.to_string()),
        };
        path.extend(last.map(ToString::to_string));
        if !is_reexport {
            self.mentions.push(path.clone());
        }
        self.imports.insert(name, path);
    }
}

impl Visit<'_> for Source {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use(Path::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    /// Leaves out inline modules, which hold unit tests and vector kernels.
    fn visit_item_mod(&mut self, _: &ItemMod) {}

    /// Leaves out the path in `pub(in path)`.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_item_impl(&mut self, item: &ItemImpl) {
        if let (None, Type::Path(name)) = (&item.trait_, &*item.self_ty) {
            self.impl_types.push(names(&name.path));
        }
        visit::visit_item_impl(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A single name is a local one, or else its `use` is a mention already.
        if path.segments.len() > 1 {
            self.mentions.push(names(path));
        }
        visit::visit_path(self, path);
    }
}

fn names(path: &syn::Path) -> Path {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}
