//! Counting a period's steps by who wrote them, what is shown of them, and how their times agree.

use std::{collections::BTreeMap, ops::RangeInclusive};

use serde::Serialize;

use crate::{
    node::{Field, Header, Index, Node, NodeId, Payloads, Time, token_record::TokenRecord},
    verify::{
        bundle::packed::Shown,
        citation::Citations,
        disclosure::ShownNode,
        time::times::{Discrepancy, Times},
    },
};

/// The most agent names that are counted apart.
const MAX_AGENTS: usize = 1000;

/// A node with what a period bundle adds to it: when it was sealed and seen, and whose token wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DatedNode {
    /// The node, with the payloads that were revealed.
    pub node: Node,
    /// The node's claimed time and, where they are known, its time of sealing and its outside time.
    pub times: Times,
    /// The name of the node's writer, if an earlier token record of this log gives one.
    pub writer_name: Option<String>,
}

impl From<Node> for DatedNode {
    fn from(node: Node) -> Self {
        Self { times: Times { claimed: node.header.time, ..Times::default() }, node, writer_name: None }
    }
}

/// A token as the log's records describe it, and how many of the selected steps it wrote. It is all the word of the
/// log's owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TokenUse {
    /// The token's name, if it has one.
    pub name: Option<String>,
    /// The token's roles.
    pub roles: Vec<String>,
    /// The only agent names that the token may write. An empty list allows any.
    pub agents: Vec<String>,
    /// The index of the record of the token's creation.
    pub record: Index,
    /// The time of that record, by the log's clock.
    pub created: Option<Time>,
    /// The time at which the token's revocation was recorded, if that was before the period's end.
    pub revoked: Option<Time>,
    /// The number of selected steps that the token wrote.
    pub steps: u64,
    /// How many of those come after the record of its revocation.
    pub steps_after_revocation: u64,
    #[serde(skip)]
    revocation: Option<Index>,
}

/// An erasure record, and how many payloads of the selected steps it erased.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ErasureUse {
    /// The index of the record.
    pub record: Index,
    /// Who erased, by the record's word.
    pub by: Option<String>,
    /// The time of the record, by the log's clock.
    pub time: Option<Time>,
    /// The number of the selected steps' payloads that it erased.
    pub payloads: u64,
}

/// The counts of a period's selected steps: those that pass the verifier's filter, or all its nodes if there is none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// The other logs' steps that the selected steps cite.
    #[serde(skip)]
    pub citations: Citations,
    /// The number of selected steps.
    pub steps: u64,
    /// How many of them are a log's own records, such as snapshots and tokens.
    pub records: u64,
    /// How many of them were adopted from other logs.
    pub adopted: u64,
    /// How many of their inputs, outputs and metadata are revealed, withheld and erased.
    #[serde(skip)]
    pub shown: [Shown; 3],
    /// How many of them claim a time outside the period.
    pub claimed_outside: u64,
    /// How many of them have times that disagree, in each way.
    pub discrepancies: BTreeMap<Discrepancy, u64>,
    /// Every token that was created before the period's end, by its id.
    pub tokens: BTreeMap<String, TokenUse>,
    /// How many of the log's own selected steps, its records aside, have no writer.
    pub without_writer: u64,
    /// How many have a writer that no earlier token record of this log names.
    pub unknown_writer: u64,
    /// For a filter on agents, the period's other agents, each with its number of nodes. At most 1,000 are listed.
    pub other_agents: BTreeMap<String, u64>,
    /// For a filter on agents, the number of the period's steps that name no agent.
    pub without_agent: u64,
    /// For a filter on the claimed time, the number of steps that pass but for that time.
    pub other_times: u64,
    /// How many of those were sealed within the filter's time, as a backdated step is.
    pub other_times_sealed_within: u64,
    /// The records that erased any payload of the period, by their ids.
    pub erasures: BTreeMap<NodeId, ErasureUse>,
}

