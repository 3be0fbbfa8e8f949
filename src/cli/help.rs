//! The commands by task, and an example of each.

use std::ffi::OsString;

use clap::{Command, CommandFactory, FromArgMatches, Parser};

use super::arguments::Arguments;

/// The headings of `--help`, each with its examples. An example's first word is its command, and the commands are
/// listed in this order.
const TASKS: [(&str, &[&str]); 9] = [
    (
        "Record",
        &[
            "record --run trip -- python agent.py",
            "import chats.json traces/",
            "append steps.jsonl --receipts",
            "init --origin example.com/agents --encrypt",
        ],
    ),
    (
        "Look",
        &[
            "log trip --graph",
            "ui",
            "runs --status error",
            "stats --by model --since 2026-03",
            "show trip/3",
            "search 'order 1042' --kind tool_call",
            "trace trip --depth 3",
            "impact @17",
            "explain trip",
            "diff trip retry",
            "status",
        ],
    ),
    (
        "Prove and verify",
        &[
            "verify trip.bundle --key log.vkey --html report.html",
            "prove trip/3 --reveal output",
            "bundle trip --reveal input,output -o trip.bundle",
            "checkpoint",
            "key --all",
            "key rotate --since old.checkpoint",
            "key export signing.key",
            "key import signing.key",
            "seal",
            "epochs",
        ],
    ),
    (
        "Branch and mark",
        &[
            "fork trip/3 retry",
            "merge trip retry --strategy theirs",
            "replay trip -- python agent.py",
            "tag approved trip",
            "tags",
            "annotate trip/3 'The rate is out of date'",
        ],
    ),
    (
        "Keep an agent's memory",
        &[
            "page put notes/travel.md travel.md --parent trip",
            "page get notes/travel.md --at monday",
            "page list --tier semantic",
            "page history notes/travel.md",
            "page diff notes/travel.md v1 v3",
            "page rm notes/travel.md",
            "page sync memory/",
            "page checkout memory/ --at monday",
            "page restore --all --from monday",
            "snapshot monday",
            "snapshots",
        ],
    ),
    (
        "Store and recover",
        &[
            "archive s3://bucket/agents --older-than 30d --evict",
            "compact --all",
            "restore s3://bucket/agents restored/ --key log.vkey",
            "backup copy/",
            "repair --from copy/",
            "promote --since last.checkpoint --yes",
            "promote --from s3://bucket/standby --yes",
            "migrate new-log/",
            "export --run trip",
            "export --since 2026-03 -o steps.parquet",
        ],
    ),
    (
        "Forget",
        &[
            "erase --containing-file secrets.txt --reason 'Leaked token'",
            "prune --older-than 365d",
            "hold trip --reason 'Case 12'",
        ],
    ),
    (
        "Share",
        &[
            "serve --listen 4318",
            "token create --role append --name planner",
            "token list",
            "token revoke 3f9a12c07b5e",
            "compare https://log.example.com --key theirs.vkey",
            "compare --all",
            "sync",
            "cite step.tlog-proof --key theirs.vkey --run order-7",
            "adopt ../other/.stepseal --key theirs.vkey --as other",
            "clone https://log.example.com replica/ --key theirs.vkey",
            "pull --follow",
            "pull https://b.example.com --set-aside unsigned.jsonl",
            "monitor https://log.example.com --key theirs.vkey --state seen.checkpoint",
            "witness add https://witness.example.com witness.vkey",
            "witness remove witness.example.com",
            "witness list",
            "witness collect",
            "witness serve --key log.vkey",
            "publish s3://bucket/tiles --follow",
        ],
    ),
    (
        "Set up",
        &[
            "config mask credentials",
            "config seal-every 10s",
            "config compact-after 12h",
            "config retain 180d",
            "config timestamp http://timestamp.example.com",
            "config writers on",
            "config archive s3://bucket/agents",
            "config standby s3://bucket/standby",
            "config peer hub https://hub.example.com --key hub.vkey",
            "completions bash",
        ],
    ),
];

const CONVENTIONS: &str = "\
A NODE is an id or a unique start of one, @INDEX, a key, a run (its head) or a tag.
A VKEY is a verifier key, or a file that holds one or more.
Exit status: 0 success, 1 a check failed or things differ, 2 bad usage or input, 3 anything else.
`stepseal help COMMAND` gives its options and an example.";

