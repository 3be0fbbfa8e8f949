//! Chat histories: OpenAI's, Anthropic's and Gemini's message lists, and the item lists of OpenAI's Responses API.

use super::{
    content::Entry,
    part::Part,
    pieces::{Piece, PieceRole, pieces_of},
    records::Records,
    sameness::{Likeness, likeness},
    sink::{RECORD, Sink},
    thread::Thread,
};
use crate::{error::Result, node::invalid::Invalid};

const WRAPPERS: [&str; 4] = ["messages", "traj", "history", "contents"];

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
        let about = Entry::new(Part::from(&about), &[], &[]);
        let opening = about.step("conversation", None, &[]);
        let stored = sink.stored(&format!("{}/about", conversation.thread.run))?;
        let has_fields = opening.payloads.0.iter().any(Option::is_some);
        // The fields beside the messages may change as the messages grow, as a time or a total does.
        let has_changed = !messages.is_empty()
            && match &stored {
                Some(node) => likeness(sink.masks(), node, &opening) == Likeness::Different,
                None => has_fields && sink.reader.head(&conversation.thread.run)?.is_some(),
            };
        if !has_changed && (has_fields || messages.is_empty()) {
            conversation.thread.add(opening, "about", None, sink)?;
        }
        messages.items().try_for_each(|message| conversation.add_message(message, sink))?;
        if has_changed {
            conversation.thread.add_latest(about.step(RECORD, None, &[]).name("about"), "later", sink)?;
        }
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
        let pieces = pieces_of(message).ok_or_else(no_role)?;
        let is_nested = !message.get("content").is_there() && message.any(&["parts", "message"]).is_given();
        if is_nested && self.thread.passes_whole(&place, message, sink)? {
            return Ok(());
        }
        for Piece { step, block, role, call_id, tool } in pieces {
            let place = block.map_or_else(|| place.clone(), |block| format!("{place}.{block}"));
            match role {
                PieceRole::Said => speaker = Some(self.thread.add(step, &place, None, sink)?),
                PieceRole::Call => {
                    let key = self.thread.add(step, &place, speaker.as_deref(), sink)?;
                    self.thread.open_call(key, call_id, tool);
                }
                PieceRole::Result => _ = self.thread.add_result(step, &place, [call_id, tool], sink)?,
                PieceRole::Item => _ = self.thread.add_item(step, &place, message, tool, sink)?,
            }
        }
        Ok(())
    }
}
