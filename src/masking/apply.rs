//! Applying a log's masking rules to steps and values.

use std::{borrow::Cow, collections::BTreeSet};

use super::{
    credentials,
    layers::{Layers, may_match, quote_for_number},
    rules::Rule,
};
use crate::{
    error::Result,
    node::{Field, Step, Token, Value, invalid::Invalid, value::token},
};

/// The entry of a masked node's `meta` that names the rules that matched.
const MARK: &str = "stepseal.masked";

#[derive(Default)]
pub(crate) struct Masks(pub Vec<Rule>);

impl Masks {
    /// Returns a copy of the step with its matches masked, or `None` if no rule matches. It fails if a match is in a
    /// header field by which the step is looked up, such as its run or key.
    pub fn apply<'a>(&self, step: &Step<'a>) -> Result<Option<Step<'a>>, Invalid> {
        if self.0.is_empty() {
            return Ok(None);
        }
        for (field, text) in
            step.header.texts().into_iter().filter(|(field, _)| !matches!(*field, "name" | "agent"))
        {
            self.check_name(field, text.unwrap_or_default())?;
        }
        let mut masking = Masking { rules: &self.0, matched: BTreeSet::new() };
        let [name, agent] =
            [&step.header.name, &step.header.agent].map(|text| masking.text(text.as_deref()?));
        let [input, output, meta] = step
            .payloads
            .0
            .each_ref()
            .map(|value| value.as_ref().map_or(Ok(None), |value| masking.value(value)));
        if masking.matched.is_empty() {
            return Ok(None);
        }
        let mut masked = step.clone();
        for (slot, text) in [(&mut masked.header.name, name), (&mut masked.header.agent, agent)] {
            *slot = text.map(Cow::from).or(slot.take());
        }
        for (slot, value) in masked.payloads.0.iter_mut().zip([input?, output?, meta?]) {
            *slot = value.or(slot.take());
        }
        let meta = masked.payloads[Field::Meta].take();
        let mark = (MARK, Value::encode(&masking.matched)?);
        let others: Vec<_> = match meta.as_ref().map(|meta| (meta, meta.entries())) {
            Some((_, Some(entries))) => entries.filter(|&(key, _)| key != MARK).collect(),
            Some((meta, None)) => vec![("meta", meta.borrowed())],
            None => Vec::new(),
        };
        Ok(Some(masked.meta(Value::map(others.into_iter().chain([mark]))?)))
    }

    /// Returns whether any rule matches in a step. This is for copied nodes, which cannot be masked and keep their ids.
    pub fn find_any(&self, step: &Step<'_>) -> bool {
        let is_in = |field| {
            let value = step.payloads[field].as_ref();
            self.comparable(field, value) != Masks::default().comparable(field, value)
        };
        let is_in_text =
            |text: &Option<Cow<'_, str>>| text.as_ref().is_some_and(|text| self.text(text) != *text);
        !self.0.is_empty()
            && (Field::ALL.into_iter().any(is_in)
                || [&step.header.name, &step.header.agent].into_iter().any(is_in_text))
    }

    /// Returns a payload in a form that is the same whether or not it was masked when it was stored.
    pub fn comparable<'a>(&self, field: Field, value: Option<&'a Value<'_>>) -> Option<Value<'a>> {
        let mut value = value?.borrowed();
        if field == Field::Meta && value.get(MARK).is_some() {
            let others: Vec<_> = value.entries()?.filter(|&(key, _)| key != MARK).collect();
            value = Value::map(others).ok()?;
        }
        // Masking wraps a `meta` that is not a map, so unwrap it.
        while field == Field::Meta
            && let (Some(1), Some(inner)) = (value.entries().map(Iterator::count), value.get("meta"))
        {
            value = inner.into_owned();
        }
        if field == Field::Meta && value.entries().is_some_and(|mut entries| entries.next().is_none()) {
            return None;
        }
        let masked =
            (!self.0.is_empty()).then(|| Masking { rules: &self.0, matched: BTreeSet::new() }.value(&value));
        Some(masked.and_then(Result::ok).flatten().unwrap_or(value))
    }

    /// Returns whether the node with this `meta` was masked by a rule that is not in this set.
    pub fn lack_a_rule_of(&self, meta: Option<&Value<'_>>) -> bool {
        let names = meta.and_then(|meta| meta.get(MARK)?.decode::<Vec<String>>().ok());
        names.into_iter().flatten().any(|name| self.0.iter().all(|rule| rule.name != name))
    }

    /// Fails if a rule matches `text`, which is a name used for lookups and so cannot be masked.
    pub fn check_name(&self, field: &str, text: &str) -> Result<(), Invalid> {
        if !may_match(&self.0, text.as_bytes()) {
            return Ok(());
        }
        // Random ids pass for card numbers now and then.
        let layers = Layers::of(text.as_bytes());
        let found = self.0.iter().find(|rule| !rule.is_of_cards && !layers.matches(rule).is_empty());
        let problem = |rule: &Rule| {
            format!("matches the mask {:?}, and can be neither masked nor erased; choose another", rule.name)
        };
        found.map_or(Ok(()), |rule| Err(Invalid::field(field, problem(rule))))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        Masking { rules: &self.0, matched: BTreeSet::new() }.text(text).map_or(text.into(), Cow::from)
    }
}

