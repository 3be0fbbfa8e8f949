//! Signing with a key that another program holds.

use std::{
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    time::Duration,
};

use bytes::{Buf, BufMut};

/// How long the agent may take to answer, which leaves time to touch a hardware key.
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: u32 = 256 << 10;
const KEY_TYPE: &[u8] = b"ssh-ed25519";
const REQUEST_IDENTITIES: u8 = 11;
const IDENTITIES_ANSWER: u8 = 12;
const SIGN_REQUEST: u8 = 13;
const SIGN_RESPONSE: u8 = 14;

/// A holder of Ed25519 keys that signs with them and never hands them out, such as `ssh-agent` or a key service.
pub trait KeyAgent: Send + Sync {
    /// Lists the Ed25519 keys that the agent holds.
    fn keys(&self) -> io::Result<Vec<AgentKey>>;

    /// Signs `message` with the key that has these public bytes. The same message must always get the same signature,
    /// as in RFC 8032.
    fn sign(&self, key: &[u8; 32], message: &[u8]) -> io::Result<[u8; 64]>;
}

/// One of the keys that a [`KeyAgent`] holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentKey {
    /// The Ed25519 public key.
    pub public: [u8; 32],
    /// The label that the agent gives the key.
    pub comment: String,
}

impl AgentKey {
    /// Returns the public key in the encoding of SSH, whose base64 is in a `.pub` file.
    pub fn ssh_blob(&self) -> Vec<u8> {
        blob(&self.public)
    }
}

/// A client of an agent that speaks the SSH agent protocol on a Unix socket.
#[derive(Clone, Debug, Default)]
pub struct SshAgent {
    /// The path of the agent's socket. With `None`, it is taken from `SSH_AUTH_SOCK`.
    pub socket: Option<PathBuf>,
}

impl SshAgent {
    /// Sends one request on a connection of its own, and returns the contents of an answer of the `expected` type.
    fn ask(&self, request: &[u8], expected: u8) -> io::Result<Vec<u8>> {
        let socket = self.socket.clone().or_else(|| std::env::var_os("SSH_AUTH_SOCK").map(Into::into));
        let mut stream =
            UnixStream::connect(socket.ok_or_else(|| io::Error::other("SSH_AUTH_SOCK is not set"))?)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        stream.write_all(&strings(&[request]))?;
        let mut length = [0; 4];
        stream.read_exact(&mut length)?;
        let mut answer = vec![0; u32::from_be_bytes(length).min(MAX_ANSWER_BYTES) as usize];
        stream.read_exact(&mut answer)?;
        match answer.strip_prefix(&[expected]) {
            Some(contents) => Ok(contents.into()),
            None => Err(io::Error::other("it refused; it may be locked, or lack the key")),
        }
    }
}

impl KeyAgent for SshAgent {
    fn keys(&self) -> io::Result<Vec<AgentKey>> {
        let answer = self.ask(&[REQUEST_IDENTITIES], IDENTITIES_ANSWER)?;
        let rest = &mut &answer[..];
        let mut keys = Vec::new();
        for _ in 0..rest.try_get_u32()? {
            let public = ed25519_bytes(string(rest)?);
            let comment = String::from_utf8_lossy(string(rest)?).into();
            keys.extend(public.map(|public| AgentKey { public, comment }));
        }
        Ok(keys)
    }

    fn sign(&self, key: &[u8; 32], message: &[u8]) -> io::Result<[u8; 64]> {
        let no_flags = 0u32.to_be_bytes();
        let answer = self.ask(
            &[&[SIGN_REQUEST][..], &strings(&[&blob(key), message]), &no_flags].concat(),
            SIGN_RESPONSE,
        )?;
        ed25519_bytes(string(&mut &answer[..])?)
            .ok_or_else(|| io::Error::other("it gave no Ed25519 signature"))
    }
}

fn blob(key: &[u8; 32]) -> Vec<u8> {
    strings(&[KEY_TYPE, key])
}

/// Returns the bytes in an SSH key or signature, or `None` if it is not of Ed25519 (RFC 8709).
fn ed25519_bytes<const N: usize>(mut blob: &[u8]) -> Option<[u8; N]> {
    string(&mut blob).ok().filter(|&name| name == KEY_TYPE)?;
    string(&mut blob).ok()?.try_into().ok()
}

/// Encodes each part with its length before it.
fn strings(parts: &[&[u8]]) -> Vec<u8> {
    let mut out = Vec::new();
    for part in parts {
        out.put_u32(part.len() as u32);
        out.put_slice(part);
    }
    out
}

fn string<'a>(rest: &mut &'a [u8]) -> io::Result<&'a [u8]> {
    let length = rest.try_get_u32()? as usize;
    rest.split_off(..length).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}
