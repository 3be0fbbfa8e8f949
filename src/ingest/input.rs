//! A file or pipe to read from.

use std::{
    fs,
    io::{self, Read},
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{compressed, split::RECORD_BYTES};
use crate::{
    archive::ColdFile,
    disk::{File, error::DiskError},
    error::{Error, InputError, Result},
    node::{Value, limits},
    report::{self, EvidenceFile},
    segment::cold,
    verify::{Bundle, error::VerifyError},
};

/// The size in bytes up to which a file is added to the log entirely or not at all.
pub const WHOLE_FILE_BYTES: u64 = 16 << 20;

/// A file, pipe or buffer to read, with a name for messages. Text may be UTF-8, or UTF-16 with a byte-order mark.
pub struct Input {
    name: String,
    size: Option<u64>,
    /// The path at which the input can be opened again, if it is a regular file.
    path: Option<PathBuf>,
    reader: Box<dyn Read + Send>,
    /// Whether the input is a file or standard input. Bytes from elsewhere, as from a server's client, are never expanded.
    may_be_compressed: bool,
}

/// The content of a file that is to be verified.
pub enum Checkable {
    /// The file is a cold (compacted) segment, opened but not yet verified.
    Cold(ColdFile),
    /// The result of opening any other file, which should be a proof, a checkpoint or a bundle.
    Evidence(Result<EvidenceFile, VerifyError>),
}

impl Input {
    /// Opens a file, or standard input for `-`. Appends and imports also read it if it is in gzip or zstd. It fails if the file cannot be opened or is a directory.
    pub fn open(path: &Path) -> Result<Self> {
        let (name, file) = match path == "-" {
            true => ("standard input".into(), io::stdin().as_fd().try_clone_to_owned().map(fs::File::from)),
            false => (path.display().to_string(), fs::File::open(path)),
        };
        let opened = file.and_then(|file| match file.metadata()? {
            metadata if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            metadata => Ok((metadata.is_file().then_some(metadata.len()), file)),
        });
        let (size, file) = opened.map_err(unreadable(&name))?;
        let path = (size.is_some() && path != "-").then(|| path.to_owned());
        Ok(Self { name, size, path, reader: Box::new(file), may_be_compressed: true })
    }

    /// Creates an input from bytes in memory, which is treated as a file.
    pub fn bytes(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self {
            name: name.into(),
            size: Some(bytes.len() as u64),
            path: None,
            reader: Box::new(io::Cursor::new(bytes)),
            may_be_compressed: false,
        }
    }

    /// Creates an input from a stream of unknown length, which is treated as a pipe.
    pub fn stream(name: &str, reader: impl Read + Send + 'static) -> Self {
        Self { name: name.into(), size: None, path: None, reader: Box::new(reader), may_be_compressed: false }
    }

    /// Returns the name by which messages refer to the input.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the input's name without folder and extension.
    pub(crate) fn stem(&self) -> String {
        plain_path(&self.name).file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Returns the input's plain bytes, if it is a file in gzip or zstd. One that holds more than [`WHOLE_FILE_BYTES`] is then
    /// read as a pipe is.
    pub(crate) fn decompressed(self) -> Result<Self> {
        if !self.may_be_compressed {
            return Ok(self);
        }
        let (mut reader, is_compressed) = compressed::open(self.reader).map_err(unreadable(&self.name))?;
        let mut size = self.size;
        if is_compressed && size.is_some() {
            let mut start = Vec::new();
            reader
                .by_ref()
                .take(WHOLE_FILE_BYTES + 1)
                .read_to_end(&mut start)
                .map_err(unreadable(&self.name))?;
            size = Some(start.len() as u64).filter(|&size| size <= WHOLE_FILE_BYTES);
            reader = Box::new(io::Cursor::new(start).chain(reader));
        }
        Ok(Self { size, reader, may_be_compressed: false, ..self })
    }

    /// Returns a reader of the plain bytes, for a caller that wants only the first of them.
    #[cfg(feature = "history")]
    pub(crate) fn expanded(self) -> io::Result<impl Read> {
        compressed::open(self.reader).map(|(reader, _)| reader)
    }

    /// Reads all the bytes without decoding them. It fails if there are more than `limit`.
    pub(crate) fn read_whole(self, limit: u64, what: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.size.is_none_or(|size| size <= limit) {
            self.reader.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable(&self.name))?;
        }
        match self.size.max(Some(bytes.len() as u64)) <= Some(limit) {
            true => Ok(bytes),
            false => Err(InputError::TooLarge { name: self.name, limit, what: what.into() }.into()),
        }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Returns the input's length in bytes, or `None` for a pipe or a stream.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// Reads the text of a key, checkpoint or proof. Reading stops just past the size that the verifier accepts. It
    /// fails if the input cannot be read.
    pub fn read_evidence(self) -> Result<String> {
        report::read_text(self.reader).map_err(unreadable(&self.name))
    }

    /// Reads the input as text, such as a page's. It fails if the input cannot be read, is larger than a payload may
    /// be, or is not valid UTF-8 after decoding.
    pub fn read_text(self) -> Result<String> {
        let decoded = Self::stream(&self.name.clone(), self.decoded_by(8 << 10));
        let name = decoded.name.clone();
        String::from_utf8(decoded.read_whole(limits::PAYLOAD_BYTES as u64, "a page")?).map_err(|error| {
            let line = 1 + error.as_bytes()[..error.utf8_error().valid_up_to()]
                .iter()
                .filter(|&&byte| byte == b'\n')
                .count();
            Error::from(InputError::NotUtf8 { name, line })
        })
    }

    /// Reads the lines that are not blank, and trims the whitespace around each. It fails if there is no such line, or
    /// if the input cannot be read, is larger than a payload may be, or is not valid UTF-8 after decoding.
    pub fn read_lines(self) -> Result<Vec<String>> {
        let name = self.name.clone();
        let text = self.read_text()?;
        let lines: Vec<_> =
            text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).map(Into::into).collect();
        if lines.is_empty() { Err(InputError::Empty(name).into()) } else { Ok(lines) }
    }

    /// Reads the input as one JSON value. It fails if the input cannot be read, or is not valid JSON within the limits
    /// of a payload.
    pub fn read_value(self) -> Result<Value<'static>> {
        let name = self.name.clone();
        let mut bytes = Vec::new();
        self.decoded().take(RECORD_BYTES as u64).read_to_end(&mut bytes).map_err(unreadable(&name))?;
        Ok(Value::from_json_bytes(&bytes)?)
    }

    /// Opens the input as a cold segment file if it is one, and otherwise parses it as evidence.
    ///
    /// It fails if the input cannot be read, or if a cold file cannot be opened. A parse
    /// error in evidence is returned inside [`Checkable::Evidence`].
    pub fn read_checkable(mut self) -> Result<Checkable> {
        if self.is_bundle()? {
            return Ok(Checkable::Evidence(EvidenceFile::open(self.into_file()?)));
        }
        let start = self.peek()?;
        if !crate::cold_evidence::is_cold(&self.name, &start) {
            return Ok(Checkable::Evidence(
                self.read_evidence()?.parse().map(|read| EvidenceFile::Text(Box::new(read))),
            ));
        }
        let name = self.name.clone();
        ColdFile::of(File::new(Box::new(self.into_file()?), name.as_ref())).map(Checkable::Cold)
    }

    /// Returns the input as a file that can be read more than once. A pipe is first copied to a temporary file.
    fn into_file(mut self) -> Result<fs::File> {
        let file = match &self.path {
            Some(path) => fs::File::open(path),
            None => {
                tempfile::tempfile().and_then(|mut copy| io::copy(&mut self.reader, &mut copy).map(|_| copy))
            }
        };
        file.map_err(unreadable(&self.name))
    }

    /// Returns whether the input starts as a bundle does. It consumes nothing.
    pub(crate) fn is_bundle(&mut self) -> Result<bool> {
        Ok(Bundle::is_start(&self.peek()?))
    }

    /// Returns enough of the input's first bytes to tell its kind, without consuming them.
    fn peek(&mut self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        let mut reader = std::mem::replace(&mut self.reader, Box::new(io::empty()));
        reader
            .by_ref()
            .take(cold::HEADER_BYTES as u64)
            .read_to_end(&mut start)
            .map_err(unreadable(&self.name))?;
        self.reader = Box::new(io::Cursor::new(start.clone()).chain(reader));
        Ok(start)
    }

    /// Returns a reader that converts UTF-16 into UTF-8. Bytes without a byte-order mark pass through unchanged.
    pub(crate) fn decoded(self) -> impl Read + Send {
        self.decoded_by(256 << 10)
    }

    fn decoded_by(self, buffer_bytes: usize) -> impl Read + Send {
        let mut builder = DecodeReaderBytesBuilder::new();
        let reader =
            builder.utf8_passthru(true).strip_bom(true).build_with_buffer(self.reader, vec![0; buffer_bytes]);
        reader.expect("the buffer is large enough")
    }
}

/// Returns a file's name without the ending of its compression.
pub(crate) fn plain_path(name: &str) -> &Path {
    Path::new(compressed::EXTENSIONS.iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name))
}

/// Returns whether a file's name, without the ending of its compression, has one of these extensions.
#[cfg(feature = "history")]
pub(crate) fn has_extension(path: impl AsRef<Path>, extensions: &[&str]) -> bool {
    let name = path.as_ref().to_string_lossy();
    plain_path(&name).extension().is_some_and(|end| extensions.iter().any(|known| end == *known))
}

pub(crate) fn unreadable(name: &str) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Unreadable(DiskError::at("read", Path::new(name))(cause).into())
}
