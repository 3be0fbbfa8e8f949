//! Chat histories: OpenAI's and Anthropic's message lists, and the item lists of OpenAI's Responses API.

use super::{
    part::Part,
    pieces::{Piece, PieceRole, pieces_of},
    records::Records,
    sink::Sink,
    thread::Thread,
};
use crate::{
    error::Result,
    node::{Field, Step, invalid::Invalid},
};

const WRAPPERS: [&str; 3] = ["messages", "traj", "history"];

pub(super) fn recognises(record: Part<'_>) -> bool {
    let is_message = |part: Part<'_>| {
        let says_something =
            ["content", "parts", "tool_calls", "function_call"].iter().any(|name| part.get(name).is_there());
        part.get("role")
            .text()
            .is_some_and(|role| says_something || ["user", "assistant", "system"].contains(&role))
    };
    let is_conversation = |part: Part<'_>| part.is_list() && part.items().next().is_none_or(is_message);
    is_message(record)
        || is_conversation(record)
        || WRAPPERS.iter().any(|name| is_conversation(record.get(name)))
}

/// Imports a chat history. Each conversation becomes the run `NAME/N`, counting from 0.
pub(super) fn import(records: &mut Records, name: &str, sink: &mut Sink<'_>) -> Result<()> {
    let begin = |sink: &mut Sink<'_>| {
        sink.summary.conversations += 1;
        Conversation {
            thread: Thread::new(format!("{name}/{}", sink.summary.conversations - 1)),
            messages: 0,
        }
    };
    // The conversation whose messages are themselves the file's records.
    let mut bare = None;
    while let Some(record) = sink.next(records)? {
        let open = bare.take().filter(|_| !record.after_list_edge);
        let record = record.part();
        let (messages, about) = match WRAPPERS.into_iter().find(|name| record.get(name).is_list()) {
            Some(name) => (record.get(name), record.without(&[name])),
            None if record.is_list() => (record, None),
            None if record.get("role").text().is_some()
                || open.is_some() && record.get("type").text().is_some() =>
            {
                bare.insert(open.unwrap_or_else(|| begin(sink))).add_message(record, sink)?;
                continue;
            }
            None => {
                let expected = r#"expected a message with a "role", or a list under "messages" or "traj""#;
                return Err(Invalid::Shape(format!("not a chat history: {expected}")).into());
            }
        };
        let mut conversation = begin(sink);
        if about.is_some() || messages.items().next().is_none() {
            conversation.thread.add(
                Step::new("conversation").with(Field::Meta, about),
                "about",
                None,
                sink,
            )?;
        }
        messages.items().try_for_each(|message| conversation.add_message(message, sink))?;
    }
    Ok(())
}

struct Conversation {
    thread: Thread,
    messages: u64,
}

impl Conversation {
    fn add_message(&mut self, message: Part<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let place = self.messages.to_string();
        self.messages += 1;
        let no_role = || Invalid::Shape(format!("message {place} of {:?} has no \"role\"", self.thread.run));
        let mut speaker = None;
        for Piece { step, block, role, call_id, tool } in pieces_of(message).ok_or_else(no_role)? {
            let place = block.map_or_else(|| place.clone(), |block| format!("{place}.{block}"));
            match role {
                PieceRole::Said => speaker = Some(self.thread.add(step, &place, None, sink)?),
                PieceRole::Call => {
                    let key = self.thread.add(step, &place, speaker.as_deref(), sink)?;
                    self.thread.open_call(key, call_id, tool);
                }
                PieceRole::Result => self.thread.add_result(step, &place, [call_id, tool], sink)?,
                PieceRole::Item => self.thread.add_item(step, &place, message, tool, sink)?,
            }
        }
        Ok(())
    }
}
