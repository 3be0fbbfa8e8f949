//! Rebuilding a log from its archive, trusting nothing but the key.

use std::{ops::Range, sync::Arc};

use super::{
    objects::{Archive, Listing, Object},
    url::normalise,
};
use crate::{
    disk::{Access, File, absent_as_none},
    log::{
        ArchiveState, Audit, AuditOptions, Error, Fault, Log, Progress, Result, Settings,
        draft::Draft,
        epochs::{RECORD_BYTES, Sealed},
        folder::{Birth, Config, EPOCHS, Folder, MOST_CONFIG_BYTES, from_json, to_json},
    },
    parallel::try_each,
    segment::{Affected, Hot, Tier, cold::Cold},
    verify::{Checkpoint, VerifierKey},
};

/// What a restored log is held to.
#[derive(Clone, Copy)]
pub struct RestoreOptions<'a> {
    /// The key that must have signed every epoch.
    pub key: &'a VerifierKey,
    /// A checkpoint kept from earlier. Without one, an archive that has lost its whole end goes unnoticed.
    pub since: Option<&'a Checkpoint>,
    /// Told how far downloading has come, and then the audit.
    pub progress: Progress<'a>,
}

/// What restoring has done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restored {
    /// The audit of the new log.
    pub audit: Audit,
    /// Objects that are absent as they would be after an upload was stopped. No restored node needs them.
    pub absent: Vec<String>,
}

impl Log {
    /// Makes this log, in a new or empty folder, from the archive at `url`. It checks each object as it comes,
    /// and then audits the whole. If it is stopped, running it again keeps the segments that it has.
    pub fn restore(&self, url: &str, options: &RestoreOptions<'_>) -> Result<Restored> {
        let archive = Archive(self.env.remote(&normalise(url)?)?);
        let json = archive.read(Object::Birth, MOST_CONFIG_BYTES as u64)?;
        let json = json.ok_or_else(|| Error::NotArchive(archive.0.url.clone()))?;
        let birth: Birth = from_json(&archive.0.path(&Object::Birth.to_string()), &json)?;
        if to_json(&birth)? != json {
            return Err(archive.damage(Object::Birth, "the object is not what the log wrote"));
        }
        let mut config = Config::new(birth, options.key.clone(), Settings::default().compact_after);
        let (first_epoch, _) = read_epochs(&archive, &config, 0, &(0..0))?;

        let mut draft = Draft::begin(self.dir(), &self.env, config.clone(), |name| name.ends_with(".cold"))?;
        let (folder, listing) = (draft.folder.clone(), archive.list()?);
        let mut download =
            Download { archive: &archive, listing, folder: &folder, firsts: Vec::new(), absent: Vec::new() };
        let fill = |epochs: &File| download.all(epochs, &first_epoch, options.progress);
        let size = folder.files.replace_with(&folder.path(EPOCHS), fill, |_, size| Ok(size))?;
        // An earlier attempt may have used another archive of this log.
        for listed in folder
            .segments()?
            .listed()
            .iter()
            .filter(|listed| download.firsts.binary_search(&listed.first).is_err())
        {
            folder.files.remove(&folder.segment_path(Tier::Cold, listed.first))?;
        }
        folder.files.replace(&folder.segment_path(Tier::Hot, size), &Hot::header(config.id, size))?;

        config.archive = Some(ArchiveState { url: archive.0.url.clone(), nodes: size });
        draft.folder = Folder::new(self.dir(), &self.env, config).into();
        let &RestoreOptions { key, since, progress } = options;
        let audit = draft.finish(&AuditOptions { key: Some(key), since, progress: Some(progress) })?;
        Ok(Restored { audit, absent: download.absent })
    }
}

struct Download<'a> {
    archive: &'a Archive,
    listing: Listing,
    folder: &'a Folder,
    /// The first index of each segment so far.
    firsts: Vec<u64>,
    absent: Vec<String>,
}

