//! A node before it is recorded.

use std::borrow::Cow;

use super::{
    hash::Seed,
    header::{Header, OWN_PREFIX, Status, is_own_run},
    id::NodeId,
    invalid::Invalid,
    limits, page,
    payloads::{Field, Payloads},
    recorded::Node,
    reference::Parent,
    remains::Remains,
    time::Time,
    value::payload_value::Value,
};

/// A step to append.
///
/// ```
/// use stepseal::{Step, Value};
///
/// let step = Step::new("tool_call")
///     .run("trip")
///     .name("search_flights")
///     .input(Value::from_json(r#"{"to": "OSL"}"#)?)
///     .output("4 flights");
/// # Ok::<(), stepseal::node::Invalid>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Step<'a> {
    pub(crate) header: Header<'a>,
    /// The parents' keys, or their ids in hex. `None` stands for the run's head.
    pub(crate) parents: Option<Vec<Cow<'a, str>>>,
    pub(crate) payloads: Payloads<Option<Value<'a>>>,
    /// The seed of a copied node. A step with a seed is a copy, and is stored exactly as given.
    pub(crate) seed: Option<Seed>,
    /// The nonce, salts and commitments that replace the seed of a copied node with an erased payload. A step that has
    /// them is a copy, and is stored exactly as given.
    pub(crate) remains: Option<Box<Remains>>,
    /// The id of the original node, if the step is a copy. The id that is computed for the copy must match it.
    pub(crate) id: Option<NodeId>,
    pub(crate) precondition: Precondition,
}

/// The condition under which a step is appended. Only the log's own operations and the importers set one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Precondition {
    #[default]
    Plain,
    /// The step is one of the log's own records.
    Own,
    /// The step's run must not exist yet.
    StartsRun,
    /// The head of the step's run must be among the step's parents.
    ExtendsHead,
    /// The step's parents were inferred from the data available, so a retry under the same key may have other parents.
    InferredParents,
}

impl<'a> Step<'a> {
    /// Creates a step of this kind. By default the step is successful, is in the run `main`, has its run's head as its
    /// parent, and gets the time at which it is appended.
    pub fn new(kind: impl Into<Cow<'a, str>>) -> Self {
        let header = Header {
            run: "main".into(),
            key: None,
            kind: kind.into(),
            name: None,
            agent: None,
            within: None,
            time: None,
            status: Status::Ok,
            writer: None,
        };
        Self {
            header,
            parents: None,
            payloads: Payloads::default(),
            seed: None,
            remains: None,
            id: None,
            precondition: Precondition::Plain,
        }
    }

    /// Creates a copy of a node from another log, which keeps the node's id when appended. Returns `None` for a node
    /// from a proof, which has neither a seed nor remains.
    pub fn copy_of(node: &'a Node) -> Option<Self> {
        (node.seed.is_some() || node.remains.is_some()).then(|| Self {
            header: node.header.clone(),
            parents: Some(node.parents.iter().map(|id| id.to_string().into()).collect()),
            payloads: Payloads(Field::ALL.map(|field| node.payloads[field].value().map(Value::borrowed))),
            seed: node.seed,
            remains: node.remains.map(Box::new),
            id: Some(node.id),
            precondition: Precondition::Plain,
        })
    }

    /// Sets the run (the line of history) that the step extends.
    pub fn run(mut self, run: impl Into<Cow<'a, str>>) -> Self {
        self.header.run = run.into();
        self
    }

    /// Sets the step's key, a name that is unique in the log. Appending the same step under the same key again adds
    /// nothing, so a retry is safe.
    pub fn key(mut self, key: impl Into<Cow<'a, str>>) -> Self {
        self.header.key = Some(key.into());
        self
    }

    /// Sets the name of the tool, model or routine that ran.
    pub fn name(mut self, name: impl Into<Cow<'a, str>>) -> Self {
        self.header.name = Some(name.into());
        self
    }

    /// Sets the name of the agent that took the step.
    pub fn agent(mut self, agent: impl Into<Cow<'a, str>>) -> Self {
        self.header.agent = Some(agent.into());
        self
    }

    /// Sets the key of the step that encloses this step.
    pub fn within(mut self, key: impl Into<Cow<'a, str>>) -> Self {
        self.header.within = Some(key.into());
        self
    }

    /// Sets the time at which the step happened.
    pub fn time(mut self, time: Time) -> Self {
        self.header.time = Some(time);
        self
    }

    /// Sets whether the step succeeded.
    pub fn status(mut self, status: Status) -> Self {
        self.header.status = status;
        self
    }

