//! Converting the messages that recorders and traces write into OpenAI's format.

use crate::{
    error::Result,
    history::model_calls::{assemble_stream, without_python_tags},
    node::Value,
};

pub(super) type Entries = Vec<(String, Value<'static>)>;

const ROLES: [&str; 6] = ["system", "developer", "user", "assistant", "tool", "function"];

/// Returns the fields of a value, if it is a map with a `role`.
pub(super) fn as_message(value: &Value<'_>) -> Option<Entries> {
    value.get("role")?.as_str()?;
    Some(value.entries()?.map(|(key, value)| (key.into(), value.into_owned())).collect())
}

/// Returns the messages in a value, which may be one message or a list, bare or under `messages`, and may be JSON in a
/// string.
fn conversation_in(value: &Value<'_>) -> Option<Vec<Entries>> {
    let opened = value.opened();
    let value = opened.as_ref().unwrap_or(value);
    let list = value.get("messages").or_else(|| value.get("generations")).unwrap_or_else(|| value.borrowed());
    // LangChain has a list for each prompt of a batch, and wraps each message in its class.
    let first = list.items().and_then(|mut batch| batch.next()).filter(|first| first.items().is_some());
    let list = first.unwrap_or_else(|| list.borrowed());
    let items: Vec<_> = list.items().map_or_else(|| vec![value.borrowed()], Iterator::collect);
    let mut messages = Vec::new();
    for item in &items {
        let generated =
            item.get("message").filter(|_| item.get("text").is_some() && item.get("role").is_none());
        let item = generated.as_ref().unwrap_or(item);
        let fields = item.get("kwargs");
        let item = fields.as_ref().unwrap_or(item);
        match &*type_of(item) {
            "function_call" => add_call(&mut messages, nested(item)?)?,
            "function_call_output" => {
                messages.push(tool_message(item.get("call_id")?.into_owned(), as_text(&item.get("output")?)));
            }
            // The Responses API's other items have no place in a chat.
            name if name == "reasoning" || name.ends_with("_call") && item.get("status").is_some() => {}
            _ => messages.extend(converted(item)?),
        }
    }
    (!messages.is_empty()).then_some(messages)
}

/// Returns the conversation in a model call's input, with any system prompt that was given apart from it.
pub(super) fn conversation_asked(request: &Value<'_>) -> Option<Vec<Entries>> {
    let request = without_python_tags(request);
    let prompt = || {
        let given = request.get("input").or_else(|| request.get("prompt"))?;
        conversation_in(&given).or_else(|| Some(vec![message("user", given.as_str()?.to_owned().into())]))
    };
    let mut messages = conversation_in(&request).or_else(prompt)?;
    if let Some(system) = ["system", "instructions"]
        .iter()
        .find_map(|name| request.get(name))
        .filter(|system| !system.is_null())
    {
        messages.insert(0, message("system", as_content(&system.into_owned())));
    }
    Some(messages)
}

/// Returns the last message in a step's output, which may be a model API's response or the list of its events.
pub(super) fn last_message(output: &Value<'_>) -> Option<Entries> {
    let response = output.items().and_then(assemble_stream).unwrap_or_else(|| without_python_tags(output));
    let choice = response
        .get("choices")
        .and_then(|choices| Some(choices.items()?.next()?.get("message")?.into_owned()));
    let items = response.get("output").filter(|_| response.get("object") == Some("response".into()));
    conversation_in(choice.as_ref().or(items.as_ref()).unwrap_or(&response))?.pop()
}

/// Adds a tool call to the last message if that is the assistant's, and otherwise to a new one.
fn add_call(messages: &mut Vec<Entries>, call: Value<'static>) -> Option<()> {
    let mut last = messages
        .pop_if(|last| last[0].1 == "assistant".into())
        .unwrap_or_else(|| message("assistant", Value::null()));
    let listed = last.pop_if(|(name, _)| name == "tool_calls");
    let calls = listed.iter().filter_map(|(_, calls)| calls.items()).flatten().chain([call]);
    last.push(("tool_calls".into(), Value::list(calls).ok()?));
    messages.push(last);
    Some(())
}

/// Converts one message into one or more in OpenAI's format. It also accepts Anthropic's blocks for tools, LangChain's
/// messages, OpenTelemetry's form, which puts text, calls and results in `parts`, and an older form whose tool calls
/// have no nested `function`.
fn converted(given: &Value<'_>) -> Option<Vec<Entries>> {
    let role = role_of(given)?;
    let [content, parts, listed] = ["content", "parts", "tool_calls"].map(|name| given.get(name));
    let blocks = parts.as_ref().or(content.as_ref()).and_then(Value::items);
    let has_blocks = blocks.is_some();
    let mut said = Vec::new();
    let mut calls = listed.iter().filter_map(Value::items).flatten().collect::<Vec<_>>();
    let has_listed_calls = !calls.is_empty();
    let mut messages = Vec::new();
    for part in blocks.into_iter().flatten() {
        match &*type_of(&part) {
            // LangChain gives a call both as a block and in the list.
            "tool_use" | "function_call" if has_listed_calls => {}
            "tool_call" | "tool_use" => calls.push(part),
            "tool_call_response" => {
                let result = part.get("response").or_else(|| part.get("result"))?;
                messages.push(tool_message(part.get("id")?.into_owned(), as_text(&result)));
            }
            "tool_result" => {
                let result =
                    part.get("content").map_or("".into(), |content| as_content(&content.into_owned()));
                messages.push(tool_message(part.get("tool_use_id")?.into_owned(), result));
            }
            _ => said.push(part),
        }
    }
    if !messages.is_empty() && said.is_empty() && calls.is_empty() {
        return Some(messages);
    }

    content.as_ref().or(parts.as_ref()).or(listed.as_ref())?;
    let content = match &content {
        Some(content) if parts.is_some() || !has_blocks => content.clone().into_owned(),
        _ => Value::list(said).ok()?,
    };
    let mut fields = message(role, as_content(&content));
    for name in ["name", "tool_call_id"] {
        fields.extend(
            given.get(name).filter(|value| !value.is_null()).map(|value| (name.into(), value.into_owned())),
        );
    }
    let answered = given.get("tool_call_ids").and_then(|ids| Some(ids.items()?.next()?.into_owned()));
    fields.extend(answered.map(|id| ("tool_call_id".into(), id)));
    if !calls.is_empty() {
        let calls = calls.iter().map(nested).collect::<Option<Vec<_>>>()?;
        fields.push(("tool_calls".into(), Value::list(calls).ok()?));
    }
    messages.push(fields);
    Some(messages)
}

/// Returns a message's role, which LangChain gives as its `type`.
fn role_of(message: &Value<'_>) -> Option<&'static str> {
    match (message.get("role"), &*type_of(message)) {
        (Some(role), _) => ROLES.into_iter().find(|&known| role.as_str() == Some(known)),
        (None, "human") => Some("user"),
        (None, "ai" | "AIMessageChunk") => Some("assistant"),
        (None, name) => ["system", "tool"].into_iter().find(|&known| name == known),
    }
}

pub(super) fn type_of(part: &Value<'_>) -> String {
    part.get("type").and_then(|name| name.as_str().map(Into::into)).unwrap_or_default()
}

fn nested(call: &Value<'_>) -> Option<Value<'static>> {
    let Some(name) = call.get("name") else { return Some(call.clone().into_owned()) };
    let first_of = |names: &[&str]| names.iter().find_map(|name| call.get(name));
    tool_call(
        first_of(&["call_id", "id"]).unwrap_or("".into()),
        name,
        first_of(&["arguments", "input", "args"]),
    )
    .ok()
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

/// Converts a tool's output to message content. Of an MCP result, that is its `content`.
pub(super) fn tool_result(output: &Value<'static>) -> Value<'static> {
    let is_mcp = ["isError", "is_error"].iter().any(|name| output.get(name).is_some());
    let content = output.get("content").filter(|_| is_mcp);
    as_content(&without_python_tags(content.as_ref().unwrap_or(output)).into_owned())
}

pub(super) fn without_reasoning(content: &Value<'static>) -> Result<Value<'static>> {
    let is_said = |part: &Value<'_>| {
        !["thinking", "redacted_thinking", "reasoning"].contains(&&*type_of(part))
            && part.get("thought").is_none_or(|flag| flag.decode() != Ok(true))
    };
    Ok(content.items().map_or_else(|| Ok(content.clone()), |parts| Value::list(parts.filter(is_said)))?)
}

/// Converts a value to message content: text, null, or a list of typed parts that are not all text.
pub(super) fn as_content(value: &Value<'static>) -> Value<'static> {
    let is_parts = value
        .items()
        .is_some_and(|mut parts| parts.all(|part| part.get("type").or_else(|| part.get("text")).is_some()));
    let Some(parts) = without_reasoning(value).ok().filter(|_| is_parts) else {
        return if value.is_null() { value.clone() } else { as_text(value) };
    };
    let text_of = |part: Value<'_>| {
        let text = part
            .get("text")
            .or_else(|| part.get("content"))
            .filter(|_| type_of(&part).ends_with("text") || part.get("type").is_none())?;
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