/// One node of a period, as it is read.
pub(super) struct Seen<'a> {
    pub index: Index,
    pub header: &'a Header<'a>,
    pub shown: ShownNode<'a>,
    pub erasers: Payloads<Option<NodeId>>,
    pub is_adopted: bool,
    pub times: Times,
}

impl Tally {
    /// Takes note of a token's creation or revocation, if `header` is such a record of this log's.
    pub(super) fn note_token(&mut self, index: Index, header: &Header<'_>, own_run: &str) -> bool {
        let Some(record) = TokenRecord::read(header, own_run) else { return false };
        let owned = |texts: &[&str]| texts.iter().map(|&text| text.into()).collect();
        if !record.is_revocation {
            self.tokens.entry(record.id.into()).or_insert_with(|| TokenUse {
                name: header.name.as_deref().map(Into::into),
                roles: owned(&record.roles),
                agents: owned(&record.agents),
                record: index,
                created: header.time,
                revoked: None,
                steps: 0,
                steps_after_revocation: 0,
                revocation: None,
            });
        } else if let Some(token) = self.tokens.get_mut(record.id).filter(|token| token.revocation.is_none())
        {
            token.revocation = Some(index);
            token.revoked = header.time;
        }
        true
    }

    /// Takes note of an erasure record.
    pub(super) fn note_erasure(&mut self, Node { index, id, header, .. }: &Node) {
        let by = header.agent.as_deref().map(Into::into);
        self.erasures.entry(*id).or_insert(ErasureUse { record: *index, by, time: header.time, payloads: 0 });
    }

    /// Returns the token that wrote a node, if the node is the log's own and an earlier record names that token.
    pub(super) fn writer_of(&mut self, node: &Seen<'_>) -> Option<&mut TokenUse> {
        let token = self.tokens.get_mut(node.header.writer.as_deref()?)?;
        (token.record < node.index && !node.is_adopted).then_some(token)
    }

    /// Counts a selected step of a period that lasts for `span`.
    #[inline]
    pub(super) fn add(&mut self, node: &Seen<'_>, span: &RangeInclusive<Time>) {
        self.steps += 1;
        self.citations.add_shown(node.index, node.header, &node.shown);
        self.records += u64::from(node.header.is_record());
        self.adopted += u64::from(node.is_adopted);
        self.claimed_outside += u64::from(node.times.claimed.is_some_and(|claimed| !span.contains(&claimed)));
        for (field, counts) in Field::ALL.into_iter().zip(&mut self.shown) {
            match node.shown.payloads[field as usize] {
                None => {}
                Some((_, Some(_))) => counts.revealed += 1,
                Some(_) if let Some(record) = node.erasers[field] => {
                    counts.erased += 1;
                    self.erasures.entry(record).and_modify(|erasure| erasure.payloads += 1);
                }
                Some(_) => counts.withheld += 1,
            }
        }
        for discrepancy in node.times.discrepancies() {
            *self.discrepancies.entry(discrepancy).or_default() += 1;
        }
        match self.writer_of(node) {
            Some(token) => {
                token.steps += 1;
                token.steps_after_revocation += u64::from(token.revocation.is_some_and(|at| at < node.index));
            }
            None if node.is_adopted => {}
            None if node.header.writer.is_some() => self.unknown_writer += 1,
            None => self.without_writer += u64::from(!node.header.is_record()),
        }
    }

    /// Counts a step that a filter on these `agents` may have left out because of its agent.
    #[inline]
    pub(super) fn add_other(&mut self, header: &Header<'_>, agents: &[String]) {
        let Some(agent) = header.agent.as_deref() else { return self.without_agent += 1 };
        if let Some(count) = self.other_agents.get_mut(agent) {
            *count += 1;
        } else if self.other_agents.len() < MAX_AGENTS && agents.iter().all(|wanted| wanted != agent) {
            self.other_agents.insert(agent.into(), 1);
        }
    }
}