    /// Sets the step's parents (its causes), by key or by [`NodeId`], in place of the run's head.
    pub fn parents<'p>(mut self, parents: impl IntoIterator<Item = impl Into<Parent<'p>>>) -> Self {
        self.parents = Some(parents.into_iter().map(|parent| parent.into().0.into_owned().into()).collect());
        self
    }

    /// Sets the step's parents, by key or by [`NodeId`], and marks them as inferred, so that a retry under the same key
    /// may give other parents.
    pub fn inferred_parents<'p>(self, parents: impl IntoIterator<Item = impl Into<Parent<'p>>>) -> Self {
        self.parents(parents).on(Precondition::InferredParents)
    }

    /// Gives the step no parents, meaning that nothing in the log caused it.
    pub fn no_parents(mut self) -> Self {
        self.parents = Some(Vec::new());
        self
    }

    /// Sets the `input` payload: what the step was given.
    pub fn input(self, value: impl Into<Value<'a>>) -> Self {
        self.payload(Field::Input, value)
    }

    /// Sets the `output` payload: what the step produced.
    pub fn output(self, value: impl Into<Value<'a>>) -> Self {
        self.payload(Field::Output, value)
    }

    /// Sets the `meta` payload: any other data about the step.
    pub fn meta(self, value: impl Into<Value<'a>>) -> Self {
        self.payload(Field::Meta, value)
    }

    /// Returns the step with copies of all that it borrows.
    #[cfg(feature = "net")]
    pub(crate) fn into_owned(self) -> Step<'static> {
        let owned = |parents: Vec<Cow<'_, str>>| {
            parents.into_iter().map(|parent| parent.into_owned().into()).collect()
        };
        Step {
            header: self.header.into_owned(),
            parents: self.parents.map(owned),
            payloads: Payloads(self.payloads.0.map(|payload| payload.map(Value::into_owned))),
            seed: self.seed,
            remains: self.remains,
            id: self.id,
            precondition: self.precondition,
        }
    }

    pub(crate) fn on(mut self, precondition: Precondition) -> Self {
        self.precondition = precondition;
        self
    }

    pub(crate) fn at(mut self, time: Option<Time>) -> Self {
        self.header.time = time;
        self
    }

    pub(crate) fn labelled(mut self, agent: Option<&'a str>, name: Option<&'a str>) -> Self {
        (self.header.agent, self.header.name) = (agent.map(Into::into), name.map(Into::into));
        self
    }

    /// Sets the payload `field` to `value`, or removes the payload if `value` is `None`.
    pub fn with(mut self, field: Field, value: Option<Value<'a>>) -> Self {
        self.payloads[field] = value;
        self
    }

    fn payload(self, field: Field, value: impl Into<Value<'a>>) -> Self {
        self.with(field, Some(value.into()))
    }

    /// Calls `write` with each field that a server needs in order to append this step.
    #[cfg(feature = "net")]
    pub(crate) fn write_fields(&self, write: super::fields::FieldWriter<'_>) {
        use super::fields::{FieldValue, Slot, write_header, write_secrets};

        write(Slot::Id.name(), FieldValue::Text(self.id.map(|id| id.to_string()).as_deref()));
        write_header(&self.header, None, write);
        if let Some(parents) = &self.parents {
            let slot = if self.precondition == Precondition::InferredParents {
                Slot::Inferred
            } else {
                Slot::Parents
            };
            write(slot.name(), FieldValue::Texts(parents));
        }
        for field in Field::ALL {
            if let Some(value) = &self.payloads[field] {
                write(field.name(), FieldValue::Payload(value));
            }
        }
        write_secrets(self.seed, self.remains.as_deref(), write);
    }

    pub(crate) fn is_copy(&self) -> bool {
        self.seed.is_some() || self.remains.is_some()
    }

    pub(crate) fn check(&self) -> Result<(), Invalid> {
        self.header.check()?;
        if self.remains.as_ref().is_some_and(|remains| {
            self.seed.is_some() || self.id.is_none() || !remains.is_erasure_of(&self.payloads)
        }) {
            return Err(Invalid::field(
                "remains",
                "does not fit the node, which was changed after it was exported",
            ));
        }
        // A copy of another log's own record is accepted, and has no effect on this log.
        let is_record = (self.header.is_record(), is_own_run(self.header.run.as_bytes()));
        if is_record != (false, false)
            && !(is_record == (true, true)
                && (self.precondition == Precondition::Own || self.id.is_some() && self.is_copy()))
        {
            let problem = format!("starts with {OWN_PREFIX:?}, which is kept for the log's own records");
            return Err(Invalid::field(if is_record.0 { "kind" } else { "run" }, problem));
        }
        if let Some(path) = self.header.run.strip_prefix(page::RUN_PREFIX)
            && (page::run_of(path)? != self.header.run
                || ![page::WRITTEN, page::REMOVED].contains(&&*self.header.kind))
        {
            return Err(Invalid::field(
                "run",
                format!("starts with {:?}, which is kept for pages", page::RUN_PREFIX),
            ));
        }
        if self.parents.as_ref().is_some_and(|parents| parents.len() > limits::PARENTS) {
            return Err(Invalid::field("parents", format!("has more than {} entries", limits::PARENTS)));
        }
        let bytes: usize = self.payloads.0.iter().flatten().map(|value| value.as_msgpack().len()).sum();
        if bytes > limits::PAYLOAD_BYTES { Err(Invalid::TooLarge) } else { Ok(()) }
    }
}
