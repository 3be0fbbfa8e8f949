//! The commands in the README and the manual are run, and its Rust is the example's.

use std::fs;

use crate::Shell;

const README: &str = include_str!("../../README.md");

pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[test]
fn the_readme_does_what_it_says() {
    let shell = Shell::new();
    fs::create_dir(shell.path("examples")).unwrap();
    fs::write(shell.path("examples/refund.json"), include_str!("../../examples/refund.json")).unwrap();
    let script = blocks(README, "sh").concat().replace("cargo run --profile quick --", "stepseal");
    let mut commands: Vec<_> = script.lines().filter(|line| !line.starts_with("cargo ")).collect();

    // The last command is the one that catches the tampering.
    let caught = commands.pop().unwrap();
    let shown = shell.ok(&commands.join("\n"));
    assert!(
        shown.contains("Verified: this node is in the log.")
            && shown.contains("the checkpoint of size 11 that you gave"),
        "{shown}"
    );
    shell.fails(caught, 1, blocks(README, "text").pop().unwrap());
}

#[test]
fn the_page_on_archives_does_what_it_says() {
    let shell = Shell::new();
    shell.ok(r#"for n in 1 2 3; do echo '{"kind": "message", "output": "hello"}'; done | stepseal append"#);
    let shown = shell.ok(&blocks(include_str!("../../docs/archives.md"), "sh").concat());
    assert!(
        shown.contains("3 nodes fetched and checked") && shown.contains("holds the log's nodes @0 to @2"),
        "{shown}"
    );
    shell.ok(
        "for log in .stepseal restored copy; do stepseal --log $log export | cmp - first-segment.jsonl; done",
    );
    shell.ok("export STEPSEAL_KEY_DIR=new-keys; stepseal --log restored promote --yes; stepseal --log restored seal");
}

#[test]
fn the_walk_through_prints_what_it_shows() {
    let (shell, page) = (Shell::new(), include_str!("../../docs/guides/debugging.md"));
    shell.ok(concat!("cp -R '", env!("CARGO_MANIFEST_DIR"), "/examples' ."));
    let (scripts, shown) = (blocks(page, "sh"), blocks(page, "text"));
    assert_eq!(scripts.len(), shown.len());
    for (script, shown) in scripts.into_iter().zip(shown) {
        let ran = shell.run(script);
        assert_eq!((&*ran.out, ran.status), (shown, script.contains("# exits with 1").into()), "{script}");
    }
    for mentioned in page.split('`').filter(|code| code.starts_with("stepseal ")) {
        assert!(shell.ok(mentioned).contains("Order 1042"));
    }
}

#[test]
fn the_other_pages_do_what_they_say() {
    for page in [
        concat!(include_str!("../../docs/guides/reconciling.md"), include_str!("../../docs/exchange.md")),
        include_str!("../../docs/guides/archiving.md"),
        include_str!("../../docs/copies.md"),
        include_str!("../../docs/failover.md"),
        include_str!("../../docs/memory.md"),
        include_str!("../../docs/evidence.md"),
        include_str!("../../docs/privacy.md"),
        include_str!("../../docs/viewer.md"),
    ] {
        let examples = concat!("cp -R '", env!("CARGO_MANIFEST_DIR"), "/examples' .\n");
        let shown = Shell::new().ok(&[examples, &blocks(page, "sh").concat()].concat());
        assert!(blocks(page, "text").iter().all(|text| shown.contains(text.trim())), "{shown}");
    }
}

#[test]
fn the_readmes_rust_is_part_of_the_example() {
    let example: Vec<_> = include_str!("../../examples/record_and_prove.rs").lines().map(str::trim).collect();
    let shown: Vec<_> = blocks(README, "rust")[0].lines().map(str::trim).collect();
    assert!(example.windows(shown.len()).any(|lines| lines == shown));
}
