//! The source's folders, held to the order that the manual gives.

use std::path::Path;

use crate::support::contents;

#[test]
fn each_folder_uses_only_those_above_it() {
    let table = include_str!("../../docs/architecture.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let (order, source): (Vec<_>, _) = (table.collect(), Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let paths = regex::Regex::new(r"(?s)\bcrate::\{[^;]*;|\bcrate::\w+").unwrap();
    let first_names = regex::Regex::new(r"(?m)(?:crate::\{?|^    |, )(\w+)").unwrap();
    let nested = regex::Regex::new(r"::\{[^{}]*\}(,|\})").unwrap();
    let mut faults = Vec::new();
    for (file, bytes) in
        contents(&source).into_iter().filter(|(file, _)| file.extension() == Some("rs".as_ref()))
    {
        let file = file.strip_prefix(&source).unwrap_or(&file);
        let Some(folder) = file.parent().and_then(|folder| folder.iter().next()) else { continue };
        let own = order.iter().position(|name| folder == *name).unwrap();
        for path in paths.find_iter(str::from_utf8(&bytes).unwrap()) {
            let outer = nested.replace_all(path.as_str(), "$1");
            let names = first_names.captures_iter(&outer).map(|found| found[1].to_owned());
            // The crate's root passes these on from `log`.
            let folders = names.map(|name| match &*name {
                "Error" | "Log" | "Reader" | "Receipt" | "Result" | "Settings" | "Writer" => "log".into(),
                _ => name,
            });
            faults.extend(
                folders
                    .filter(|used| order[own + 1..].contains(&&**used))
                    .map(|used| format!("{} uses {used}", file.display())),
            );
        }
    }
    assert_eq!(faults, [""; 0]);
}
