//! Keeping the credentials that a program has used out of everything that is stored, even where an answer repeats them.

use std::{collections::BTreeSet, sync::Mutex};

use memchr::memmem;

use crate::{
    masking::{Argument, is_credential},
    node::Value,
    parallel::locked,
};

pub(super) const PLACEHOLDER: &str = "[credential]";
/// The variables from which the providers' SDKs take their keys.
pub(super) const KEY_VARIABLES: [&str; 2] = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"];
/// The endings of the names of all variables that hold credentials.
const KEY_ENDINGS: [&str; 5] = ["_API_KEY", "_ACCESS_KEY", "_TOKEN", "_SECRET", "_PASSWORD"];

/// Returns whether a header, a URL's parameter or a field with this name and text is a credential.
pub(super) fn is_secret(name: &str, text: &str) -> bool {
    let name = name.to_ascii_lowercase();
    is_credential(&name, Argument::Text(text))
        || ["key", "code", "sig", "signature"].contains(&name.rsplit(['-', '_']).next().unwrap_or_default())
            && name != "idempotency-key"
}

/// The credentials that have been seen in one execution.
pub(super) struct Secrets(Mutex<BTreeSet<String>>);

impl Secrets {
    /// Returns the keys that this process's environment has.
    pub fn from_env() -> Self {
        let secrets = Self(Mutex::default());
        for (name, key) in std::env::vars_os() {
            if KEY_ENDINGS.iter().any(|end| name.as_encoded_bytes().ends_with(end.as_bytes())) {
                secrets.add(&key.to_string_lossy());
            }
        }
        secrets
    }

    /// Adds each word of a credential that is too unusual to be in a text by chance. A local model's key may be "ollama".
    pub fn add(&self, credential: &str) {
        let is_unusual =
            |word: &&str| word.len() >= 16 || word.len() >= 8 && !word.chars().all(char::is_alphabetic);
        let words = credential.split([' ', ';', ',', '=', '"', '\r', '\n']).filter(is_unusual);
        locked(&self.0).extend(words.map(Into::into));
    }

    /// Adds the credentials anywhere in a value, as a request has them for the MCP servers that the provider is to call.
    pub fn add_from(&self, value: &Value<'_>) {
        for item in value.items().into_iter().flatten() {
            self.add_from(&item);
        }
        for (name, inner) in value.entries().into_iter().flatten() {
            match inner.as_str() {
                Some(text) if is_credential(name, Argument::Text(text)) => self.add(text),
                Some(url) if name.ends_with("url") => self.add_from_url(url),
                _ => self.add_from(&inner),
            }
        }
    }

    pub fn add_from_url(&self, url: &str) {
        let Ok(url) = reqwest::Url::parse(url) else { return };
        self.add(url.password().unwrap_or(url.username()));
        for (_, text) in url.query_pairs().filter(|(name, text)| is_secret(name, text)) {
            self.add(&text);
        }
    }

    /// Returns a value with a placeholder for each credential in its texts.
    pub fn scrub(&self, value: Value<'static>) -> Value<'static> {
        let is_there = |secret: &&String| memmem::find(value.as_msgpack(), secret.as_bytes()).is_some();
        let mut found: Vec<_> = locked(&self.0).iter().filter(is_there).cloned().collect();
        // One credential may contain another.
        found.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        if found.is_empty() { value } else { replaced(&value, &found) }
    }
}

fn replaced(value: &Value<'_>, secrets: &[String]) -> Value<'static> {
    let in_text =
        |text: &str| secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, PLACEHOLDER));
    let rebuilt = if let Some(items) = value.items() {
        Value::list(items.map(|item| replaced(&item, secrets)))
    } else if let Some(entries) = value.entries() {
        Value::map(entries.map(|(key, inner)| (in_text(key), replaced(&inner, secrets))))
    } else if let Some(bytes) = value.as_bytes() {
        let in_chunk =
            |chunk: std::str::Utf8Chunk<'_>| [in_text(chunk.valid()).as_bytes(), chunk.invalid()].concat();
        Ok(Value::bytes(&bytes.utf8_chunks().flat_map(in_chunk).collect::<Vec<_>>()))
    } else {
        Ok(value.as_str().map_or_else(|| value.clone().into_owned(), |text| in_text(text).into()))
    };
    rebuilt.expect("it is nested no deeper than before")
}
