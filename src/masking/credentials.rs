//! What credentials look like: in any text for the `credentials` mask, and among the arguments of a recorded call.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Regex, bytes::Captures};

use crate::node::{Token, Value};

/// The patterns of the `credentials` mask, in which the words in capitals stand for [`PARTS`]. They are matched in
/// each layer of a text's escapes, so they need not know of escaped quotation marks. A match that has the group `name`
/// counts only if [`confirms`] agrees.
const CREDENTIALS: &[&str] = &[
    r"START(?<secret>(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)",
    r"START(?<secret>(?:gh[pousr]_|github_pat_|glpat-|hf_|npm_|pypi-|xox[abprs]-|sk-)[\w-]{20,})",
    r"START(?<secret>(?:[sr]k_(?:live|test)_|whsec_|stepseal_[0-9a-f]{12}_)[\w-]{20,})",
    r"hooks\.slack\.com/services/(?<secret>[\w/]+)",
    r#"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[^"]*?(?:-----END [A-Z ]*-----)"#,
    r#"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[^"-]|-[^"-])*"#,
    r"(?i:\bbearer +)(?<secret>[\w.~+/-]{16,}=*)",
    // Any scheme is followed by one token, or by a list of parameters.
    r#"(?i:authorization)IS["']?(?i:basic|token|bearer|negotiate|ntlm) +(?<secret>[\w.~+/:-]+=*)"#,
    r#"(?i:authorization)IS["']?(?:[\w-]+ +)?(?<secret>[\w.~+/:-]{16,}=*)"#,
    r#"(?i:authorization)IS["']?[\w-]+ +(?<secret>PARAMETER(?:, *PARAMETER)*)"#,
    r#"(?i:cookie)["']?: *["']?(?<secret>[\w.-]+=[^\s"'\\;]+(?:; *[\w.-]+=[^\s"'\\;]*)*)"#,
    r#"(?i:cookie)"?: *\[\s*"(?<secret>DOUBLE_QUOTED)"#,
    r#"://[^\s/:@"]*:(?<secret>[^\s/"]+)@"#,
    // A password with a slash is told from a port and a path by its first character.
    r#"://[^\s/:@"\[]*:(?<secret>[A-Za-z][^\s"@]*)@"#,
    r#"\w:(?<secret>[^\s"']+)@(?:tcp|unix)\("#,
    r#"[?&](?:sig|(?i:x-amz-signature))=(?<secret>[\w%+/=-]{16,})"#,
    // Programs that take a password in an option or a statement of their own.
    r#"(?:\bcurl\b[^\n"]*? (?:-b|--cookie) ["']?[\w.-]+=|\b(?:mysql|mariadb)\w*\b[^\n"]*? -p|(?:\bsshpass|\bdocker login\b[^\n"]*?) -p *|--requirepass +|\bconfigure set \w*(?:SECRET_NAME) +|\blogin +\S+\s+password +|\b(?:PASSWORD|IDENTIFIED BY) +')["']?(?<secret>[^\s"'\\]{4,})"#,
    r#"\bcurl\b[^\n]*? (?:-u|--user)[ =]["']?[^\s:"']*:(?<secret>[^\s"'\\]+)"#,
    r#"(?i:SECRET_NAME)IS"(?<secret>DOUBLE_QUOTED)"#,
    r#"(?i:SECRET_NAME)IS'(?<secret>SINGLE_QUOTED)"#,
    r#"(?i:SECRET_NAME)": *\[\s*"(?<secret>DOUBLE_QUOTED)"#,
    // A plain YAML value may have several words. A digit tells it from a parameter's description.
    r#"(?m:^)[ \t-]*[\w.-]*(?i:SECRET_NAME): +(?<secret>[^\r\n"'\\=,#]* [^\r\n"'\\=,#]*\d[^\s"'\\=,#]*)(?m:\r?$)"#,
    r#"(?i:SECRET_NAME)": *(?<secret>\d{4,}) *[,}\n]"#,
    r#"(?:(?i:SECRET_NAME)(?:=|:\*{0,2} +)|[A-Z]_(?:TOKEN|PWD)=|[?&]token=|;(?i:pwd|accountkey)=)(?<secret>[^\s"'\\&,;]{6,})"#,
    // What follows a separator is part of the secret, unless it is another setting.
    r#"(?i:SECRET_NAME)=(?<secret>[^\s"'\\&,;]+(?:[&,;][^\s"'\\&,;=]+)+)(?:[\s"'\\]|\z)"#,
    r"(?i:SECRET_NAME) += +(?<secret>[\w/+=-]{20,})",
    r"(?i:SECRET_NAME): *[|>][+-]?\r?\n +(?<secret>[^\s\\][^\r\n\\]*)",
    r#"--(?i:SECRET_NAME) +(?<secret>[^\s"'\\-][^\s"'\\]*)"#,
    r#"--(?i:SECRET_NAME) +["'](?<secret>[^"'\\]+)"#,
    r#"--(?i:SECRET_NAME)(?:["'],\s*["']|\r?\n *- +["']?)(?<secret>[^\s"'\\-][^\s"'\\]*)"#,
    r#"[?&]key=(?<secret>[\w-]{20,})"#,
    r"<(?i:SECRET_NAME)>(?<secret>[^<]+)</",
    r#"(?<name>(?i:TOKEN_NAME))IS["']?(?<secret>[\w.~+/-]{8,}=*)(?:[^\w.~+/(\[-]|\z)"#,
    r#"(?<name>--(?i:TOKEN_NAME)) +["']?(?<secret>[\w.~+/-]{8,}=*)"#,
    // A name and a value as two fields, in JSON, Python, YAML or XML.
    r#"PAIR"(?<secret>DOUBLE_QUOTED)"#,
    r#"PAIR'(?<secret>SINGLE_QUOTED)"#,
    r#"(?i:name|key)[:=] *(?<name>[\w.-]+)[,\s]+(?i:value)[:=] *(?<secret>[^\s"'\\,{}\[\]]+)"#,
    r#"(?i:value)": *"(?<secret>DOUBLE_QUOTED)",\s*"(?i:name|key)": *"(?<name>[\w.-]+)""#,
    r#"[\[(]b?["'](?<name>[\w.]+-[\w.-]+|(?i:authorization|cookie))["'], *b?["'](?<secret>[^"'\\]+)["'][\])]"#,
];

