//! Storing a stream's events so that each streamed text stays in one piece, where a mask can match it.

use foldhash::HashMap;

use super::tree::Tree;
use crate::{error::Result, node::Value};

/// The key of the map that stands for a piece of text. Its value is the text's position and the piece's length in bytes.
const PIECE: &str = "$piece";

/// Returns a stream's events in the form in which they are stored: a map of `texts` and `events`. Each string under a
/// `delta` is moved to the end of the text that it continues, and only its length stays in the event.
///
/// It fails if an event is nested too deeply.
pub fn pack_events<'a>(events: impl IntoIterator<Item = Value<'a>>) -> Result<Value<'static>> {
    let mut texts = Texts::default();
    let mut events: Vec<_> = events.into_iter().map(|event| Tree::of(&event)).collect();
    for event in &mut events {
        let mut place = event.get("type").text().to_owned();
        texts.take_from(event, &mut place, false);
    }
    let texts = Tree::List(texts.joined.into_iter().map(Tree::Text).collect());
    Tree::Map(vec![("texts".into(), texts), ("events".into(), Tree::List(events))]).to_value()
}

#[derive(Default)]
struct Texts {
    joined: Vec<String>,
    /// The position in `joined` for each place in an event, which is a path with the indexes on the way.
    positions: HashMap<String, usize>,
}

impl Texts {
    fn take_from(&mut self, tree: &mut Tree, place: &mut String, is_delta: bool) {
        let length = place.len();
        match tree {
            Tree::Text(piece) if is_delta && !piece.is_empty() => {
                let position = *self.positions.entry(place.clone()).or_insert(self.joined.len());
                self.joined.resize(self.positions.len(), String::new());
                self.joined[position].push_str(piece);
                let numbers = [position, piece.len()].map(|number| Tree::Other((number as u64).into()));
                *tree = Tree::Map(vec![(PIECE.into(), Tree::List(numbers.into()))]);
            }
            Tree::List(items) => {
                for item in items {
                    self.take_from(item, place, is_delta);
                }
            }
            Tree::Map(entries) => {
                for (_, index) in entries.iter().filter(|(key, _)| key.ends_with("index")) {
                    place.push_str(&format!("[{:?}]", index.position()));
                }
                let indexed = place.len();
                for (key, inner) in entries.iter_mut().filter(|(key, _)| key != "type" && key != "role") {
                    place.truncate(indexed);
                    place.extend([".", key]);
                    self.take_from(inner, place, is_delta || key == "delta");
                }
            }
            _ => {}
        }
        place.truncate(length);
    }
}

/// Returns the list of events that [`pack_events`] was given. If a mask has changed a text's length, the text's last
/// piece takes whatever is left.
///
/// It fails if an event is nested too deeply.
pub fn unpack_events(packed: &Value<'_>) -> Result<Value<'static>> {
    let mut packed = Tree::of(packed);
    let mut events = packed.remove("events");
    let mut texts: Vec<_> = packed.get("texts").items().iter().map(|text| (text.text(), 0)).collect();
    each_piece(&mut events, &mut |_, position, _| {
        if let Some((_, pieces)) = texts.get_mut(position) {
            *pieces += 1;
        }
    });
    each_piece(&mut events, &mut |tree, position, length| {
        if let Some((rest, pieces)) = texts.get_mut(position) {
            *pieces -= 1;
            let (piece, after) =
                rest.split_at(if *pieces == 0 { rest.len() } else { rest.floor_char_boundary(length) });
            *tree = Tree::Text(piece.into());
            *rest = after;
        }
    });
    events.to_value()
}

/// Calls `visit` with each map that stands for a piece, the position of its text, and its length.
fn each_piece(tree: &mut Tree, visit: &mut impl FnMut(&mut Tree, usize, usize)) {
    if let [position, length] = tree.get(PIECE).items()
        && let Some((position, length)) = position.position().zip(length.position())
    {
        return visit(tree, position, length);
    }
    match tree {
        Tree::List(items) => items.iter_mut().for_each(|item| each_piece(item, visit)),
        Tree::Map(entries) => entries.iter_mut().for_each(|(_, inner)| each_piece(inner, visit)),
        _ => {}
    }
}
