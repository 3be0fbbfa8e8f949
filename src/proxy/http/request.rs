//! Describing an HTTP request as a call, without its credentials.

use axum::http::{Method, header, request::Parts};
use reqwest::Url;

use super::{
    body::{MAX_REQUEST_BYTES, decoded, stand_in, text_of, value_of},
    upstream::Provider,
};
use crate::{
    error::Result,
    node::{Value, is_identifier},
    proxy::{
        call::{Call, LLM_CALL},
        secrets::{PLACEHOLDER, Secrets, is_secret},
    },
};

const HTTP_REQUEST: &str = "http_request";
/// The ends of the paths at which a model is called.
const MODEL_PATHS: [&str; 3] = ["/chat/completions", "/responses", "/v1/messages"];

/// Returns the call that a request to a provider's `target` makes, and adds the request's credentials to `secrets`.
pub(super) fn call_of(
    head: &Parts,
    (provider, target): (Provider, &str),
    body: &[u8],
    secrets: &Secrets,
) -> Result<Call> {
    for (name, value) in &head.headers {
        if let Some(text) = value.to_str().ok().filter(|text| is_secret(name.as_str(), text)) {
            secrets.add(text);
        }
    }
    let mut url = Url::parse("http://proxy").expect("this is a URL");
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    url.set_query(Some(query));
    secrets.add_from_url(url.as_str());
    let instance = format!("{}{path}", provider.prefix());
    let body = stored_body(head, body)?;

    if head.method == Method::POST
        && MODEL_PATHS.iter().any(|end| path.ends_with(end))
        && body.entries().is_some()
    {
        for tools in ["tools", "mcp_servers"].into_iter().filter_map(|name| body.get(name)) {
            secrets.add_from(&tools);
        }
        let model = body.get("model").and_then(|model| model.as_str().map(String::from));
        return Ok(Call {
            kind: LLM_CALL.into(),
            name: model.filter(|model| is_identifier(model)),
            input: body,
            instance,
        });
    }
    let parameters = url.query_pairs().map(|(name, text)| {
        let text = if is_secret(&name, &text) { PLACEHOLDER } else { &text };
        Value::from(format!("{name}={text}"))
    });
    let input = Value::map([
        ("method", head.method.as_str().into()),
        ("path", instance.as_str().into()),
        ("query", Value::list(parameters)?),
        ("body", body),
    ])?;
    Ok(Call { kind: HTTP_REQUEST.into(), name: None, input, instance: provider.prefix().into() })
}

fn stored_body(head: &Parts, body: &[u8]) -> Result<Value<'static>> {
    let mut body = decoded(body, &head.headers).unwrap_or(body.into());
    // A form's boundary is random, and would keep an upload from ever matching its recording.
    if let Some((_, boundary)) = text_of(&head.headers, header::CONTENT_TYPE).split_once("boundary=")
        && let Ok(boundary) =
            regex::bytes::Regex::new(&format!("--{}", regex::escape(boundary.trim_matches('"'))))
    {
        body = boundary.replace_all(&body, b"--boundary").into_owned().into();
    }
    let value = value_of(&body);
    if value.as_msgpack().len() <= MAX_REQUEST_BYTES {
        Ok(value)
    } else {
        stand_in(body.len(), blake3::hash(&body))
    }
}