/// One pass of masking, which collects the names of the rules that matched. The methods that mask return `None` if
/// nothing matched.
struct Masking<'a> {
    rules: &'a [Rule],
    matched: BTreeSet<&'a str>,
}

impl<'a> Masking<'a> {
    fn marker(&mut self, rule: &'a Rule) -> String {
        self.matched.insert(&rule.name);
        format!("[masked:{}]", rule.name)
    }

    fn bytes(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        if !may_match(self.rules, bytes) {
            return None;
        }
        let layers = Layers::of(bytes);
        let matches = |rule| layers.matches(rule).into_iter().map(move |place| (place, rule));
        let mut found: Vec<_> = self.rules.iter().flat_map(matches).collect();
        found.sort_by_key(|(place, _)| place.start);
        let mut masked = Vec::new();
        let mut done = 0;
        for (place, rule) in found {
            // Matches that overlap get one marker.
            if place.start >= done {
                let quote = quote_for_number(bytes, place.clone());
                masked
                    .extend([&bytes[done..place.start], quote, self.marker(rule).as_bytes(), quote].concat());
            }
            done = done.max(place.end);
        }
        (done > 0).then(|| [&masked, &bytes[done..]].concat()).filter(|masked| masked != bytes)
    }

    fn text(&mut self, text: &str) -> Option<String> {
        self.bytes(text.as_bytes()).map(|masked| String::from_utf8_lossy(&masked).into())
    }

    /// Masks a value. The recursion goes no deeper than values may nest.
    fn value(&mut self, value: &Value<'_>) -> Result<Option<Value<'static>>, Invalid> {
        Ok(match token::next(&mut value.as_msgpack())? {
            Token::Text(_) => self.text(value.as_str().unwrap_or_default()).map(Value::from),
            Token::Bytes(bytes) => self.bytes(bytes).map(|masked| Value::bytes(&masked)),
            Token::Unsigned(_) | Token::Extension(..) => self.text(&value.to_string()).map(Value::from),
            Token::List(_) => {
                let items = || value.items().into_iter().flatten();
                let mut masked = items().map(|item| self.value(&item)).collect::<Result<Vec<_>, _>>()?;
                // HTTP libraries give a header as a list of its name and its value, and a command is a list of words.
                let is_pair = masked.len() == 2;
                let is_name =
                    |name: &&str| name.starts_with("--") || is_pair && credentials::is_setting_name(name);
                for ((name, value), slot) in items().zip(items().skip(1)).zip(masked.iter_mut().skip(1)) {
                    if let Some(name) = name.as_str().filter(is_name)
                        && !value.as_str().is_some_and(|next| next.starts_with("--"))
                        && let Some(marker) = self.marker_under(name, &value)
                    {
                        *slot = Some(marker);
                    }
                }
                let is_changed = masked.iter().any(Option::is_some);
                is_changed
                    .then(|| {
                        Value::list(masked.into_iter().zip(items()).map(|(new, old)| new.unwrap_or(old)))
                    })
                    .transpose()?
            }
            Token::Map(_) => self.map(value)?,
            _ => None,
        })
    }

    /// Returns the marker that replaces a whole value, if its name shows that it is a credential.
    fn marker_under(&mut self, name: &str, value: &Value<'_>) -> Option<Value<'static>> {
        let rule = self.rules.iter().find(|rule| rule.guards_keys)?;
        credentials::is_secret_value(name, value).then(|| self.marker(rule).into())
    }

    fn map(&mut self, map: &Value<'_>) -> Result<Option<Value<'static>>, Invalid> {
        let mut entries = Vec::new();
        let mut is_changed = false;
        let pair_name = map.entries().into_iter().flatten().find(|(key, _)| credentials::labels_a_name(key));
        let pair_name = pair_name.as_ref().and_then(|(_, name)| name.as_str());
        for (place, (key, value)) in map.entries().into_iter().flatten().enumerate() {
            let name = pair_name.filter(|_| credentials::labels_a_value(key)).unwrap_or(key);
            let masked = match self.marker_under(name, &value) {
                Some(marker) => Some(marker),
                None => self.value(&value)?,
            };
            // Two keys may be masked alike, and neither value is to be lost.
            let renamed = self.text(key).map(|key| format!("{key}#{place}"));
            is_changed |= masked.is_some() || renamed.is_some();
            entries.push((renamed.map_or(key.into(), Cow::from), masked.unwrap_or(value)));
        }
        is_changed.then(|| Value::map(entries)).transpose()
    }
}
