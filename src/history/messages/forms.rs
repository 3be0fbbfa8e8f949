//! Messages as recorders and traces write them, in OpenAI's form.

use crate::Value;

pub(super) type Entries = Vec<(String, Value<'static>)>;

/// The fields of a value that has a role.
pub(super) fn as_message(value: &Value<'_>) -> Option<Entries> {
    value.get("role")?.as_str()?;
    Some(value.entries()?.map(|(key, value)| (key.into(), value.into_owned())).collect())
}

/// The messages in a value: one, or a list of them, bare or under `messages`, and perhaps as JSON in a string.
pub(super) fn conversation_in(value: &Value<'_>) -> Option<Vec<Entries>> {
    let opened = value.opened();
    let value = opened.as_ref().unwrap_or(value);
    let list = value.get("messages").unwrap_or_else(|| value.borrowed());
    let messages: Vec<_> = list.items().map_or_else(|| vec![value.borrowed()], Iterator::collect);
    let converted = messages.iter().map(converted).collect::<Option<Vec<_>>>()?.concat();
    (!converted.is_empty()).then_some(converted)
}

/// OpenTelemetry puts text, calls and results among `parts`, and its forerunner does not nest a call's function.
fn converted(message: &Value<'_>) -> Option<Vec<Entries>> {
    let mut fields = as_message(message)?;
    let (parts, listed) = (message.get("parts"), message.get("tool_calls"));
    let of_type = |wanted| {
        let parts = parts.iter().filter_map(Value::items).flatten();
        parts.filter(move |part| part.get("type").is_some_and(|own| own.as_str() == Some(wanted)))
    };
    let calls = listed.iter().filter_map(Value::items).flatten().chain(of_type("tool_call"));
    let calls = calls.map(|call| nested(&call)).collect::<Option<Vec<_>>>()?;
    let text: String =
        of_type("text").filter_map(|part| Some(part.get("content")?.as_str()?.to_owned())).collect();
    let mut messages: Vec<_> = of_type("tool_call_response")
        .filter_map(|part| {
            let result = part.get("response").or_else(|| part.get("result"))?;
            Some(tool_message(part.get("id")?.into_owned(), as_text(&result)))
        })
        .collect();

    let is_only_results = !messages.is_empty() && text.is_empty() && calls.is_empty();
    fields.retain(|(key, _)| !["parts", "tool_calls", "finish_reason"].contains(&&**key));
    if message.get("content").is_none() {
        fields.push(("content".into(), if text.is_empty() { Value::encode(&()).ok()? } else { text.into() }));
    }
    if !calls.is_empty() {
        fields.push(("tool_calls".into(), Value::list(calls).ok()?));
    }
    messages.extend((!is_only_results).then_some(fields));
    Some(messages)
}

fn nested(call: &Value<'_>) -> Option<Value<'static>> {
    let Some(name) = call.get("name") else { return Some(call.clone().into_owned()) };
    let arguments = call.get("arguments").map_or("{}".into(), |arguments| as_text(&arguments));
    tool_call(call.get("id").unwrap_or("".into()), name, arguments).ok()
}

pub(super) fn tool_call(
    id: Value<'_>,
    name: Value<'_>,
    arguments: Value<'_>,
) -> crate::Result<Value<'static>> {
    let function = Value::map([("name", name), ("arguments", arguments)])?;
    Ok(Value::map([("id", id), ("type", "function".into()), ("function", function)])?)
}

pub(super) fn tool_message(id: Value<'static>, content: Value<'static>) -> Entries {
    vec![("role".into(), "tool".into()), ("tool_call_id".into(), id), ("content".into(), content)]
}

/// Content is text, null, or a list of typed parts.
pub(super) fn as_content(value: &Value<'static>) -> Value<'static> {
    let is_parts = value.items().is_some_and(|mut parts| parts.all(|part| part.get("type").is_some()));
    if is_parts || value.is_null() { value.clone() } else { as_text(value) }
}

pub(super) fn as_text(value: &Value<'_>) -> Value<'static> {
    if value.as_str().is_some() { value.clone().into_owned() } else { value.to_string().into() }
}
