//! Giving a recorded call its causes. Each request repeats its whole conversation, so the last answer in it that was recorded
//! here is where it goes on from, and only the messages after that become nodes.

use std::{collections::BTreeSet, ops::Range};

use blake3::Hash;
use foldhash::{HashMap, HashSet};

use super::conversation::{
    gist_of, handle_of, is_call, is_models, messages_asked, pieces_answered, pieces_in,
};
use crate::{
    history::digest_of_opened,
    import::{labels::move_content, part::Part, pieces::Piece},
    node::{Field, Step, Time, Value, limits},
};

/// The context before a conversation's first message.
const NO_CONTEXT: Hash = Hash::from_bytes([0; 32]);

/// The steps of one execution so far, as far as later ones may follow from them. Steps are known by their keys.
pub(super) struct Causes {
    run: String,
    key_prefix: String,
    keys: u64,
    /// The steps that have their parents, and are yet to be committed.
    pub ready: Vec<Step<'static>>,
    /// The step that began the execution, and the call that ended last.
    pub start: String,
    pub latest: String,
    /// The steps that no other follows from yet.
    loose_ends: BTreeSet<String>,
    /// The steps whose commit failed, and which therefore cannot be parents.
    pub lost: HashSet<String>,
    /// The node of each message, by the hash of that message and of all before it since the last answer.
    messages: HashMap<Hash, String>,
    /// The answers of models, by each piece of them, with and without the context in which it was given.
    answers: HashMap<Hash, Answer>,
    tool_calls: Vec<ToolCall>,
    /// The places in `tool_calls` of those that have no node yet, and of the latest with each handle.
    pending: BTreeSet<usize>,
    by_handle: HashMap<String, usize>,
}

#[derive(Clone)]
struct Answer {
    key: String,
    tool_calls: Range<usize>,
}

/// A call that a model has asked for. Its node waits for its result, since the call may yet be made through MCP, which is then
/// the better record of it.
struct ToolCall {
    handle: String,
    tool: Option<String>,
    asked_by: Vec<String>,
    step: Option<Step<'static>>,
    key: Option<String>,
}

/// The causes of a call, and what its end needs to know of its beginning.
#[derive(Clone)]
pub(super) struct Placement {
    pub parents: Vec<String>,
    /// The hash of all in a model call's conversation that the model did not write.
    context: Hash,
    /// The model's call that an MCP call carries out, and its id.
    carries_out: Option<usize>,
    pub call_id: Option<Value<'static>>,
}

impl Placement {
    fn after(parents: Vec<String>) -> Self {
        Self { parents, context: NO_CONTEXT, carries_out: None, call_id: None }
    }
}

fn chained(before: Hash, more: &[u8]) -> Hash {
    blake3::keyed_hash(before.as_bytes(), more)
}

/// Returns the hash under which an answer is known by the id of its response, or of its conversation at the provider.
fn by_id(id: Part<'_>) -> Option<Hash> {
    id.get("id").or(id).text().map(|id| blake3::hash(id.as_bytes()))
}

impl Causes {
    pub fn new(run: &str, execution: &str) -> Self {
        Self {
            run: run.into(),
            key_prefix: format!("proxy/{execution}/"),
            keys: 0,
            ready: Vec::new(),
            start: String::new(),
            latest: String::new(),
            loose_ends: BTreeSet::new(),
            lost: HashSet::default(),
            messages: HashMap::default(),
            answers: HashMap::default(),
            tool_calls: Vec::new(),
            pending: BTreeSet::new(),
            by_handle: HashMap::default(),
        }
    }

    pub fn new_key(&mut self) -> String {
        self.keys += 1;
        format!("{}{}", self.key_prefix, self.keys)
    }

