//! Finding the calls that a crash or a failure left undone.

use foldhash::{HashMap, HashSet};

use super::takes::{Purpose, TakeFilter};
use crate::{
    history::{
        changes::digest,
        kinds::{INTENT, RUN_END, RUN_RESUME, UNDELIVERED},
    },
    node::{Field, Index, Node, NodeId, Status},
};

/// Removes the calls that are to be made again, or that a resumed program has made again. Those are the failures and
/// half-read streams that the program did not get past: no successful step descends from them, or their exception ended
/// the take.
pub(super) fn remove_retried(steps: &mut Vec<Node>, take: &TakeFilter) {
    let is_retried =
        |step: &Node| take.purpose == Purpose::Resume || Some(&step.index) < take.resumed_at.last();
    let mut followed = HashSet::<NodeId>::default();
    let mut dead_ends = HashSet::default();
    let mut fatal = HashSet::default();
    for step in steps.iter().rev().filter(|step| step.header.kind != RUN_RESUME) {
        let is_fatal = step.header.key.as_deref().is_some_and(|key| fatal.contains(key));
        if step.header.kind == RUN_END && step.header.status == Status::Error {
            fatal.extend(keys_in_meta(step, "failed_steps"));
        } else if is_complete(step) || followed.contains(&step.id) && !is_fatal {
            followed.extend(&step.parents);
        } else if is_retried(step) {
            dead_ends.insert(step.id);
        }
    }
    steps.retain(|step| !dead_ends.contains(&step.id));
}

/// Returns the keys that a step lists in its meta under `name`.
pub(super) fn keys_in_meta(step: &Node, name: &str) -> Vec<String> {
    step.meta().and_then(|meta| meta.get(name)?.decode().ok()).unwrap_or_default()
}

/// Gives each call whose result never reached its caller the cancellation that the caller saw in its place.
pub(super) fn apply_cancellations(steps: &mut [Node]) {
    let mut cancellations = HashMap::default();
    for step in steps.iter_mut().rev() {
        if let (UNDELIVERED, [call]) = (&*step.header.kind, &step.parents[..]) {
            cancellations.insert(*call, step.payloads[Field::Meta].clone());
        } else if let Some(meta) = cancellations.remove(&step.id) {
            step.header.status = Status::Error;
            step.payloads[Field::Meta] = meta;
        }
    }
}

fn is_complete(step: &Node) -> bool {
    let is_half_read =
        step.meta().is_some_and(|meta| meta.get("closed").is_some_and(|closed| closed == true.into()));
    step.header.status == Status::Ok && !is_half_read
}

/// Returns the intents whose calls have no recorded outcome, and have not been announced again by a resumed program.
/// `steps` must be in the order of the log.
pub(super) fn unfinished_intents(steps: &[Node], take: &TakeFilter) -> Vec<Node> {
    let mut open = HashMap::<NodeId, &Node>::default();
    let mut alike = HashMap::<_, Vec<&Node>>::default();
    let attempt = |index: Index| take.resumed_at.partition_point(|&resumed| resumed < index);
    for step in steps.iter().filter(|step| take.settled_at < Some(step.index)) {
        if step.header.kind == INTENT {
            let earlier = alike.entry((&step.header.name, step.input().map(digest))).or_default();
            if earlier.last().is_some_and(|last| attempt(last.index) < attempt(step.index)) {
                for superseded in earlier.drain(..) {
                    open.remove(&superseded.id);
                }
            }
            earlier.push(step);
            open.insert(step.id, step);
            continue;
        }
        for parent in &step.parents {
            if open.get(parent).is_some_and(|intent| is_outcome_of(intent, step)) {
                open.remove(parent);
            }
        }
    }
    let mut unfinished: Vec<_> = open.into_values().cloned().collect();
    unfinished.sort_by_key(|intent| intent.index);
    unfinished
}

/// Returns whether an intent's child is the announced call itself, and not a step that ran within that call.
fn is_outcome_of(intent: &Node, child: &Node) -> bool {
    let call = intent.header.key.as_deref().and_then(|key| key.strip_suffix(".intent"));
    child.header.name == intent.header.name && (call.is_none() || child.header.within.as_deref() != call)
}
