//! What credentials look like: in any text for the `credentials` mask, and among the arguments of a recorded call.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

/// The patterns of the `credentials` mask. `NAME` and `START` stand for the constants below.
const CREDENTIALS: &[&str] = &[
    r"START(?<secret>(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)",
    r"START(?<secret>(?:gh[pousr]_|github_pat_|glpat-|hf_|npm_|pypi-|xox[abprs]-|sk-)[\w-]{20,})",
    r"START(?<secret>(?:[sr]k_(?:live|test)_|whsec_|stepseal_[0-9a-f]{12}_)[\w-]{20,})",
    r"hooks\.slack\.com/services/(?<secret>[\w/]+)",
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\z)",
    r"(?i:\bbearer +)(?<secret>[\w.~+/-]{16,}=*)",
    r#"(?i:authorization\\?["']?[:=] *\\?["']?basic +)(?<secret>[A-Za-z0-9+/]+=*)"#,
    r#"://[^\s/:@"]*:(?<secret>[^\s/"]+)@"#,
    r#"(?i:NAME)\\?["']? *(?::|=>?) *\\?"(?<secret>[^"\\]+)"#,
    r#"(?i:NAME)\\?["']? *(?::|=>?) *'(?<secret>[^']+)"#,
    r#"(?:(?i:NAME)(?:=|:\*{0,2} +)|[A-Z]_(?:TOKEN|PWD)=|[?&]token=|;(?i:pwd|accountkey)=)(?<secret>[^\s"'\\&,;]{6,})"#,
    // What follows a separator is part of the secret, unless it is another setting.
    r#"(?i:NAME)=(?<secret>[^\s"'\\&,;]+(?:[&,;][^\s"'\\&,;=]+)+)(?:[\s"'\\]|\z)"#,
    r"(?i:NAME) += +(?<secret>[\w/+=-]{20,})",
    r#"--(?i:NAME) +(?<secret>[^\s"'\\-][^\s"'\\]*)"#,
    r"<(?i:NAME)>(?<secret>[^<]+)</",
];

/// The pattern for the end of a credential's name. A plain `token` is left out, as it more often means a piece of a
/// word.
const NAME: &str = r"password|passwd|secret|(?:api|secret|private|access)[_-]?key|(?:access|refresh|auth|session|api)[_-]?token";

/// The pattern for the start of a word, including after an escape such as `\n` in JSON that is itself in a string.
const START: &str = r"(?:\b|\\[nrt])";

/// Returns whether a key, field or argument has the name of a credential, such as `openai_api_key`.
pub(super) fn names_a_credential(name: &str) -> bool {
    static NAMES: LazyLock<Regex> =
        LazyLock::new(|| compile(&format!("(?i-u:{NAME}|authorization|cookie)$")));
    NAMES.is_match(name)
}

/// Returns the regular expressions of the `credentials` mask.
pub(super) fn patterns() -> impl Iterator<Item = String> {
    CREDENTIALS.iter().map(|pattern| pattern.replace("NAME", NAME).replace("START", START))
}

/// The kind of value that a named argument holds, as [`is_credential`] needs to know it.
#[derive(Clone, Copy)]
pub enum Argument<'a> {
    /// Text that is not empty.
    Text(&'a str),
    /// Bytes that are not empty.
    Bytes,
    /// A list or a map that is not empty.
    Collection,
}

/// Returns whether an argument or a field is a client's credential, which a recorder leaves out. The decision rests
/// mainly on the name, since that is all that one password has in common with another.
pub fn is_credential(name: &str, value: Argument<'_>) -> bool {
    static OF_CLIENTS: LazyLock<Regex> = LazyLock::new(|| {
        compile(r"(?i-u)(?:^|[_-])(?:auth|credentials?|(?:api|secret)[_-]?keys|subscription[_-]key|secrets)$")
    });
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| compile(r"(?i-u)(?:^|[_-])token$"));
    static CURSOR: LazyLock<Regex> = LazyLock::new(|| compile("(?i-u)page|next|continuation|cursor|sync"));

    // Any other token is more likely a piece of a word, or says where a list goes on.
    let looks_random =
        |text: &str| text.len() >= 20 || text.len() >= 8 && text.contains(|c: char| c.is_ascii_digit());
    OF_CLIENTS.is_match(name)
        || match value {
            Argument::Text(text) => {
                names_a_credential(name)
                    || TOKEN.is_match(name) && !CURSOR.is_match(name) && looks_random(text)
            }
            Argument::Bytes => names_a_credential(name),
            Argument::Collection => false,
        }
}

/// Returns whether `name` looks like an HTTP header's name. This tells a header's name and value apart from an ordinary
/// list of two strings.
pub fn is_header_name(name: &str) -> bool {
    name.contains('-') || ["authorization", "cookie"].iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// Returns a text with `[credential]` in place of each password, key and token in its URLs.
pub fn without_url_credentials(text: &str) -> Cow<'_, str> {
    static IN_URL: LazyLock<Regex> = LazyLock::new(|| {
        compile(r#"(://[^/@\s:]*:)[^/@\s]+(@)|([?&](?i-u:(?:api[_-]?|access_)?(?:key|token))=)[^&#\s'"]{8,}"#)
    });
    if text.contains("://") { IN_URL.replace_all(text, "${1}${3}[credential]${2}") } else { text.into() }
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are constants")
}
