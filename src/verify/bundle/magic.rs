//! The first line of a bundle, which gives its kind and its format.

use std::io::{Read, Seek, SeekFrom};

use crate::verify::error::VerifyError;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Magic {
    /// A bundle of a run, of causes or of a descent, in format 1.
    Plain,
    /// The same with a node that has a writer, which needs format 2.
    WithWriters,
    Period,
}

impl Magic {
    /// The bytes that start a bundle of any kind and format.
    pub const START: &[u8] = b"stepseal bundle ";

    pub fn line(self) -> &'static [u8] {
        match self {
            Self::Plain => b"stepseal bundle 1\n",
            Self::WithWriters => b"stepseal bundle 2\n",
            Self::Period => b"stepseal bundle 2 period\n",
        }
    }

    /// Reads a file's first line, and leaves the file after it. Returns `None` if the file is no bundle, and fails if
    /// it is one that cannot be read.
    pub fn read(input: &mut (impl Read + Seek)) -> Result<Option<Self>, VerifyError> {
        let mut start = Vec::new();
        input.rewind()?;
        input.take(64).read_to_end(&mut start)?;
        let found = [Self::Plain, Self::WithWriters, Self::Period]
            .into_iter()
            .find(|one| start.starts_with(one.line()));
        input.seek(SeekFrom::Start(found.map_or(0, |found| found.line().len() as u64)))?;
        match (found, start.strip_prefix(Self::START)) {
            (None, Some([b'3'..=b'9', ..])) => Err(VerifyError::NewerFormat),
            (None, Some(_)) => {
                Err(VerifyError::Garbled("a bundle is not text, and this one was changed as text"))
            }
            _ => Ok(found),
        }
    }
}