/// The parts that [`CREDENTIALS`] share. A part may use those after it.
const PARTS: [(&str, &str); 8] = [
    ("PAIR", r#"(?i:name|key)IS["']?(?<name>[\w.-]+)["']?[,\s]+["']?(?i:(?:parameter)?value)IS"#),
    ("SECRET_NAME", SECRET_NAME),
    ("TOKEN_NAME", r"[\w-]*(?:token|pwd|pass|credentials?|key|auth|pat)"),
    // The start of a word, which may follow a colour code.
    ("START", r"(?:\b|\[[0-9;]*[mK])"),
    // What stands between a name and its value.
    ("IS", r#"["']?\]? *(?::=?|=>?) *"#),
    ("PARAMETER", r#"[\w-]+=(?:"[^"\\\s,}\]][^"\\]*"|[^\s"'\\,]+)"#),
    ("DOUBLE_QUOTED", r#"(?:[^"\\]|\\.)+"#),
    // The quotes may be in a JSON string, and the match must stop where that ends.
    ("SINGLE_QUOTED", r#"(?:[^'"\\]|\\[^"]|\\?"[^'"\\,:}\]\r\n])+"#),
];

/// The pattern for the end of a name that always means a credential.
const SECRET_NAME: &str = r"password|passwd|passphrase|secret|secret_key_base|tls\.key|dockerconfigjson|client-key-data|(?:api|secret|private|access)[_-]?key|(?:access|refresh|auth|session|api)[_-]?token";

/// Returns the regular expressions of the `credentials` mask.
pub(super) fn patterns() -> impl Iterator<Item = String> {
    let expand = |pattern: &&str| {
        PARTS.iter().fold((*pattern).to_owned(), |text, (name, part)| text.replace(name, part))
    };
    CREDENTIALS.iter().map(expand)
}

/// Returns whether a match of one of the [`patterns`] is a credential, as far as its name and value show.
pub(super) fn confirms(found: &Captures<'_>) -> bool {
    let text = |group| found.name(group).map(|text| String::from_utf8_lossy(text.as_bytes()));
    let Some(secret) = text("secret") else { return true };
    !is_between_strings(&secret) && text("name").is_none_or(|name| is_secret_text(&name, &secret))
}

/// Returns whether a text is what follows a string in JSON. In `["password=", "x"]`, the quotation marks after the name
/// enclose no password.
fn is_between_strings(text: &str) -> bool {
    static PUNCTUATION: LazyLock<Regex> = LazyLock::new(|| {
        compile(r"(?-u)^(?:\s|\\+[nrt])*[,:}\]](?:[\s,:{}\[\]\d.eE+-]|\\+[nrt]?|true|false|null)*$")
    });
    PUNCTUATION.is_match(text)
}

/// Returns whether a key, field or argument has the name of a credential, such as `openai_api_key`.
fn names_a_credential(name: &str) -> bool {
    static NAMES: LazyLock<Regex> =
        LazyLock::new(|| compile(&format!("(?i-u:{SECRET_NAME}|authorization|cookie)$")));
    NAMES.is_match(name)
}

/// Returns whether a name says where a list goes on, as `next_page_token` does.
fn names_a_cursor(name: &str) -> bool {
    static CURSOR: LazyLock<Regex> = LazyLock::new(|| compile("(?i-u)page|next|continuation|cursor|sync"));
    CURSOR.is_match(name)
}

/// Returns whether the `credentials` mask takes a text under this name for a credential. A `token` is often a piece of
/// a word, and a `key` an id, so under such names the text must look random too.
fn is_secret_text(name: &str, text: &str) -> bool {
    static DOUBTFUL: LazyLock<Regex> = LazyLock::new(|| {
        let word = r"(?i:(?:^|[_.-])(?:token|pwd|pass|credentials?|auth|pat)|(?:signing|encryption|master|license|subscription)[_-]?key)";
        compile(&format!("(?-u)(?:{word}|[a-z]Token|[A-Z]_KEY)$"))
    });
    let has = |test: fn(&char) -> bool| text.chars().any(|character| test(&character));
    let is_mixed = || {
        has(char::is_ascii_digit) && has(char::is_ascii_alphabetic)
            || text.len() >= 20 && has(char::is_ascii_uppercase) && has(char::is_ascii_lowercase)
    };
    let looks_random =
        text.len() >= 8 && !text.starts_with(['/', '<']) && !has(char::is_ascii_whitespace) && is_mixed();
    names_a_credential(name) || looks_random && DOUBTFUL.is_match(name) && !names_a_cursor(name)
}

/// Returns whether the `credentials` mask replaces the whole of a value that has this name.
pub(super) fn is_secret_value(name: &str, value: &Value<'_>) -> bool {
    match value.tokens().next() {
        Some(Token::Text(text @ [_, ..]) | Token::Bytes(text @ [_, ..])) => {
            is_secret_text(name, &value.as_str().map_or_else(|| String::from_utf8_lossy(text), Into::into))
        }
        Some(Token::Unsigned(1000..) | Token::List(1..)) => names_a_credential(name),
        // OpenTelemetry wraps each value in a map that gives its type.
        Some(Token::Map(1)) => value.get("stringValue").is_some_and(|text| is_secret_value(name, &text)),
        _ => false,
    }
}

/// Returns whether a map's key holds the name of a setting, whose value is under another key.
pub(super) fn labels_a_name(key: &str) -> bool {
    ["name", "key", "ParameterKey"].iter().any(|known| key.eq_ignore_ascii_case(known))
}

/// Returns whether a map's key holds the value of a setting, whose name is under another key.
pub(super) fn labels_a_value(key: &str) -> bool {
    ["value", "ParameterValue"].iter().any(|known| key.eq_ignore_ascii_case(known))
}

/// Returns whether the first of two strings in a list looks like the name of an HTTP header, an option or an
/// environment variable, whose value the second is.
pub(super) fn is_setting_name(name: &str) -> bool {
    !name.contains(' ') && (is_header_name(name) || name.contains('_') && name == name.to_ascii_uppercase())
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

    // Any other token is more likely a piece of a word, or says where a list goes on.
    let looks_random =
        |text: &str| text.len() >= 20 || text.len() >= 8 && text.contains(|c: char| c.is_ascii_digit());
    OF_CLIENTS.is_match(name)
        || match value {
            Argument::Text(text) => {
                names_a_credential(name)
                    || TOKEN.is_match(name) && !names_a_cursor(name) && looks_random(text)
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
