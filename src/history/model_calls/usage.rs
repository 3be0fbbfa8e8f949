//! Reading the model and the token counts from a response.

use serde::Serialize;

use super::assemble::assemble_stream;
use crate::node::Value;

/// The model that answered a call, and the tokens that it used. These are the entries of an `llm_call`'s `meta`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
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
    /// What the call cost, if the response or its recorder says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl ModelUsage {
    /// Returns what a call's request and response say of its model and tokens. The response may be that of a model
    /// API, a list of its streamed events, or a message of LangChain or Pydantic AI.
    pub fn of(request: &Value<'_>, response: &Value<'_>) -> Self {
        let assembled = response.items().and_then(assemble_stream);
        let response = assembled.as_ref().unwrap_or(response);
        let usage = ["usage", "usage_metadata", "usageMetadata"].iter().find_map(|name| response.get(name));
        let names = ["model", "model_name", "response_metadata.model_name"];
        Self {
            model: names.iter().find_map(|path| at(response, path)).or_else(|| at(request, "model")),
            ..usage.as_ref().map(Self::of_counts).unwrap_or_default()
        }
    }

    /// Returns the tokens in a map of counts, as any provider or recorder names them.
    pub(crate) fn of_counts(usage: &Value<'_>) -> Self {
        let count = |paths: &[&str]| paths.iter().find_map(|path| at::<u64>(usage, path));
        let plus = |own: Option<u64>, apart: &[&str]| {
            own.map(|own| apart.iter().filter_map(|name| count(&[name])).fold(own, u64::saturating_add))
        };
        // Anthropic counts cached tokens apart, and Gemini reasoning and its own tools' results.
        let input_apart =
            ["cache_read_input_tokens", "cache_creation_input_tokens", "toolUsePromptTokenCount", "tool"];
        Self {
            model: None,
            input_tokens: count(&["prompt_tokens"])
                .or(plus(count(&["input_tokens", "promptTokenCount", "input"]), &input_apart)),
            output_tokens: plus(
                count(&["completion_tokens", "output_tokens", "candidatesTokenCount", "output"]),
                &["thoughtsTokenCount", "thoughts"],
            ),
            cached_tokens: count(&[
                "prompt_tokens_details.cached_tokens",
                "input_tokens_details.cached_tokens",
                "input_token_details.cache_read",
                "prompt_token_details.cache_read",
                "cache_read_input_tokens",
                "cache_read_tokens",
                "cached_input_tokens",
                "cached_tokens",
                "cachedContentTokenCount",
                "cached",
            ]),
            cost: ["cost", "cost_usd", "total_cost"].iter().find_map(|name| usage.get(name)?.as_f64()),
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
