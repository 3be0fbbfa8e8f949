//! Telling a name from users' content, for text that would otherwise be copied into a permanent header.

const MAX_BYTES: usize = 128;

/// The operations that OpenTelemetry's conventions put before a model, tool, agent or route in a span's name.
const OPERATIONS: [&str; 17] = [
    "chat",
    "create_agent",
    "embeddings",
    "execute_tool",
    "generate_content",
    "invoke_agent",
    "invoke_workflow",
    "retrieval",
    "text_completion",
    "tools/call",
    "DELETE",
    "GET",
    "HEAD",
    "OPTIONS",
    "PATCH",
    "POST",
    "PUT",
];

/// Returns whether text from another program looks like an identifier, and so may go in a header, which can be neither
/// erased nor withheld.
///
/// An identifier has up to 128 ASCII letters, digits and `_-.:/#$<>[]{},`. An `@` may come first or before a number, as
/// in some models' names. A conventional operation and a space may precede it, as in `chat gpt-4o`.
pub fn is_identifier(text: &str) -> bool {
    let word = text
        .split_once(' ')
        .filter(|(operation, _)| OPERATIONS.contains(operation))
        .map_or(text, |(_, word)| word);
    let word = word.strip_prefix('@').unwrap_or(word);
    let is_plain = |part: &str| {
        part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:/#$<>[]{},".contains(&byte))
    };
    let is_version =
        |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    let (name, version) = word.split_once('@').unwrap_or((word, "0"));
    text.len() <= MAX_BYTES && !name.is_empty() && is_plain(name) && is_version(version)
}
