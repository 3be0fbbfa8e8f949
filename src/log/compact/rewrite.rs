//! Writing a new cold file in place of one or more closed segments' files.

use std::{ops::Range, path::PathBuf, sync::Arc};

use super::{
    closed::{Closed, ClosedSegments},
    summaries::bring_up_to_date,
};
use crate::{
    disk::{File, Files},
    error::{Error, Result, top::unless_damaged},
    log::read::{reader::FolderReader, recheck::check_nodes},
    parallel::try_each_in_order,
    segment::{
        Affected, Damage, Segment, SegmentName, Tier,
        cold::{Assembly, Checked, Cold, ToCarry, TreePlace},
    },
};

/// A cold file that is synced and checked, but not yet in its place. Dropping it removes the file.
pub(super) struct Draft<'a> {
    files: &'a Files,
    file: Option<File>,
    path: PathBuf,
    cold: Arc<Cold>,
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let Some(file) = &self.file {
            // A file that stays is removed as one that a crash left would be.
            let _ = self.files.remove(&file.path);
        }
    }
}

impl ClosedSegments {
    /// Writes one cold file for consecutive `parts`, without the payloads that erasure records cover. Once it is synced
    /// and checked, it replaces their hot files and, if there are several, all their files.
    pub fn rewrite(&self, parts: &[Closed]) -> Result<Arc<Cold>> {
        let draft = self.with_either_tier(parts, |preferred| self.draft(parts, preferred))?;
        self.install(parts, draft)
    }

    /// Writes and checks the cold file of `parts` as [`Self::rewrite`] does, but outside the log's folder.
    pub fn rewrite_to_scratch(&self, parts: &[Closed]) -> Result<Arc<Cold>> {
        self.with_either_tier(parts, |preferred| {
            let file = self.folder.files.scratch()?;
            self.write_cold(parts, preferred, &file)?;
            Ok(self.check_written(parts, &file)?.cold)
        })
    }

    /// Calls `write` with the tier to read a segment from if it has files of both. The hot file is the original, so it
    /// is tried first. But a repair that was stopped can leave a short or damaged one beside the cold file that
    /// replaces it.
    fn with_either_tier<T>(&self, parts: &[Closed], write: impl Fn(Tier) -> Result<T>) -> Result<T> {
        let written = match write(Tier::Hot) {
            Err(error) if error.is_damage() && parts.iter().any(is_hot_and_cold) => write(Tier::Cold),
            written => written,
        };
        written.map_err(|error| self.blame_source(parts, error))
    }

