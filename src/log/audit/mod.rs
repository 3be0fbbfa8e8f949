//! Checking a whole log from its stored bytes. An audit trusts nothing derived, and writes nothing to the log.

mod index;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use self::index::IndexAudit;
use super::{
    Epoch, Error, Result,
    folder::Folder,
    parallel::{pieces, try_each},
    rehash::{Rehashed, check_nodes, check_subtrees},
    view::{Role, View},
};
use crate::{
    merkle::TreeSize,
    node::{Header, Value},
    segment::{Affected, Damage, Position, Rest, Source},
    verify::{Checkpoint, VerifierKey, VerifyError},
};

/// What an audit holds the log to.
#[derive(Clone, Copy, Default)]
pub struct AuditOptions<'a> {
    /// The key that must have signed every epoch. Without one, the log's own word for its key is taken,
    /// and someone who replaced the whole log goes unnoticed.
    pub key: Option<&'a VerifierKey>,
    /// A checkpoint kept from earlier, which the log must extend. Without one, a log that its key holder
    /// cut short, or rewrote and signed again, goes unnoticed.
    pub since: Option<&'a Checkpoint>,
    /// Told how many nodes are done, and of how many, from any thread.
    pub progress: Option<&'a (dyn Fn(u64, u64) + Sync)>,
}

/// What a passed audit has shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Audit {
    /// How many nodes were checked.
    pub size: TreeSize,
    /// The last epoch. It and all before it are signed by `key`, and extend one another.
    pub epoch: Epoch,
    /// The key on which the verdict rests.
    pub key: VerifierKey,
    /// Whether the files end in a write that a crash interrupted, which the next writer deals with.
    pub has_torn_tail: bool,
}

impl Audit {
    /// How many nodes no signature covers yet. They were checked only against their own hashes.
    pub fn unsealed(&self) -> u64 {
        self.size.0 - self.epoch.checkpoint.size().0
    }
}

pub(super) fn audit(folder: &Arc<Folder>, options: &AuditOptions<'_>) -> Result<Audit> {
    let key = options.key.unwrap_or(&folder.config.key);
    if *key != folder.config.key {
        return Err(match (folder.config.key.origin(), key.origin()) {
            (origin, expected) if origin == expected => VerifyError::Unsigned.into(),
            (origin, expected) => {
                VerifyError::OtherLog { origin: origin.into(), expected: expected.into() }.into()
            }
        });
    }
    let since = options.since.map(|since| since.verify(key)).transpose()?;

    let mut view = View::open(folder, Role::Auditor)?;
    check_signatures(&view, key)?;
    // Damage that stops the indexing is reported after any in the nodes before it.
    let indexed = view.catch_up();
    let roots = check_tree(&view).and_then(|()| check_roots(&view));
    if let Err(error @ Error::BadIndex { .. }) = roots {
        return Err(error);
    }

    let (index, done) = (IndexAudit::new(&view), AtomicU64::new(0));
    let end = if indexed.is_ok() { view.extent.end } else { view.tail.end };
    let frames = view.segments().scan(Position::start_of(0), end).map(|frame| Ok(frame?));
    check_nodes(&view, frames, |frames, rehashed| {
        check_forms(rehashed)?;
        index.observe(frames, &rehashed.records);
        let count = rehashed.records.len() as u64;
        options.progress.inspect(|report| report(done.fetch_add(count, Relaxed) + count, view.size()));
        Ok(())
    })?;
    indexed?;
    roots?;
    check_no_stray_segment(&view)?;

    if let Some(since) = since {
        view.check_extends(since.tree())?;
        let sealed = view.epochs().last.tree().0;
        // A checkpoint is released only after its epoch is stored, so that epoch was removed.
        if since.size() > sealed {
            return Err(Error::CutShort { signed: since.size(), size: sealed });
        }
    }
    index.finish()?;
    view.rejected.first().cloned().map_or(Ok(()), Err)?;
    Ok(Audit {
        size: TreeSize(view.size()),
        epoch: view.epochs().last.epoch(key),
        key: key.clone(),
        has_torn_tail: view.extent.rest == Some(Rest::Torn) || view.epochs().is_torn,
    })
}

/// Runs `check` for every epoch on all cores, and returns the first failure in order.
fn each_epoch(view: &View, check: impl Fn(u64) -> Result<()> + Sync) -> Result<()> {
    try_each(pieces(0..view.epochs().count(), 16), |mut numbers| numbers.try_for_each(&check))
}

fn check_signatures(view: &View, key: &VerifierKey) -> Result<()> {
    each_epoch(view, |number| match view.epochs().get(number)?.is_signed_by(key, view.folder.config.id) {
        true => Ok(()),
        false => {
            Err(view.epochs().damage(number, None, format!("epoch {number} is not signed by the key")).into())
        }
    })
}

/// Checks that the index's ids, its kept hashes and the roots in its footers agree.
fn check_tree(view: &View) -> Result<()> {
    try_each(view.files.iter(), |file| file.check_pages())?;
    check_subtrees(view, 0..view.size())?;
    view.files.iter().try_for_each(|file| match view.root(file.footer.end.size)? == file.footer.root_after {
        true => Ok(()),
        false => Err(file.wrong("its ids do not lead to its root")),
    })
}

/// Checks every signed root against the one tree, which also shows that each extends the one before.
fn check_roots(view: &View) -> Result<()> {
    each_epoch(view, |number| {
        let epoch = view.epochs().get(number)?;
        let start = if number == 0 { 0 } else { view.epochs().get(number - 1)?.end.size };
        let grew = if number == 0 { epoch.end.size == 0 } else { epoch.end.size > start };
        match view.check_extends(epoch.tree()) {
            Ok(()) if grew => Ok(()),
            Ok(()) => Err(view.epochs().damage(number, None, format!("epoch {number} adds no nodes")).into()),
            Err(Error::Rewritten(_)) => {
                let (near, cause) =
                    (view.position_near(start)?, format!("they are not those that epoch {number} signed"));
                let file = view.segments().path(near.segment);
                Err(Damage::new(&file, near.offset, Affected::Among(start..epoch.end.size), cause).into())
            }
            Err(error) => Err(error),
        }
    })
}

/// Checks that whatever passes the audit can also be read.
fn check_forms(rehashed: &Rehashed<'_>) -> Result<()> {
    let mut scratch = Default::default();
    for record in &rehashed.records {
        if record.head.source != Source::LOCAL {
            return Err(record.damage("it names a source that the log never adopted").into());
        }
        let mut payloads = record.content.payloads.0.into_iter().flatten();
        let forms = Header::decode(record.head.header)
            .and_then(|_| payloads.try_for_each(|bytes| Value::check_stored(bytes, &mut scratch)));
        forms.map_err(|cause| record.damage(cause.to_string()))?;
    }
    Ok(())
}

/// A writer may have made one segment since the extent was taken, but none that overlaps the nodes in it.
fn check_no_stray_segment(view: &View) -> Result<()> {
    let end = view.extent.end;
    match view.segments().firsts().iter().find(|&&first| end.segment < first && first < end.size) {
        Some(&first) => {
            let cause = "it overlaps the segment before it";
            Err(Damage::new(&view.segments().path(first), 0, Affected::Among(first..end.size), cause).into())
        }
        None => Ok(()),
    }
}
