//! How two values differ, by path.

use foldhash::HashMap;

use super::{Path, align::differing};
use crate::Value;

/// How many strings within one another are opened as JSON. Each may nest as deeply as a payload.
const MOST_OPENINGS: u32 = 4;

/// One place at which two values differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Where. A place in a list is that in the first value, or in the second for what was added.
    pub path: Path,
    /// What the first has there.
    pub before: Option<Value<'static>>,
    /// What the second has.
    pub after: Option<Value<'static>>,
}

impl Change {
    /// One line of JSON, with `path`, and `before` and `after` where they are there.
    pub fn to_json(&self) -> String {
        let sides = [("before", &self.before), ("after", &self.after)];
        let sides = sides.map(|(name, value)| {
            value.as_ref().map_or(String::new(), |value| format!(r#","{name}":{value}"#))
        });
        format!(r#"{{"path":{}{}}}"#, Value::from(self.path.to_string()), sides.concat())
    }
}

/// The differences between two values of a field. The order of keys is none, and JSON in strings is looked into.
pub fn changes(field: &str, before: Option<&Value<'_>>, after: Option<&Value<'_>>) -> Vec<Change> {
    let mut found = Vec::new();
    compare(Path::of(field), before, after, MOST_OPENINGS, &mut found);
    found
}

fn compare(
    path: Path,
    before: Option<&Value<'_>>,
    after: Option<&Value<'_>>,
    openings: u32,
    found: &mut Vec<Change>,
) {
    let count = found.len();
    if let (Some(before), Some(after)) = (before, after) {
        if before.is_same(after) {
            return;
        }
        compare_insides(&path, before, after, openings, found);
    }
    // The same JSON may be spelt in two ways, and that is a difference too.
    if found.len() == count && before.or(after).is_some() {
        let [before, after] = [before, after].map(|value| value.map(|value| value.clone().into_owned()));
        found.push(Change { path, before, after });
    }
}

fn compare_insides(
    path: &Path,
    before: &Value<'_>,
    after: &Value<'_>,
    openings: u32,
    found: &mut Vec<Change>,
) {
    if let (Some(ours), Some(theirs)) = (before.entries(), after.entries()) {
        let mut theirs: HashMap<_, _> = theirs.collect();
        for (key, value) in ours {
            compare(path.key(key), Some(&value), theirs.remove(key).as_ref(), openings, found);
        }
        for (key, value) in after.entries().into_iter().flatten().filter(|(key, _)| theirs.contains_key(key))
        {
            compare(path.key(key), None, Some(&value), openings, found);
        }
    } else if let (Some(ours), Some(theirs)) = (before.items(), after.items()) {
        let items = [ours.collect::<Vec<_>>(), theirs.collect()];
        let whole = items.each_ref().map(|items| items.iter().map(Value::digest).collect::<Vec<_>>());
        let likeness = items
            .each_ref()
            .map(|items| items.iter().map(|item| item.entries().is_some()).collect::<Vec<_>>());
        for (a, b) in differing([&whole[0], &whole[1]], [&likeness[0], &likeness[1]]) {
            let path = path.item(a.or(b).unwrap_or_default());
            compare(path, a.map(|a| &items[0][a]), b.map(|b| &items[1][b]), openings, found);
        }
    } else if let (1.., Some(before), Some(after)) = (openings, before.opened(), after.opened()) {
        compare_insides(path, &before, &after, openings - 1, found);
    }
}
