//! The command line that repeats a check, for a report to show.

use crate::{node::HeaderFilter, verify::VerifyOptions};

/// Returns the `stepseal verify` command for these files, with the keys and the filters written out in full. `more` has each
/// option that names a file, with that file.
pub fn command_line(
    files: &[String],
    options: &VerifyOptions,
    more: impl Iterator<Item = (&'static str, String)>,
) -> String {
    let mut words = vec!["stepseal".to_owned(), "verify".to_owned()];
    words.extend(files.iter().map(|file| {
        if file.len() > 1 && file.starts_with('-') { format!("./{file}") } else { file.clone() }
    }));
    let HeaderFilter { agents, kinds, names, writers, status, since, until } = &options.filter;
    let lists = [("--agent", agents), ("--kind", kinds), ("--name", names), ("--writer", writers)];
    let keys = options.trusted_keys().into_iter().map(|key| ("--key", key.to_string()));
    let filters =
        (lists.into_iter().flat_map(|(option, texts)| texts.iter().map(move |text| (option, text.clone()))))
            .chain(status.map(|status| ("--status", status.name().into())))
            .chain(since.map(|time| ("--from", time.to_string())))
            .chain(until.map(|time| ("--until", time.to_string())));
    for (option, value) in keys.chain(more).chain(filters) {
        if value.starts_with('-') {
            words.push(format!("{option}={value}"));
        } else {
            words.extend([option.to_owned(), value]);
        }
    }
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}