    /// Makes a step ready, with these parents and its own key or else a new one, and returns that key.
    pub fn add(&mut self, mut step: Step<'_>, parents: &[String]) -> String {
        let key = step.header.key.take().map_or_else(|| self.new_key(), Into::into);
        step.payloads[Field::Meta] = move_content(&mut step.header, step.payloads[Field::Meta].as_ref());
        let parents: BTreeSet<_> = parents.iter().filter(|parent| !self.lost.contains(*parent)).collect();
        for parent in &parents {
            self.loose_ends.remove(*parent);
        }
        let step = step.into_owned().run(self.run.clone()).key(key.clone());
        self.ready.push(step.parents(parents.into_iter().take(limits::PARENTS)));
        self.loose_ends.insert(key.clone());
        key
    }

    /// Places a call that nothing but its time links to another.
    pub fn place_next(&self) -> Placement {
        Placement::after(vec![self.latest.clone()])
    }

    /// Places a call through MCP after the model call that asked for it, if there is one. Agents often put the server's name
    /// before the tool's, and some change the arguments.
    pub fn place_tool_call(&mut self, name: &str, arguments: &Value<'_>) -> Placement {
        let is_named = |&place: &usize| {
            let before_name = self.tool_calls[place].tool.as_ref().and_then(|tool| tool.strip_suffix(name));
            before_name.is_some_and(|before| !before.ends_with(char::is_alphanumeric))
        };
        let payload = |place: usize, field| self.tool_calls[place].step.as_ref()?.payloads[field].as_ref();
        let named: Vec<_> = self.pending.iter().copied().filter(is_named).collect();
        let wanted = Some(digest_of_opened(arguments));
        let same = named.iter().find(|&&place| payload(place, Field::Input).map(digest_of_opened) == wanted);
        let Some(&place) = same.or(named.last()) else { return self.place_next() };
        let id =
            payload(place, Field::Meta).and_then(|meta| Part::from(meta).any(&["call_id", "id"]).value());
        let placement = Placement {
            carries_out: Some(place),
            call_id: id.map(Value::into_owned),
            ..Placement::after(self.tool_calls[place].asked_by.clone())
        };
        self.pending.remove(&place);
        placement
    }

    /// Places a model call. With `adds_messages`, it first makes the messages ready that are new in its request.
    pub fn place_model_call(&mut self, request: Part<'_>, adds_messages: bool) -> Placement {
        let messages = messages_asked(request);
        let pieces = pieces_in(Part::from(&messages).items());
        let kept_there = by_id(request.any(&["previous_response_id", "conversation"]));
        let mut anchor = kept_there.and_then(|id| self.answers.get(&id)).cloned();
        let mut first_new = 0;
        let mut context = NO_CONTEXT;
        let gists: Vec<_> = pieces.iter().map(gist_of).collect();
        // A request that goes on from a conversation at the provider repeats only its instructions.
        if let (Some(_), Some(Some(first))) = (&anchor, gists.first()) {
            let opening = chained(blake3::hash(self.start.as_bytes()), first.as_bytes());
            first_new =
                usize::from(request.get("instructions").is_given() && self.messages.contains_key(&opening));
        }
        for (place, (piece, gist)) in pieces.iter().zip(&gists).enumerate() {
            let known =
                |gist: Hash| self.answers.get(&chained(context, gist.as_bytes())).or(self.answers.get(&gist));
            if !is_models(piece) {
                context = chained(context, gist.unwrap_or(NO_CONTEXT).as_bytes());
            } else if let Some(answer) = gist.and_then(known) {
                anchor = Some(answer.clone());
                first_new = place + 1;
            } else if first_new == place && anchor.is_some() {
                first_new += 1;
            }
        }
        let mut parents = Vec::new();
        if adds_messages {
            parents = self.add_messages(pieces.into_iter().zip(gists).skip(first_new), anchor.as_ref());
            // The prompt of a new conversation may hold what the program has just learned.
            parents
                .extend(anchor.is_none().then(|| self.latest.clone()).filter(|latest| *latest != self.start));
        }
        Placement { context, ..Placement::after(parents) }
    }

