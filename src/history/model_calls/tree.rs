//! A value that can be changed in place.

use crate::{
    error::Result,
    node::{Value, value::builder::Builder},
};

/// A value whose maps, lists and strings can be changed in place.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Tree {
    #[default]
    Null,
    Text(String),
    List(Vec<Tree>),
    Map(Vec<(String, Tree)>),
    /// A number, a boolean or some bytes.
    Other(Value<'static>),
}

impl Tree {
    /// Converts a value. An object that the Python package stored becomes the map of its set fields, and a tuple a list.
    pub fn of(value: &Value<'_>) -> Self {
        if let Some(text) = value.as_str() {
            return Self::Text(text.into());
        }
        if let Some(items) = value.items() {
            return Self::List(items.map(|item| Self::of(&item)).collect());
        }
        let Some(entries) = value.entries() else {
            return if value.is_null() { Self::Null } else { Self::Other(value.clone().into_owned()) };
        };
        let mut map = Self::Map(entries.map(|(key, inner)| (key.into(), Self::of(&inner))).collect());
        if map.remove("$py").text() == "tuple" {
            return map.remove("items");
        }
        for name in map.remove("$unset").items() {
            if *map.get(name.text()) == Self::Null {
                map.remove(name.text());
            }
        }
        map
    }

    /// Converts the tree to a value. It fails if the tree is nested too deeply.
    pub fn to_value(&self) -> Result<Value<'static>> {
        let mut out = Builder::default();
        self.write(&mut out);
        Ok(Value::from_msgpack(out.written())?)
    }

    fn write(&self, out: &mut Builder) {
        match self {
            Self::Null => out.null(),
            Self::Text(text) => out.text(text),
            Self::Other(value) => out.stored(value.as_msgpack()),
            Self::List(items) => {
                let list = out.open();
                for item in items {
                    item.write(out);
                }
                out.close_list(list, items.len());
            }
            Self::Map(entries) => {
                let map = out.open();
                for (key, inner) in entries {
                    out.key(key);
                    inner.write(out);
                }
                out.close_map(map);
            }
        }
    }

    /// Returns the text, which is empty if the tree is not text.
    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    /// Returns the items, of which there are none if the tree is not a list.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// Returns the tree as a position in a list, if it is a number.
    pub fn position(&self) -> Option<usize> {
        if let Self::Other(value) = self { value.decode().ok() } else { None }
    }

    /// Returns what is under `key`, or `Null` if nothing is.
    pub fn get(&self, key: &str) -> &Self {
        let Self::Map(entries) = self else { return &Self::Null };
        entries.iter().find(|(name, _)| name == key).map_or(&Self::Null, |(_, inner)| inner)
    }

    /// Removes and returns what is under `key`, or `Null` if nothing is.
    pub fn remove(&mut self, key: &str) -> Self {
        let Self::Map(entries) = self else { return Self::Null };
        entries.iter().position(|(name, _)| name == key).map_or(Self::Null, |place| entries.remove(place).1)
    }

    /// Returns the place under `key`, which is added if it is missing. A tree that is not a map becomes an empty one.
    pub fn entry(&mut self, key: &str) -> &mut Self {
        match self {
            Self::Map(entries) => {
                let place = entries.iter().position(|(name, _)| name == key).unwrap_or(entries.len());
                if place == entries.len() {
                    entries.push((key.into(), Self::Null));
                }
                &mut entries[place].1
            }
            _ => {
                *self = Self::Map(Vec::new());
                self.entry(key)
            }
        }
    }

    /// Returns the list's items, to change them. A tree that is not a list becomes an empty one.
    pub fn items_mut(&mut self) -> &mut Vec<Self> {
        match self {
            Self::List(items) => items,
            _ => {
                *self = Self::List(Vec::new());
                self.items_mut()
            }
        }
    }

    /// Returns the list's item at `position`. For any position past the end, one item is added and returned.
    pub fn item(&mut self, position: &Self) -> &mut Self {
        let items = self.items_mut();
        let place = position.position().unwrap_or(0).min(items.len());
        if place == items.len() {
            items.push(Self::Null);
        }
        &mut items[place]
    }

    /// Appends to the text. A tree that is not text becomes `more`.
    pub fn push_str(&mut self, more: &str) {
        match self {
            Self::Text(text) => text.push_str(more),
            _ => *self = Self::Text(more.into()),
        }
    }

    /// Replaces this map's entries with those of `newer` that are not null, and adds the rest.
    pub fn update(&mut self, newer: Self) {
        let Self::Map(entries) = newer else { return };
        for (key, inner) in entries {
            let place = self.entry(&key);
            if inner != Self::Null {
                *place = inner;
            }
        }
    }
}

/// Returns a value with each object that the Python package stored turned into the plain map of its fields.
pub(in crate::history) fn without_python_tags<'a>(value: &'a Value<'_>) -> Value<'a> {
    let has_tags = memchr::memmem::find(value.as_msgpack(), b"$py").is_some();
    has_tags.then(|| Tree::of(value).to_value().ok()).flatten().unwrap_or_else(|| value.borrowed())
}
