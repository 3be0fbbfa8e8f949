//! Git's verbs for runs.

use crate::{
    api::{
        call::Answers,
        changes::{Annotate, Cite, Fork, MergeRuns, Merged, PlaceTag},
        diff::{Compared, Diff},
        lists::{GetMarks, ListTags, Marks},
        walks::{Draw, Explain, Messages, Trajectory},
    },
    error::Result,
    history::{CiteOptions, Drawing, Program, Strategy, Tag},
    log::Receipt,
    node::{NodeRef, Value},
    service::backend::Backend,
    verify::{InclusionProof, VerifierKey},
};

/// A handle for the git-like operations, such as fork, tag, diff and merge, on a [`Service`](crate::Service)'s log.
#[derive(Clone, Copy)]
pub struct History<'a>(pub(in crate::service) &'a Backend);

/// How a merge settles its conflicts. By default it settles none.
#[derive(Default)]
pub struct MergeOptions {
    /// A rule that picks one side at every conflict.
    pub strategy: Option<Strategy>,
    /// A value, shaped like the output, that gives the result for each conflict. It cannot be combined with a strategy.
    pub resolution: Option<Value<'static>>,
    /// A program that is asked for a resolution if conflicts are left. It runs on the caller's machine.
    pub arbiter: Option<Program>,
}

impl History<'_> {
    /// Starts a run that inherits a node and all its causes. It fails if the run's name already refers to a node.
    pub fn fork(&self, from: impl Into<NodeRef>, run: &str) -> Result<Receipt> {
        self.0.one(&Fork { node: from.into().into(), run: run.into() })
    }

    /// Puts a tag on a node, or moves it there. It fails if a new tag's name already refers to a node.
    pub fn tag(&self, name: &str, node: impl Into<NodeRef>) -> Result<Receipt> {
        self.0.one(&PlaceTag { name: name.into(), node: node.into().into() })
    }

    /// Returns every tag as it is now or, with a `name`, every node that this tag has been on. It fails if there is no
    /// such tag.
    pub fn tags(&self, name: Option<&str>) -> Result<Vec<Tag>> {
        self.0.all(&ListTags { name: name.map(Into::into) })
    }

    /// Adds a remark to a node. It fails if there is no such node.
    pub fn annotate(&self, node: impl Into<NodeRef>, text: &str, by: Option<&str>) -> Result<Receipt> {
        self.0.one(&Annotate { node: node.into().into(), text: text.into(), by: by.map(Into::into) })
    }

    /// Records another log's step by its proof, as [`history::cite`](crate::history::cite) does. It fails if none of `keys`
    /// signed the proof.
    pub fn cite(
        &self,
        proof: &InclusionProof,
        keys: &[VerifierKey],
        options: &CiteOptions<'_>,
    ) -> Result<Receipt> {
        // A server's refusal would not say as exactly what is wrong.
        let key = proof.verify(keys)?.checkpoint.key().to_string();
        let CiteOptions { run, key: name } = options;
        self.0.one(&Cite {
            proof: proof.to_string(),
            key,
            run: run.map(Into::into),
            name: name.map(Into::into),
        })
    }

    /// Returns the tags and the remarks on a node. It fails if there is no such node.
    pub fn marks(&self, node: impl Into<NodeRef>) -> Result<Marks> {
        self.0.one(&GetMarks { node: node.into().into() })
    }

    /// Compares two runs step by step or, unless both names are runs, two nodes. It returns at most `limit` differences
    /// after those at which the runs diverge. It fails if a name matches no run or node.
    pub fn diff(
        &self,
        before: impl Into<NodeRef>,
        after: impl Into<NodeRef>,
        limit: Option<usize>,
    ) -> Result<Compared> {
        self.0.one(&Diff { a: before.into().into(), b: after.into().into(), heads: false, limit })
    }

    /// Compares two nodes path by path. A run's name means its head. It fails if a name matches no node.
    pub fn diff_nodes(&self, before: impl Into<NodeRef>, after: impl Into<NodeRef>) -> Result<Compared> {
        self.0.one(&Diff { a: before.into().into(), b: after.into().into(), heads: true, limit: None })
    }

    /// Merges one node's output into a run's head. If conflicts remain, it appends nothing and returns them. It fails
    /// if there is no such run, or if the run's head changes while an arbiter decides.
    pub fn merge(&self, into: &str, from: impl Into<NodeRef>, options: MergeOptions) -> Result<Merged> {
        let MergeOptions { strategy, resolution, arbiter } = options;
        let call =
            MergeRuns { into: into.into(), from: from.into().into(), strategy, resolution, question: None };
        let merged = self.0.one(&call)?;
        match (&merged.question, arbiter) {
            (Some(question), Some(arbiter)) => self.0.one(&call.arbitrated(question.clone(), &arbiter)?),
            _ => Ok(merged),
        }
    }

    /// Returns an account, in Markdown, of the steps that led to a node. Unless `full` is set, long histories and long
    /// payloads are abridged. It fails if there is no such node.
    pub fn explain(&self, node: impl Into<NodeRef>, full: bool) -> Result<String> {
        self.0.one(&Explain { node: node.into().into(), full })
    }

    /// Draws a node's causes as a graph, up to `depth` links away. It fails if there is no such node.
    pub fn draw_causes(
        &self,
        node: impl Into<NodeRef>,
        depth: Option<u64>,
        format: Drawing,
    ) -> Result<String> {
        self.0.one(&Draw { node: node.into().into(), depth, impact: false, format: Some(format) })
    }

    /// Draws all that depended on a node as a graph, up to `depth` links away. It fails if there is no such node.
    pub fn draw_effects(
        &self,
        node: impl Into<NodeRef>,
        depth: Option<u64>,
        format: Drawing,
    ) -> Result<String> {
        self.0.one(&Draw { node: node.into().into(), depth, impact: true, format: Some(format) })
    }

    /// Returns a run as a list of chat messages. It fails if there is no such run.
    pub fn messages(&self, run: &str) -> Result<Value<'static>> {
        self.0.one(&Messages { run: run.into() })
    }

    /// Returns a run as a trajectory in ATIF. It fails if there is no such run.
    pub fn trajectory(&self, run: &str) -> Result<Value<'static>> {
        self.0.one(&Trajectory { run: run.into() })
    }
}
