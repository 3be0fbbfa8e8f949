//! Converting OTLP's typed lists of keys and values into plain values.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    import::part::{Part, list, map},
    node::Value,
};

/// The maximum number of dot-separated segments that are expanded in a flattened key.
const MAX_SEGMENTS: usize = 16;

/// Normalises an OTLP object: keys are in camel case, attributes become a map, and fields that have their default value
/// are dropped. Exporters differ in all three.
pub(super) fn plain(object: Part<'_>) -> Value<'static> {
    let is_default = |value: Part<'_>| {
        !value.is_given()
            || value.is("")
            || value.integer() == Some(0)
            || value.is_list() && value.items().next().is_none()
    };
    let entries: Vec<_> = (object.entries().filter(|&(_, value)| !is_default(value)))
        .map(|(key, value)| {
            let plain = match key {
                "attributes" => pairs(value),
                "events" | "links" if value.is_list() && value.items().all(Part::is_map) => {
                    Some(list(value.items().map(plain).collect::<Vec<_>>().iter().map(Part::from)))
                }
                "resource" | "scope" | "instrumentationLibrary" | "instrumentation_library" | "status" => {
                    value.is_map().then(|| plain(value))
                }
                _ => None,
            };
            let is_empty = plain.as_ref().is_some_and(|plain| {
                Part::from(plain).is_map() && Part::from(plain).entries().next().is_none()
            });
            (camel_case(key, object), plain.or(value.value()).filter(|_| !is_empty))
        })
        .collect();
    map(entries.iter().map(|(key, value)| (key, Part::from(value))))
}

fn camel_case(key: &str, object: Part<'_>) -> String {
    let capitalised =
        |word: &str| word.get(..1).map_or(word.into(), |first| first.to_uppercase() + &word[1..]);
    let mut words = key.split('_');
    let camel: String = words.next().map(Into::into).into_iter().chain(words.map(capitalised)).collect();
    let is_otlps = ["Id", "Nano", "Count", "State", "Url", "Library", "Name", "Number", "Text"]
        .iter()
        .any(|end| camel.ends_with(end));
    if camel != key && is_otlps && !object.get(&camel).is_there() { camel } else { key.into() }
}

/// Converts a list of keys and values into a map. A repeated key is numbered, as in `key#2`.
fn pairs(pairs: Part<'_>) -> Option<Value<'static>> {
    let mut counts = foldhash::HashMap::default();
    let entries = pairs.items().map(|pair| {
        let key = pair.get("key").text()?;
        let count = counts.entry(key).and_modify(|count| *count += 1).or_insert(1);
        Some((if *count == 1 { key.into() } else { format!("{key}#{count}") }, any_value(pair.get("value"))))
    });
    let entries: Vec<(String, _)> = entries.collect::<Option<_>>().filter(|_| pairs.is_list())?;
    Some(map(entries.iter().map(|(key, value)| (key, Part::from(value)))))
}

pub(super) fn any_value(typed: Part<'_>) -> Value<'static> {
    let plain = match typed.entries().collect::<Vec<_>>()[..] {
        [("stringValue" | "string_value" | "boolValue" | "bool_value", value)] => value.value(),
        [("intValue" | "int_value", value)] => value.integer().and_then(|number| Value::encode(&number).ok()),
        [("doubleValue" | "double_value", value)] => {
            let number = value.text().map_or_else(|| value.value()?.as_f64(), |text| text.parse().ok());
            number.and_then(|number| Value::encode(&number).ok())
        }
        [("bytesValue" | "bytes_value", value)] => {
            value.text().and_then(|text| BASE64_STANDARD.decode(text).ok()).map(|bytes| Value::bytes(&bytes))
        }
        [("arrayValue" | "array_value", value)] if value.is_map() => {
            Some(list(value.get("values").items().map(any_value).collect::<Vec<_>>().iter().map(Part::from)))
        }
        [("kvlistValue" | "kvlist_value", value)] => pairs(value.get("values")),
        [] if typed.is_map() => Some(Value::null()),
        _ => None,
    };
    plain.or(typed.value()).map_or_else(Value::null, Value::into_owned)
}

/// Rebuilds the nested value that flattened keys such as `0.role` and `0.content` describe. Returns `None` if the keys
/// contradict one another.
pub(super) fn unflattened(entries: &[(&str, Part<'_>)], depth: usize) -> Option<Value<'static>> {
    if let [("", value)] = entries {
        return value.value().map(Value::into_owned);
    }
    // Numeric segments sort by their value, and words keep their original order.
    let (mut groups, mut places) = (BTreeMap::<_, (_, Vec<_>)>::new(), foldhash::HashMap::default());
    for &(key, value) in entries {
        let (first, rest) = key.split_once('.').unwrap_or((key, ""));
        let count = places.len();
        let order = first
            .parse::<u64>()
            .map_or((None, *places.entry(first).or_insert(count)), |number| (Some(number), 0));
        groups.entry(order).or_insert((first, Vec::new())).1.push((rest, value));
    }
    if depth == MAX_SEGMENTS || groups.is_empty() || groups.values().any(|(first, _)| first.is_empty()) {
        return None;
    }
    let values: Vec<_> =
        groups.values().map(|(_, inner)| unflattened(inner, depth + 1)).collect::<Option<_>>()?;
    let names: Vec<_> = groups.values().map(|&(first, _)| first).collect();
    Some(match names[..] {
        _ if groups.keys().all(|(number, _)| number.is_some()) => list(values.iter().map(Part::from)),
        // OpenInference wraps each item of a list in its type.
        ["message" | "tool_call" | "message_content" | "document"] if Part::from(&values[0]).is_map() => {
            values[0].clone()
        }
        _ => map(names.into_iter().zip(values.iter().map(Part::from))),
    })
}
