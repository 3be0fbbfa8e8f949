//! Checking a cold file as evidence, with no log and no file system.

use std::{
    io::{self, ErrorKind, SeekFrom},
    sync::{Arc, Mutex},
};

use crate::{
    disk::{DiskFile, File, FileId},
    parallel::locked,
    report::{self, ColdContents, EvidenceFile, Keep, Proven, Source},
    segment::{self, Damage, cold::Cold},
    verify::{Checkpoint, Evidence, VerifyError, VerifyOptions},
};

/// Why a cold file is not accepted.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ColdError {
    /// The file is not what was written.
    #[error(transparent)]
    Damaged(Box<Damage>),
    /// The file cannot be read, or does not meet the verifier's demands.
    #[error(transparent)]
    Verify(#[from] VerifyError),
}

impl From<segment::Error> for ColdError {
    fn from(error: segment::Error) -> Self {
        match error {
            segment::Error::Damaged(damage) => Self::Damaged(damage),
            segment::Error::Disk(error) => VerifyError::Unreadable(error.cause.to_string()).into(),
        }
    }
}

/// Returns whether the file with this name and these first bytes is meant to be a cold file. The extension counts too, so
/// that one with a damaged header is reported as damaged.
pub fn is_cold(name: &str, start: &[u8]) -> bool {
    segment::cold::is_cold(start) || name.ends_with(".cold")
}

/// Checks a cold file, and returns what it proves. Encrypted payloads are checked only by their hashes.
///
/// It fails if the file cannot be read, is damaged, or does not meet `options`.
pub fn check(
    name: &str,
    source: impl Source + 'static,
    options: &VerifyOptions,
) -> Result<Proven, ColdError> {
    check_open(&open(name, source)?, options)
}

/// Returns the checkpoint in a cold file, not yet verified. It fails if the file cannot be read or is malformed.
pub fn checkpoint(name: &str, source: impl Source + 'static) -> Result<Checkpoint, ColdError> {
    Ok(open(name, source)?.identity().checkpoint.clone())
}

/// Checks a cold file that is open already, as [`check`] does.
pub(crate) fn check_open<E>(cold: &Arc<Cold>, options: &VerifyOptions) -> Result<Proven, E>
where
    E: From<VerifyError> + From<segment::Error>,
{
    let checkpoint = Evidence::Checkpoint(cold.identity().checkpoint.clone());
    let mut proven = report::check(EvidenceFile::Text(checkpoint.into()), options, Keep::ALL)?;
    cold.check_erasers(&options.trusted_keys())?;
    let erased = cold.check()?.erased;
    proven.basis.what = "segment";
    proven.segment = Some(ColdContents { nodes: cold.nodes(), erased, is_locked: cold.is_locked() });
    Ok(proven)
}

fn open(name: &str, source: impl Source + 'static) -> segment::Result<Arc<Cold>> {
    let file = File::new(Box::new(ReadOnly(Mutex::new(source))), name.as_ref());
    Cold::open_alone(file, None, &Default::default())
}

/// A source of bytes as a file that can only be read.
struct ReadOnly<S>(Mutex<S>);

impl<S: Source> DiskFile for ReadOnly<S> {
    fn size(&self) -> io::Result<u64> {
        locked(&self.0).seek(SeekFrom::End(0))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut source = locked(&self.0);
        source.seek(SeekFrom::Start(offset))?;
        source.read(buffer)
    }

    fn id(&self) -> io::Result<FileId> {
        Err(ErrorKind::Unsupported.into())
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<usize> {
        Err(ErrorKind::Unsupported.into())
    }

    fn truncate(&self, _: u64) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn sync(&self) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn lock(&self) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn try_lock(&self) -> io::Result<bool> {
        Err(ErrorKind::Unsupported.into())
    }

    fn unlock(&self) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}
