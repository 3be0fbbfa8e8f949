//! The three rules of the source's layout, which `docs/architecture.md` gives.
#![allow(clippy::unwrap_used)]

mod modules;

use std::collections::{BTreeMap, BTreeSet};

use modules::{Modules, Path};

#[test]
fn each_folder_uses_only_those_above_it() {
    let rows = include_str!("../../docs/architecture.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let order: Vec<_> = rows.map(|row| row.split(['`', '.']).next().unwrap()).collect();
    let place = |path: &Path| {
        order
            .iter()
            .position(|name| *name == path[0])
            .unwrap_or_else(|| panic!("{path:?} is not in the table"))
    };
    let mut faults = Vec::new();
    for (user, used) in Modules::read().dependencies() {
        if !user.is_empty() && !used.is_empty() && place(&user) < place(&used) {
            faults.push(format!("{} uses {}", user.join("::"), used.join("::")));
        }
    }
    assert_eq!(faults, [""; 0]);
}

/// A subfolder counts as one module of its folder, and so does the folder's own `mod.rs`.
#[test]
fn the_modules_of_a_folder_have_no_cycle() {
    let mut uses = BTreeMap::<Path, BTreeSet<Path>>::new();
    for (user, used) in Modules::read().dependencies() {
        let folder_depth = user.iter().zip(&used).take_while(|(a, b)| a == b).count();
        let [user, used] = [user, used].map(|path| sibling(path, folder_depth));
        uses.entry(user).or_default().insert(used);
    }
    assert!(uses.len() > 100, "only {} modules were found to use another", uses.len());

    // Whatever uses nothing that is left is on no cycle.
    while let Some(leaf) = uses.keys().find(|user| uses[*user].iter().all(|used| !uses.contains_key(used))) {
        uses.remove(&leaf.clone());
    }
    assert!(uses.is_empty(), "these are on a cycle, or use one: {:?}", uses.keys());
}

/// Returns the entry of the folder at `depth` that holds a module.
fn sibling(mut module: Path, depth: usize) -> Path {
    module.push("mod.rs".into());
    module.truncate(depth + 1);
    module
}

#[test]
fn a_types_methods_stay_in_the_folder_that_defines_it() {
    let modules = Modules::read();
    let blocks = modules.inherent_impls();
    assert!(blocks.len() > 100, "only {} impl blocks were found", blocks.len());
    let faults: Vec<_> =
        blocks.iter().filter(|block| block.module.first() != block.type_home.first()).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}
