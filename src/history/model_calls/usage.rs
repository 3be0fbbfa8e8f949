//! Reading the model and the token counts from a response.

use serde::Serialize;

use super::assemble::assemble_stream;
use crate::node::Value;

/// The model that answered a call, and the tokens that it used. These are the entries of an `llm_call`'s `meta`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ModelUsage {
    /// The model that the response names, or else the one that the request asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// All the tokens that the model read, including any that were read from a cache or written to one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    /// All the tokens that the model wrote, including its reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    /// The part of `input_tokens` that was read from a cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<u64>,
}

impl ModelUsage {
    /// Returns what a call's request and response say of its model and tokens. The response may be that of a model
    /// API, a list of its streamed events, or a message of LangChain or Pydantic AI.
    pub fn of(request: &Value<'_>, response: &Value<'_>) -> Self {
        let assembled = response.items().and_then(assemble_stream);
        let response = assembled.as_ref().unwrap_or(response);
        let usage = response.get("usage").or_else(|| response.get("usage_metadata")).unwrap_or(Value::null());
        let count = |paths: &[&str]| paths.iter().find_map(|path| at::<u64>(&usage, path));
        // Only Anthropic leaves cached tokens out of `input_tokens`.
        let apart = ["cache_read_input_tokens", "cache_creation_input_tokens"].map(|name| count(&[name]));
        let input_tokens =
            count(&["input_tokens"]).map(|own| apart.into_iter().flatten().fold(own, u64::saturating_add));
        let names = ["model", "model_name", "response_metadata.model_name"];
        Self {
            model: names.iter().find_map(|path| at(response, path)).or_else(|| at(request, "model")),
            input_tokens: count(&["prompt_tokens"]).or(input_tokens),
            output_tokens: count(&["completion_tokens", "output_tokens"]),
            cached_tokens: count(&[
                "prompt_tokens_details.cached_tokens",
                "input_tokens_details.cached_tokens",
                "input_token_details.cache_read",
                "cache_read_input_tokens",
                "cache_read_tokens",
            ]),
        }
    }
}

/// Returns what is at a path of keys joined by dots, if it is a `T`.
fn at<T: serde::de::DeserializeOwned>(value: &Value<'_>, path: &str) -> Option<T> {
    match path.split_once('.') {
        Some((key, rest)) => at(&value.get(key)?, rest),
        None => value.get(path)?.decode().ok(),
    }
}
