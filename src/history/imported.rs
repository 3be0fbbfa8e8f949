//! What importers add to a step's `meta`, and reading a step's main content apart from the unknown fields beside it.

use crate::node::{Field, Node, Payload, Value};

/// The key in `meta` that names, for each payload which is a map of several fields of its source, the main one.
pub(crate) const MAIN: &str = "stepseal.main";

/// Returns the main content in a payload of a step with this `meta`.
pub(crate) fn main_of<'a>(
    field: Field,
    payload: Option<&'a Value<'_>>,
    meta: Option<&Value<'_>>,
) -> Option<Value<'a>> {
    let names = meta.and_then(|meta| meta.get(MAIN));
    match names.as_ref().and_then(|names| names.get(field.name())).as_ref().and_then(Value::as_str) {
        Some(name) => payload?.get(name),
        None => payload.map(Value::borrowed),
    }
}

/// Returns a node with only its main content in `input` and `output`, and the fields that were beside it in `meta`.
pub(crate) fn with_main_content(mut node: Node) -> Node {
    let Some(meta) = node.meta().filter(|meta| meta.get(MAIN).is_some()).cloned() else { return node };
    let owned = |(key, value): (&str, Value<'_>)| (key.to_owned(), value.into_owned());
    let mut rest: Vec<_> =
        meta.entries().into_iter().flatten().filter(|(key, _)| *key != MAIN).map(owned).collect();
    for field in [Field::Input, Field::Output] {
        let name = meta.get(MAIN).and_then(|names| Some(names.get(field.name())?.as_str()?.to_owned()));
        let Some((name, whole)) = name.zip(node.payloads[field].value().cloned()) else { continue };
        rest.extend(whole.entries().into_iter().flatten().filter(|(key, _)| *key != name).map(owned));
        node.payloads[field] =
            whole.get(&name).map_or(Payload::Absent, |main| Payload::Present(main.into_owned()));
    }
    node.payloads[Field::Meta] = Value::map(rest).map_or(Payload::Absent, Payload::Present);
    node
}
