//! The messages of MCP, which are JSON-RPC, as calls and outcomes and back.

use serde::{Deserialize, Serialize};

use crate::{
    error::Result,
    import::part::{Part, map},
    node::{Value, is_identifier},
    proxy::call::{Call, Interruption, Outcome, TOOL_CALL},
};

const MCP_REQUEST: &str = "mcp_request";
const MCP_MESSAGE: &str = "mcp_message";
const PROGRESS_TOKEN: &str = "progressToken";
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
/// JSON-RPC's code for an internal error.
const INTERNAL_ERROR: i32 = -32603;

/// One line between a client and a server.
pub(super) struct Message {
    pub line: Vec<u8>,
    /// The line's JSON, or else its text.
    pub value: Value<'static>,
}

/// What a step's `meta` has of an MCP call, under `mcp`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Exchange {
    /// The error that the server answered with, in place of a result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Value<'static>>,
    /// The notifications and requests that the server sent meanwhile, and the client's answers to those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Value<'static>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interrupted_by: Option<Interruption>,
}

impl Message {
    pub fn new(line: Vec<u8>) -> Self {
        let text = Value::from(String::from_utf8_lossy(&line).trim_end().to_owned());
        Self { value: text.opened().unwrap_or(text), line }
    }

    pub fn part(&self) -> Part<'_> {
        Part::from(&self.value)
    }

    pub fn method(&self) -> Option<&str> {
        self.part().get("method").text()
    }

    /// Returns the JSON of the message's id, which a notification lacks.
    pub fn id(&self) -> Option<String> {
        json_of(self.part().get("id"))
    }

    /// Returns the call that a request makes of the server `instance`. What a client says of itself, and the tokens by which it
    /// follows a call, may differ each time and are left out.
    pub fn call(&self, instance: &str) -> Call {
        let params = self.part().get("params");
        let is_tool_call = self.method() == Some("tools/call");
        let name = if is_tool_call { params.get("name").text() } else { self.method() }
            .filter(|name| is_identifier(name));
        let is_plain =
            is_tool_call && name.is_some() && params.without(&["name", "arguments", "_meta"]).is_none();
        let input = match is_plain {
            true => params.get("arguments").value().map(Value::into_owned),
            false => params.without(&["_meta", "clientInfo"]),
        };
        Call {
            kind: if is_tool_call { TOOL_CALL } else { MCP_REQUEST }.into(),
            name: name.map(Into::into),
            input: input.unwrap_or_else(|| map(Part::default().entries())),
            instance: instance.into(),
        }
    }

    /// Returns the record of a message that is no part of any call.
    pub fn note(&self) -> Call {
        let name = self.method().filter(|method| is_identifier(method)).map(Into::into);
        Call { kind: MCP_MESSAGE.into(), name, input: self.value.clone(), instance: String::new() }
    }

    /// Returns whether this message of the server's names `request` as the one that it is about.
    pub fn is_about(&self, request: &Self) -> bool {
        let params = self.part().get("params");
        let token = request.part().get("params").get("_meta").get(PROGRESS_TOKEN);
        token.is_given() && params.get(PROGRESS_TOKEN) == token
            || params.get("_meta").get(SUBSCRIPTION_ID) == request.part().get("id")
    }

    /// Returns a recorded message of the server's, with this request's id and token in place of the recorded request's.
    pub fn retarget(&self, recorded: Part<'_>) -> Value<'static> {
        let holder = if recorded.get("result").is_there() { "result" } else { "params" };
        let inner = recorded.get(holder);
        if !inner.is_map() {
            return map(recorded.entries());
        }
        let meta = inner.get("_meta");
        let meta = meta.is_map().then(|| meta.with(SUBSCRIPTION_ID, self.part().get("id"))).or(meta.value());
        let token = self.part().get("params").get("_meta").get(PROGRESS_TOKEN).or(inner.get(PROGRESS_TOKEN));
        let inner = inner.with("_meta", Part::from(&meta));
        recorded.with(holder, Part::from(&Part::from(&inner).with(PROGRESS_TOKEN, token)))
    }

    /// Returns the response to this request that has a `result` or an `error`.
    pub fn response(&self, field: &str, content: Part<'_>) -> Value<'static> {
        let version = Value::from("2.0");
        let response =
            map([("jsonrpc", Part::from(&version)), ("id", self.part().get("id")), (field, content)]);
        self.retarget(Part::from(&response))
    }

    /// Returns the response that fails this request for a reason of the proxy's own.
    pub fn refusal(&self, why: &str) -> Value<'static> {
        let code = Value::encode(&INTERNAL_ERROR).ok();
        let error = map([
            ("code", Part::from(&code)),
            ("message", Part::from(&Value::from(format!("stepseal: {why}")))),
        ]);
        self.response("error", Part::from(&error))
    }
}

pub(super) fn json_of(part: Part<'_>) -> Option<String> {
    part.value().filter(|value| !value.is_null()).map(|value| value.to_string())
}

impl Exchange {
    /// Returns the outcome of a call that `response` has ended, or that was interrupted. It fails if that is nested too deeply.
    pub fn outcome(mut self, response: Part<'_>) -> Result<Outcome> {
        let result = response.get("result");
        self.error = response.get("error").value().map(Value::into_owned);
        let said = result.get("content").items().find_map(|block| block.get("text").text());
        let error = match self.interrupted_by {
            Some(Interruption::Upstream) => Some("the server ended without an answer"),
            Some(Interruption::Client) => Some("the program stopped waiting for the answer"),
            None if result.get("isError").is_true() => Some(said.unwrap_or("the tool reported an error")),
            None => {
                self.error.is_some().then(|| response.get("error").get("message").text().unwrap_or_default())
            }
        };
        let error = error.map(Value::from);
        let meta = map([("error", Part::from(&error)), ("mcp", Part::from(&Value::encode(&self)?))]);
        Ok(Outcome { has_failed: error.is_some(), output: result.value().map(Value::into_owned), meta })
    }
}
