//! An object store in memory, and the network between it and a machine.

use std::{
    collections::BTreeMap,
    io::{self, ErrorKind},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
use stepseal::object_store::Store;

/// The objects of every store, by URL and name, and the writes that are still on their way.
#[derive(Default)]
pub struct Bucket {
    pub objects: BTreeMap<(String, String), Bytes>,
    pub late: Vec<Write>,
    /// Whether a conditional write is carried out whatever its condition.
    pub ignores_conditions: bool,
}

#[derive(Clone)]
pub struct Write {
    object: (String, String),
    change: Change,
}

#[derive(Clone)]
enum Change {
    Create(Bytes),
    Replace(Bytes, Option<String>),
    Remove,
}

/// What the network does with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Answered,
    Dropped,
    /// The store carries it out, and the caller gets an error.
    ReplyLost,
    /// The caller gets an error, and the store carries it out at some later time.
    Late,
    /// The first reply is lost, and the caller gets the reply to its client's retry.
    SentTwice,
}

/// A tag that follows from an object's contents, as in S3.
fn tag_of(contents: &Bytes) -> String {
    blake3::hash(contents).to_string()
}

impl Bucket {
    /// Carries out a write, and returns the object's new tag if it was replaced.
    pub fn apply(&mut self, Write { object, change }: Write) -> Option<String> {
        match change {
            Change::Create(contents) => _ = self.objects.entry(object).or_insert(contents),
            Change::Remove => _ = self.objects.remove(&object),
            Change::Replace(contents, expected) => {
                if self.ignores_conditions || self.objects.get(&object).map(tag_of) == expected {
                    let tag = tag_of(&contents);
                    self.objects.insert(object, contents);
                    return Some(tag);
                }
            }
        }
        None
    }
}

/// The surroundings of a [`Link`].
pub trait Network: Send + Sync {
    /// Decides what becomes of a request. Anything else may happen meanwhile.
    fn begin(&self, url: &str, request: &str) -> Fate;
    fn with_bucket(&self, work: &mut dyn FnMut(&mut Bucket));
}

/// One process's connection to the store at `url`.
pub struct Link {
    pub url: String,
    pub network: Arc<dyn Network>,
}

impl Link {
    fn object(&self, name: &str) -> (String, String) {
        (self.url.clone(), name.into())
    }

    fn look<T>(&self, request: &str, look: impl Fn(&Bucket) -> io::Result<T>) -> io::Result<T> {
        let mut answer = Err(ErrorKind::TimedOut.into());
        if matches!(self.network.begin(&self.url, request), Fate::Answered | Fate::SentTwice) {
            self.network.with_bucket(&mut |bucket| answer = look(bucket));
        }
        answer
    }

    fn get(&self, name: &str) -> io::Result<Bytes> {
        let found = |bucket: &Bucket| bucket.objects.get(&self.object(name)).cloned();
        self.look(&format!("read {name}"), |bucket| found(bucket).ok_or(ErrorKind::NotFound.into()))
    }

    fn write(&self, verb: &str, name: &str, change: Change) -> io::Result<Option<String>> {
        let write = Write { object: self.object(name), change };
        let fate = self.network.begin(&self.url, &format!("{verb} {name}"));
        let mut answer = Err(ErrorKind::TimedOut.into());
        self.network.with_bucket(&mut |bucket| match fate {
            Fate::Answered => answer = Ok(bucket.apply(write.clone())),
            Fate::Dropped => {}
            Fate::ReplyLost => _ = bucket.apply(write.clone()),
            Fate::Late => bucket.late.push(write.clone()),
            Fate::SentTwice => {
                bucket.apply(write.clone());
                answer = Ok(bucket.apply(write.clone()));
            }
        });
        answer
    }
}

impl Store for Link {
    fn size(&self, name: &str) -> io::Result<u64> {
        Ok(self.get(name)?.len() as u64)
    }

    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        let contents = self.get(name)?;
        Ok(contents.slice(range.start as usize..contents.len().min(range.end as usize)))
    }

    fn list(&self, is_wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<(String, u64)>> {
        self.look("list", |bucket| {
            let wanted = bucket.objects.iter().filter(|((url, name), _)| *url == self.url && is_wanted(name));
            Ok(wanted.map(|((_, name), contents)| (name.clone(), contents.len() as u64)).collect())
        })
    }

    fn create(&self, name: &str, contents: Bytes) -> io::Result<()> {
        self.write("create", name, Change::Create(contents)).map(drop)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.write("remove", name, Change::Remove).map(drop)
    }

    fn read_tagged(&self, name: &str, _: u64) -> io::Result<(Bytes, String)> {
        self.get(name).map(|contents| (contents.clone(), tag_of(&contents)))
    }

    fn replace(&self, name: &str, contents: Bytes, expected: Option<&str>) -> io::Result<Option<String>> {
        self.write("replace", name, Change::Replace(contents, expected.map(Into::into)))
    }
}
