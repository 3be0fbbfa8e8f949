//! Writing the stub of an evicted segment: the heads, ids and directory, which let lookups, appends and the tree work
//! without the cold file.

use bytes::Bytes;

use super::{
    check::Checked,
    directory::{Directory, HEADER_BYTES, Identity, Stream},
    write::{Output, RANDOM_LEVEL, pack},
};
use crate::{
    disk::File,
    node::NodeId,
    segment::{damage::Affected, error::Result, objects::Object, outline::Outline, remote::Remote},
};

impl Checked {
    /// Writes the cold file's stub. It fails if the heads cannot be read or `file` cannot be written.
    pub fn write_stub(&self, file: &File) -> Result<()> {
        let frames = 0..self.cold.streams[Stream::Heads as usize].len() as u64;
        write(
            file,
            &self.cold.directory,
            frames.map(|number| self.cold.packed(Stream::Heads, number)),
            &self.ids,
        )
    }
}

/// A cold file in an archive, of which only the directory has been fetched. Nothing in it is verified.
pub(crate) struct RemoteCold<'a> {
    remote: &'a Remote,
    directory: Directory,
}

impl<'a> RemoteCold<'a> {
    /// Fetches the directory of an object of `size` bytes. It fails if that is missing or damaged.
    pub fn fetch(remote: &'a Remote, object: Object, size: u64) -> Result<Self> {
        Ok(Self { remote, directory: Directory::fetch(remote, object, size)? })
    }

    pub fn identity(&self) -> &Identity {
        &self.directory.identity
    }

    pub fn outline(&self) -> &Outline {
        &self.directory.outline
    }

    /// Writes the cold file's stub, for which it fetches only the heads. It fails if they are missing or damaged, or if
    /// `file` cannot be written.
    pub fn write_stub(&self, file: &File, ids: &[NodeId]) -> Result<()> {
        let name = self.identity().object().to_string();
        let nodes = Affected::Among(self.identity().nodes());
        let mut end = HEADER_BYTES as u64;
        let mut heads = Vec::new();
        for frame in &self.directory.frames {
            end += frame.bytes;
            if frame.stream == Stream::Heads {
                heads.push((end - frame.bytes..end, frame.crc));
            }
        }
        let fetch = |(bytes, crc)| match self.remote.read(&name, bytes, &nodes)? {
            packed if crc32fast::hash(&packed) == crc => Ok(packed),
            _ => Err(self.remote.damage(&name, nodes.clone(), "the checksum does not match").into()),
        };
        write(file, &self.directory, heads.into_iter().map(fetch), ids)
    }
}

fn write(
    file: &File,
    cold: &Directory,
    heads: impl Iterator<Item = Result<Bytes>>,
    ids: &[NodeId],
) -> Result<()> {
    let mut out = Output::new(file, &cold.header(true))?;
    for packed in heads {
        out.put(Stream::Heads, &packed?)?;
    }
    out.frames.clone_from(&cold.frames);
    for ids in ids.chunks(Stream::Ids.frame_bytes() as usize / 32) {
        out.put(Stream::Ids, &pack(&ids.iter().flat_map(|id| id.0).collect::<Vec<_>>(), RANDOM_LEVEL))?;
    }
    let directory = Directory { frames: out.frames, ..cold.clone() };
    Ok(file.write(out.written, &directory.encode())?)
}
