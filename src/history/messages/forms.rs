//! Converting the messages that recorders and traces write into OpenAI's format.

use crate::{error::Result, node::Value};

pub(super) type Entries = Vec<(String, Value<'static>)>;

const ROLES: [&str; 6] = ["system", "developer", "user", "assistant", "tool", "function"];

/// Returns the fields of a value, if it is a map with a `role`.
pub(super) fn as_message(value: &Value<'_>) -> Option<Entries> {
    value.get("role")?.as_str()?;
    Some(value.entries()?.map(|(key, value)| (key.into(), value.into_owned())).collect())
}

/// Returns the messages in a value, which may be one message or a list, bare or under `messages`, and may be JSON in a
/// string.
pub(super) fn conversation_in(value: &Value<'_>) -> Option<Vec<Entries>> {
    let opened = value.opened();
    let value = opened.as_ref().unwrap_or(value);
    let list = value.get("messages").unwrap_or_else(|| value.borrowed());
    let messages: Vec<_> = list.items().map_or_else(|| vec![value.borrowed()], Iterator::collect);
    let converted = messages.iter().map(converted).collect::<Option<Vec<_>>>()?.concat();
    (!converted.is_empty()).then_some(converted)
}

/// Converts one message into one or more in OpenAI's format. It also accepts OpenTelemetry's form, which puts text,
/// calls and results in `parts`, and an older form whose tool calls have no nested `function`.
fn converted(given: &Value<'_>) -> Option<Vec<Entries>> {
    let role = given.get("role").filter(|role| role.as_str().is_some_and(|role| ROLES.contains(&role)))?;
    let [content, parts, listed] = ["content", "parts", "tool_calls"].map(|name| given.get(name));
    let mut said = Vec::new();
    let mut calls = listed.iter().filter_map(Value::items).flatten().collect::<Vec<_>>();
    let mut messages = Vec::new();
    for part in parts.iter().filter_map(Value::items).flatten() {
        match &*type_of(&part) {
            "tool_call" => calls.push(part),
            "tool_call_response" => {
                let result = part.get("response").or_else(|| part.get("result"))?;
                messages.push(tool_message(part.get("id")?.into_owned(), as_text(&result)));
            }
            _ => said.push(part),
        }
    }
    if !messages.is_empty() && said.is_empty() && calls.is_empty() {
        return Some(messages);
    }

    content.as_ref().or(parts.as_ref()).or(listed.as_ref())?;
    let content = content.map_or_else(|| Value::list(said).ok(), |content| Some(content.into_owned()))?;
    let mut fields = message(role.as_str()?, as_content(&content));
    fields.extend(
        ["name", "tool_call_id"]
            .into_iter()
            .filter_map(|name| Some((name.into(), given.get(name)?.into_owned()))),
    );
    let answered = given.get("tool_call_ids").and_then(|ids| Some(ids.items()?.next()?.into_owned()));
    fields.extend(answered.map(|id| ("tool_call_id".into(), id)));
    if !calls.is_empty() {
        let calls = calls.iter().map(nested).collect::<Option<Vec<_>>>()?;
        fields.push(("tool_calls".into(), Value::list(calls).ok()?));
    }
    messages.push(fields);
    Some(messages)
}

pub(super) fn type_of(part: &Value<'_>) -> String {
    part.get("type").and_then(|name| name.as_str().map(Into::into)).unwrap_or_default()
}

fn nested(call: &Value<'_>) -> Option<Value<'static>> {
    let Some(name) = call.get("name") else { return Some(call.clone().into_owned()) };
    tool_call(call.get("id").unwrap_or("".into()), name, call.get("arguments")).ok()
}

/// Builds a tool call in OpenAI's format, whose arguments must be a JSON object in a string. Any other input is wrapped
/// in an object under the key `input`.
pub(super) fn tool_call(id: Value<'_>, name: Value<'_>, input: Option<Value<'_>>) -> Result<Value<'static>> {
    let is_object = |input: &&Value<'_>| input.opened().as_ref().unwrap_or(input).entries().is_some();
    let arguments = match input.as_ref().filter(is_object) {
        Some(object) => as_text(object),
        None => as_text(&Value::map(input.map(|input| ("input", input)))?),
    };
    let function = Value::map([("name", name), ("arguments", arguments)])?;
    Ok(Value::map([("id", id), ("type", "function".into()), ("function", function)])?)
}

pub(super) fn message(role: &str, content: Value<'static>) -> Entries {
    vec![("role".into(), role.into()), ("content".into(), content)]
}

pub(super) fn tool_message(id: Value<'static>, content: Value<'static>) -> Entries {
    let mut fields = message("tool", content);
    fields.insert(1, ("tool_call_id".into(), id));
    fields
}

pub(super) fn without_reasoning(content: &Value<'static>) -> Result<Value<'static>> {
    let is_said =
        |part: &Value<'_>| !["thinking", "redacted_thinking", "reasoning"].contains(&&*type_of(part));
    Ok(content.items().map_or_else(|| Ok(content.clone()), |parts| Value::list(parts.filter(is_said)))?)
}

/// Converts a value to message content: text, null, or a list of typed parts that are not all text.
pub(super) fn as_content(value: &Value<'static>) -> Value<'static> {
    let is_parts = value.items().is_some_and(|mut parts| parts.all(|part| part.get("type").is_some()));
    let Some(parts) = without_reasoning(value).ok().filter(|_| is_parts) else {
        return if value.is_null() { value.clone() } else { as_text(value) };
    };
    let text_of = |part: Value<'_>| {
        let text =
            part.get("text").or_else(|| part.get("content")).filter(|_| type_of(&part).ends_with("text"))?;
        Some(text.as_str()?.to_owned())
    };
    match parts.items().into_iter().flatten().map(text_of).collect::<Option<Vec<_>>>() {
        Some(texts) if texts.is_empty() => Value::null(),
        Some(texts) => texts.join("\n").into(),
        None => parts.clone(),
    }
}

pub(super) fn as_text(value: &Value<'_>) -> Value<'static> {
    if value.as_str().is_some() { value.clone().into_owned() } else { value.to_string().into() }
}