impl Download<'_> {
    /// Follows the segments from node 0 on, writing their epochs to `epochs`, and returns where they end.
    fn all(&mut self, epochs: &File, first_epoch: &[u8], progress: Progress<'_>) -> Result<u64> {
        let (archive, config) = (self.archive, &self.folder.config);
        let sizes = self
            .listing
            .keys()
            .filter_map(|object| if let Object::Epochs(size) = *object { Some(size) } else { None });
        let (total, mut size, mut count) = (sizes.max().unwrap_or(0), 0, 1);
        epochs.write(0, first_epoch)?;
        while let Some(object) = self.newest_generation(size) {
            progress(size, total);
            let cold = self.segment(object, size)?;
            let (nodes, checkpoint) = (cold.nodes(), &cold.identity().checkpoint);
            let (records, last) = read_epochs(archive, config, count, &nodes)?;
            if last.epoch(&config.key).checkpoint != *checkpoint {
                return Err(
                    archive.damage(Object::Epochs(nodes.end), "it is of another history than its segment")
                );
            }
            epochs.write(count * RECORD_BYTES, &records)?;
            if !archive.holds(Object::Checkpoint(nodes.end), checkpoint.to_string().as_bytes())? {
                self.absent.push(format!("{}/{}", archive.0.url, Object::Checkpoint(nodes.end)));
            }
            self.firsts.push(size);
            (size, count) = (nodes.end, last.number + 1);
        }

        // A segment's epochs go up before it, and all else that lies further on goes up after it.
        let next = Object::Segment { first: size, generation: 0 };
        let shows_loss = |object: &Object| matches!(*object, Object::Segment { first: at, .. } | Object::Checkpoint(at) if at > size);
        if self.listing.keys().any(shows_loss) {
            return Err(archive.missing(next, Affected::From(size)));
        }
        self.absent.extend((total > size).then(|| format!("{}/{next}", archive.0.url)));
        Ok(size)
    }

    fn newest_generation(&self, first: u64) -> Option<Object> {
        let [oldest, newest] = [0, u64::MAX].map(|generation| Object::Segment { first, generation });
        self.listing.range(oldest..=newest).next_back().map(|(&object, _)| object)
    }

    /// Puts a segment in its place, checked and under the key's signature.
    fn segment(&self, object: Object, first: u64) -> Result<Arc<Cold>> {
        let (Folder { files, config, .. }, path) = (self.folder, self.folder.segment_path(Tier::Cold, first));
        let check = |file: &File, ()| {
            let cold = self.archive.open_copy(object, file.clone(), config.id, first)?;
            cold.identity().checkpoint.verify(&config.key).map_err(|error| cold.damage(error.to_string()))?;
            Ok::<_, Error>(cold.check()?.cold)
        };
        match absent_as_none(files.open(&path, Access::Read))?.map(|earlier| check(&earlier, ())) {
            Some(Err(error)) if error.fault() != Fault::Check => Err(error),
            Some(Ok(cold)) => Ok(cold),
            _ => files.replace_with(
                &path,
                |file| self.archive.download(object, Affected::From(first), file),
                check,
            ),
        }
    }
}

/// The records of a segment's epochs, which start with epoch `number`, and the last of them.
fn read_epochs(
    archive: &Archive,
    config: &Config,
    number: u64,
    nodes: &Range<u64>,
) -> Result<(Vec<u8>, Sealed)> {
    let object = Object::Epochs(nodes.end);
    let records = archive.read(object, (nodes.end - nodes.start).max(1) * RECORD_BYTES)?;
    let records = records.ok_or_else(|| archive.missing(object, Affected::None))?;
    let damaged = || {
        archive.damage(object, &format!("the object is damaged, or is not of the log in {}", Object::Birth))
    };
    let decode = |(number, record)| {
        Sealed::decode(record, config.id).filter(|sealed| sealed.number == number).ok_or_else(damaged)
    };
    let sealed =
        (number..).zip(records.chunks(RECORD_BYTES as usize)).map(decode).collect::<Result<Vec<_>>>()?;
    try_each(sealed.iter(), |sealed| match sealed.is_signed_by(&config.key, &config.birth()) {
        true => Ok(()),
        false => Err(archive.damage(
            object,
            &format!("it is not signed by this key, or not with the settings in {}", Object::Birth),
        )),
    })?;
    let last = sealed.last().filter(|last| last.end.size == nodes.end).ok_or_else(damaged)?.clone();
    Ok((records, last))
}
