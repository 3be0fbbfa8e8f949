//! What a client's credentials look like, so that they are never recorded.

use std::{borrow::Cow, sync::LazyLock};

use pyo3::{
    prelude::*,
    types::{PyBytes, PyDict, PyList, PyString, PyTuple},
};
use regex::Regex;
use stepseal::log::names_a_credential;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are constants")
}

/// By its name, which is all that a password has in common with another.
pub fn is_credential(name: &str, value: &Bound<'_, PyAny>) -> bool {
    static OF_CLIENTS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i-u)(?:^|[_-])(?:auth|credentials?|(?:api|secret)[_-]?keys|subscription[_-]key|secrets)$")
    });
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i-u)(?:^|[_-])token$"));
    static CURSOR: LazyLock<Regex> = LazyLock::new(|| pattern("(?i-u)page|next|continuation|cursor|sync"));

    let is_text = value.is_instance_of::<PyString>() || value.is_instance_of::<PyBytes>();
    let is_several = value.is_instance_of::<PyList>()
        || value.is_instance_of::<PyTuple>()
        || value.is_instance_of::<PyDict>();
    if !(is_text || is_several) || value.is_empty().unwrap_or(true) {
        return false;
    }
    // Any other token is more likely a piece of a word, or says where a list goes on.
    let looks_random =
        |text: String| text.len() >= 20 || text.len() >= 8 && text.contains(|c: char| c.is_ascii_digit());
    is_text && names_a_credential(name)
        || OF_CLIENTS.is_match(name)
        || TOKEN.is_match(name) && !CURSOR.is_match(name) && value.extract().is_ok_and(looks_random)
}

/// Unlike a word in a list of two.
pub fn is_header(name: &str) -> bool {
    name.contains('-') || ["authorization", "cookie"].iter().any(|known| name.eq_ignore_ascii_case(known))
}

pub fn without_those_in_urls(text: &str) -> Cow<'_, str> {
    static IN_URL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(://[^/@\s:]*:)[^/@\s]+(@)|([?&](?i-u:(?:api[_-]?|access_)?(?:key|token))=)[^&#\s'"]{8,}"#)
    });
    if text.contains("://") { IN_URL.replace_all(text, "${1}${3}[credential]${2}") } else { text.into() }
}
