//! Opening a file of evidence without knowing beforehand what it is.

use std::io::{self, Read, Seek};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::verify::{
    BundleFile, Checkpoint, Evidence, MAX_PROOF_BYTES, PeriodFile, TimestampRoots, VerifyError, bundle::Magic,
};

/// The largest file of root certificates that is read.
pub const MAX_ROOTS_BYTES: u64 = 4 << 20;

/// The bytes of a file, which can be read more than once.
pub trait Source: Read + Seek + Send {}

impl<T: Read + Seek + Send> Source for T {}

/// A file of evidence of any kind, not yet verified.
pub enum EvidenceFile {
    /// A proof or a checkpoint.
    Text(Box<Evidence>),
    /// A bundle of a run, of a node's causes, or of a descent.
    Bundle(Box<BundleFile<Box<dyn Source>>>),
    /// A bundle of a period.
    Period(Box<PeriodFile<Box<dyn Source>>>),
}

impl EvidenceFile {
    /// Parses a text, or reads the start of a bundle. It fails if the file cannot be read, is of no known kind, or is
    /// not in the form of its kind.
    pub fn open(source: impl Source + 'static) -> Result<Self, VerifyError> {
        let mut source: Box<dyn Source> = Box::new(source);
        Ok(match Magic::read(&mut source)? {
            Some(Magic::Period) => Self::Period(PeriodFile::open(source)?.into()),
            Some(_) => Self::Bundle(BundleFile::open(source)?.into()),
            None => Self::Text(Box::new(read_text(source)?.parse()?)),
        })
    }

    /// Returns the checkpoint on which the evidence rests, not yet verified.
    pub fn checkpoint(&self) -> &Checkpoint {
        match self {
            Self::Text(evidence) => evidence.checkpoint(),
            Self::Bundle(bundle) => bundle.checkpoint(),
            Self::Period(period) => period.checkpoint(),
        }
    }
}

/// Reads the text of a key, policy, checkpoint or proof, in UTF-8 or in UTF-16 with a byte-order mark. Reading stops just
/// past the size that the verifier accepts.
pub fn read_text(input: impl Read) -> io::Result<String> {
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let mut bytes = Vec::new();
    decoded.take(MAX_PROOF_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Adds the certificates in a file to `roots`, as [`TimestampRoots::add`] does, and also if it is PEM in UTF-16.
pub fn add_roots(roots: &mut TimestampRoots, file: &[u8]) -> Result<(), VerifyError> {
    if TimestampRoots::is_der(file) { roots.add(file) } else { roots.add(read_text(file)?.as_bytes()) }
}