/// Parses a command line. On a usage error or a request for help, it prints a message and ends the process. The full
/// help text is built only then.
pub fn parse(words: Vec<OsString>) -> Arguments {
    let with_help = |_| {
        Arguments::from_arg_matches(&described().get_matches_from(&words))
            .unwrap_or_else(|error| error.exit())
    };
    Arguments::try_parse_from(&words).unwrap_or_else(with_help)
}

fn described() -> Command {
    let all = Arguments::command();
    let listing: String = TASKS.iter().map(|(task, examples)| listing(&all, task, examples)).collect();
    let template =
        format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{listing}Options:\n{{options}}{{after-help}}");
    all.mut_subcommands(|command| with_examples(command, "")).help_template(template).after_help(CONVENTIONS)
}

fn names_in<'a>(examples: &[&'a str]) -> Vec<&'a str> {
    let mut names: Vec<_> = examples.iter().filter_map(|example| example.split(' ').next()).collect();
    names.dedup();
    names
}

fn listing(all: &Command, task: &str, examples: &[&str]) -> String {
    let own = names_in(examples).into_iter().filter_map(|name| all.find_subcommand(name)).cloned();
    let group =
        Command::new("").subcommands(own.zip(0..).map(|(command, place)| command.display_order(place)));
    let commands = group.disable_help_subcommand(true).help_template("{subcommands}").render_help();
    format!("{task}, as in `stepseal {}`:\n{commands}\n", examples[0])
}

fn with_examples(command: Command, outer: &str) -> Command {
    let path = format!("{outer}{} ", command.get_name());
    let own = TASKS
        .iter()
        .flat_map(|(_, examples)| *examples)
        .filter(|example| format!("{example} ").starts_with(&path));
    let lines: String = own.map(|example| format!("\n  stepseal {example}")).collect();
    command.after_help(format!("Example:{lines}")).mut_subcommands(|inner| with_examples(inner, &path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reference(command: &mut Command, path: &str) -> String {
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "{path}: {} has no help", argument.get_id());
        }
        let shown = command.clone().mut_args(|argument| {
            let is_everywhere = argument.is_global_set() || argument.get_id() == "help";
            argument.hide(is_everywhere)
        });
        let help = shown.bin_name(format!("stepseal {path}")).term_width(110).render_help().to_string();
        assert!(help.contains("Example:\n  stepseal"), "{path} has no example");
        let inner = command.get_subcommands_mut().map(|inner| {
            let path = format!("{path} {}", inner.get_name());
            reference(inner, &path)
        });
        format!("\n### {path}\n\n```text\n{}\n```\n{}", help.trim_end(), inner.collect::<String>())
    }

    #[test]
    fn every_example_parses() {
        for example in TASKS.iter().flat_map(|(_, examples)| *examples) {
            let words = shlex::split(&format!("stepseal {example}")).expect("its quotes match");
            assert!(Arguments::try_parse_from(words).is_ok(), "{example}");
        }
    }

    /// Checks that `docs/reference.md` is up to date. With `STEPSEAL_WRITE_REFERENCE=1`, it rewrites the file first.
    #[test]
    fn the_reference_is_the_help_of_every_command() {
        let mut all = described();
        let mut count = 0;
        let mut page = "# Command reference\n\nThis is what `stepseal help COMMAND` prints. Each command also takes `--log` and \
                        `--token`, as [the conventions](commands.md) say.\n"
            .to_owned();
        for (task, examples) in TASKS {
            page += &format!("\n## {task}\n");
            for name in names_in(examples) {
                page += &reference(all.find_subcommand_mut(name).expect("it is a command"), name);
                count += 1;
            }
        }
        assert_eq!(count, all.get_subcommands().count());
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md");
        if std::env::var_os("STEPSEAL_WRITE_REFERENCE").is_some() {
            std::fs::write(file, &page).expect("the manual can be written");
        }
        assert!(
            std::fs::read_to_string(file).is_ok_and(|old| old == page),
            "docs/reference.md is out of date"
        );
    }
}