    /// Makes nodes of the messages after an answer, except those that an earlier request had too. Returns the last ones.
    fn add_messages<'a>(
        &mut self,
        pieces: impl Iterator<Item = (Piece<'a>, Option<Hash>)>,
        anchor: Option<&Answer>,
    ) -> Vec<String> {
        let mut heads = vec![anchor.map_or(&self.start, |answer| &answer.key).clone()];
        let mut chain = blake3::hash(heads[0].as_bytes());
        let mut unanswered: Vec<_> = anchor.map_or(0..0, |answer| answer.tool_calls.clone()).collect();
        for (piece, gist) in pieces {
            chain = chained(chain, gist.unwrap_or(NO_CONTEXT).as_bytes());
            let handle = handle_of(&piece);
            let is_new_call = is_call(&piece);
            let mut step = piece.step;
            let mut parents = heads.clone();
            if step.header.kind == "observation" {
                let own = unanswered.iter().position(|&place| self.tool_calls[place].handle == handle);
                step = step.agent("tool");
                match own.map(|own| unanswered.remove(own)).or(self.by_handle.get(&handle).copied()) {
                    Some(place) => {
                        parents = self.node_of(place);
                        let ToolCall { tool, asked_by, .. } = &self.tool_calls[place];
                        step.header.name = tool.clone().map(Into::into);
                        heads.retain(|head| !asked_by.contains(head));
                    }
                    None => heads.clear(),
                }
            } else if !is_new_call {
                heads.clear();
            }
            if step.header.kind == "llm_call" {
                // No model was called for this here. It is an example, or was said before the program began.
                step.header.kind = "message".into();
            }
            let key = match self.messages.get(&chain).filter(|key| !self.lost.contains(*key)) {
                Some(key) => key.clone(),
                None => self.add(step, &parents),
            };
            self.messages.insert(chain, key.clone());
            if is_new_call {
                let tool = piece.tool.name().map(Into::into);
                unanswered.push(self.remember(ToolCall {
                    handle,
                    tool,
                    asked_by: parents,
                    step: None,
                    key: Some(key),
                }));
            } else {
                heads.push(key);
            }
        }
        heads
    }

    fn remember(&mut self, call: ToolCall) -> usize {
        self.by_handle.insert(call.handle.clone(), self.tool_calls.len());
        self.tool_calls.push(call);
        self.tool_calls.len() - 1
    }

    /// Returns the key of a tool call's node, which is made ready if there is none yet.
    fn node_of(&mut self, place: usize) -> Vec<String> {
        self.pending.remove(&place);
        if let Some(step) = self.tool_calls[place].step.take() {
            let asked_by = self.tool_calls[place].asked_by.clone();
            self.tool_calls[place].key = Some(self.add(step, &asked_by));
        }
        Vec::from_iter(self.tool_calls[place].key.clone())
    }

    /// Notes that a call has ended as the step `key`. If that is a model's, `response` is what it answered.
    pub fn note_end(&mut self, key: &str, placement: &Placement, response: Part<'_>, now: Time) {
        self.latest = key.into();
        self.loose_ends.insert(key.into());
        if let Some(call) = placement.carries_out.map(|place| &mut self.tool_calls[place]) {
            call.step = None;
            call.key = Some(key.into());
        }
        let first = self.tool_calls.len();
        let mut marks =
            Vec::from_iter([response, response.get("conversation")].into_iter().filter_map(by_id));
        for piece in pieces_answered(response) {
            if let Some(gist) = gist_of(&piece) {
                marks.extend([gist, chained(placement.context, gist.as_bytes())]);
            }
            if is_call(&piece) {
                let place = self.remember(ToolCall {
                    handle: handle_of(&piece),
                    tool: piece.tool.name().map(Into::into),
                    asked_by: vec![key.into()],
                    step: Some(piece.step.into_owned().time(now)),
                    key: None,
                });
                self.pending.insert(place);
            }
        }
        let answer = Answer { key: key.into(), tool_calls: first..self.tool_calls.len() };
        self.answers.extend(marks.into_iter().map(|mark| (mark, answer.clone())));
    }

    /// Makes the tool calls ready that never got a result, and returns all the steps that no other follows from.
    pub fn last_steps(&mut self) -> Vec<String> {
        for place in std::mem::take(&mut self.pending) {
            self.node_of(place);
        }
        self.loose_ends.iter().cloned().collect()
    }
}