    /// Writes and checks the cold files of these segments side by side. Returns `None` if any fails, and then leaves nothing
    /// behind, so that a nearly full disk still has room for one at a time.
    pub(super) fn draft_each(&self, segments: &[Closed]) -> Option<Vec<Draft<'_>>> {
        self.reader().ok()?;
        let mut drafts = Vec::new();
        let drafted = try_each_in_order(
            segments.chunks(1),
            |one| self.draft(one, Tier::Hot),
            |draft| {
                drafts.push(draft);
                Ok(())
            },
        );
        drafted.ok().map(|()| drafts)
    }

    fn draft(&self, parts: &[Closed], preferred: Tier) -> Result<Draft<'_>> {
        let name = match parts {
            [one] => one.listed.name,
            _ => SegmentName::from(nodes_of(parts)),
        };
        let files = &self.folder.files;
        let path = self.folder.segment_path(Tier::Cold, name);
        let (file, Checked { cold, .. }) = files.draft_with(
            &path,
            |file| self.write_cold(parts, preferred, file),
            |file, ()| self.check_written(parts, file),
        )?;
        Ok(Draft { files, file: Some(file), path, cold })
    }

    /// Puts a draft in the place of its parts' files.
    pub(super) fn install(&self, parts: &[Closed], mut draft: Draft<'_>) -> Result<Arc<Cold>> {
        let folder = &self.folder;
        if let Some(file) = draft.file.take() {
            folder.files.install(&file, &draft.path)?;
        }
        match parts {
            [one] => folder.files.remove(&folder.segment_path(Tier::Hot, one.nodes.start))?,
            _ => folder.remove_segments(parts.iter().map(|part| &part.listed))?,
        }
        self.segments().close_files();
        Ok(draft.cold.clone())
    }

    /// Writes the cold file of consecutive `parts` to `file`, without the payloads that erasure records cover.
    fn write_cold(&self, parts: &[Closed], preferred: Tier, file: &File) -> Result<()> {
        self.folder.check_unlocked()?;
        let reader = self.reader()?;
        let segments = self.segments();
        let open = |nodes: &Range<u64>| match segments.holder(nodes.start)? {
            Some(listed) if preferred == Tier::Hot && listed.has(Tier::Hot) => {
                segments.open_original(nodes.start).map(Segment::Hot)
            }
            _ => segments.open(nodes.start),
        };
        let mut assembly = Assembly::of(parts.iter().map(|part| part.nodes.clone()).collect(), &open)?;
        for part in parts.iter().filter(|part| is_hot_and_cold(part)) {
            // The hot file may be from before an erasure that the cold one has had.
            let carried = || Ok(ToCarry::of(&*self.open_cold(&part.nodes)?.newest()?)?);
            assembly.to_carry.join(unless_damaged(carried())?.unwrap_or_default(), &nodes_of(parts));
        }
        bring_up_to_date(reader, &mut assembly.to_carry, &nodes_of(parts))?;
        if assembly.name().end.is_some() || assembly.to_carry.summed_to > 0 {
            self.folder.declare_format_2()?;
        }
        reader.write_assembly(&assembly, file)
    }

    /// Reads back and checks the new cold file of `parts`.
    fn check_written(&self, parts: &[Closed], file: &File) -> Result<Checked> {
        // Drop the cached pages, so that the check reads what the disk holds.
        file.release_cache();
        Ok(self.folder.open_cold(file.clone(), parts[0].nodes.start)?.check()?)
    }

    /// Returns the damage in `parts` if that is why their cold file failed, so that the error names the file and node.
    fn blame_source(&self, parts: &[Closed], error: Error) -> Error {
        if !error.is_damage() {
            return error;
        }
        let check =
            |reader: &FolderReader| reader.with_view(|view| check_nodes(view, view.scan(nodes_of(parts))?));
        self.reader().and_then(check).err().unwrap_or(error)
    }
}

impl FolderReader {
    /// Writes a cold file of some of this log's closed segments. It fails if a source is unreadable or damaged.
    pub(crate) fn write_assembly(&self, assembly: &Assembly<'_>, file: &File) -> Result<()> {
        let nodes = assembly.nodes();
        let place = self.with_view(|view| {
            let checkpoint = match (view.epochs().local_within(nodes.end)?, assembly.last_checkpoint()) {
                // Checking the new file shows that this is the root of its nodes.
                (None, Some(stored)) => stored.clone(),
                _ => {
                    let sealed = view.epochs().newest_within(nodes.end)?;
                    if sealed.number != view.epochs().first_local() {
                        view.epochs().check_signed(sealed.number)?;
                    }
                    sealed.checkpoint()
                }
            };
            if checkpoint.size().0 != nodes.end {
                let file = view.segments().path(nodes.end);
                return Err(Damage::new(
                    &file,
                    0,
                    Affected::From(nodes.end),
                    "no epoch ends where it starts",
                )
                .into());
            }
            checkpoint.verify(&view.epochs().keys()?)?;
            Ok(TreePlace { log: self.id(), frontier: view.frontier(nodes.start)?, checkpoint })
        })?;
        assembly.write(file, place, &self.folder.secrecy, |parent| self.with_view(|view| view.id(parent)))
    }
}

/// Returns whether a segment still has its hot file beside a cold file or a stub.
fn is_hot_and_cold(segment: &Closed) -> bool {
    segment.listed.has(Tier::Hot) && segment.listed.tier() != Tier::Hot
}

/// Returns the nodes of one or more consecutive segments.
pub(crate) fn nodes_of(parts: &[Closed]) -> Range<u64> {
    parts[0].nodes.start..parts[parts.len() - 1].nodes.end
}
