//! A bounded, in-memory cache of the data that a log's handle reads from cold files.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
};

use bytes::Bytes;
use lru::LruCache;

use super::{directory::Stream, limits::OTHER_FRAME_BYTES};
use crate::segment::error::Result;

const USUAL_BYTES: usize = 16 << 20;
/// The cache's size limit in bytes while its least recently used frame belongs to the file being read. It exceeds the
/// distance that a deduplicated copy can reach back, so a scan decompresses each frame once.
const MAX_BYTES: usize = 112 << 20;
const MAX_FETCHES: usize = 4;
const MAX_FETCH_BYTES: u64 = 4 << 20;
/// The largest gap between two reads that still count as sequential. It allows for frames of other streams in between.
const MAX_GAP_BYTES: u64 = 2 * OTHER_FRAME_BYTES;

/// The cache key of a decompressed frame: the opened file's number, the stream, and the frame's number in that stream.
type Key = (u64, Stream, u64);

pub(crate) struct FrameCache {
    frames: Mutex<Frames>,
    /// Signalled whenever a thread has finished unpacking a frame, or has failed to.
    unpacked: Condvar,
    /// The latest ranges that came from the archive: the file's number, the offset and the bytes.
    fetched: Mutex<VecDeque<(u64, u64, Bytes)>>,
}

struct Frames {
    ready: LruCache<Key, Bytes>,
    /// The total size of the ready frames.
    bytes: usize,
    /// The frames that some thread is unpacking.
    claimed: Vec<Key>,
}

/// One thread's claim to unpack a frame. Dropping it wakes the threads that wait for that frame.
struct Claim<'a> {
    cache: &'a FrameCache,
    key: Key,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        locked(&self.cache.frames).claimed.retain(|&key| key != self.key);
        self.cache.unpacked.notify_all();
    }
}

impl Default for FrameCache {
    fn default() -> Self {
        let frames = Frames { ready: LruCache::unbounded(), bytes: 0, claimed: Vec::new() };
        Self { frames: Mutex::new(frames), unpacked: Condvar::new(), fetched: Mutex::default() }
    }
}

impl FrameCache {
    /// Returns a frame of a stream that has `count` frames, from the cache or through `unpack`, which takes its number.
    ///
    /// The threads of a scan reach each frame at about the same time. So a thread that finds its frame being unpacked
    /// unpacks one of the following frames, and only then waits.
    pub(super) fn frame(&self, key: Key, count: u64, unpack: impl Fn(u64) -> Result<Bytes>) -> Result<Bytes> {
        let (file, stream, number) = key;
        let mut has_helped = false;
        let mut frames = locked(&self.frames);
        loop {
            if let Some(frame) = frames.ready.get(&key) {
                return Ok(frame.clone());
            }
            if !frames.claimed.contains(&key) {
                return self.unpack_and_keep(frames, key, &unpack);
            }
            let unclaimed = (number + 1..count)
                .map(|later| (file, stream, later))
                .find(|later| !frames.claimed.contains(later))
                .filter(|later| !has_helped && !frames.ready.contains(later));
            frames = match unclaimed {
                Some(later) => {
                    has_helped = true;
                    // A fault in that frame is reported to the thread that needs it.
                    let _ = self.unpack_and_keep(frames, later, &unpack);
                    locked(&self.frames)
                }
                None => self.unpacked.wait(frames).unwrap_or_else(PoisonError::into_inner),
            };
        }
    }

    /// Claims a frame, unpacks it without holding the lock, and adds it to the cache.
    fn unpack_and_keep(
        &self,
        mut frames: MutexGuard<'_, Frames>,
        key: Key,
        unpack: &impl Fn(u64) -> Result<Bytes>,
    ) -> Result<Bytes> {
        frames.claimed.push(key);
        drop(frames);
        let _claim = Claim { cache: self, key };
        let frame = unpack(key.2)?;
        locked(&self.frames).keep(key, frame.clone());
        Ok(frame)
    }

    /// Drops the ranges that were fetched from the archive, so that a corrupt response is not served again.
    pub(super) fn forget_ranges(&self) {
        locked(&self.fetched).clear();
    }

    /// Returns a range of an archived object of `size` bytes, from the cache or through `fetch`. Sequential reads fetch
    /// ever larger ranges ahead.
    pub(super) fn range(
        &self,
        file: u64,
        wanted: Range<u64>,
        size: u64,
        fetch: impl FnOnce(Range<u64>) -> Result<Bytes>,
    ) -> Result<Bytes> {
        let length = (wanted.end - wanted.start) as usize;
        let mut ahead = 0;
        for (_, start, bytes) in
            locked(&self.fetched).iter().filter(|kept| kept.0 == file && kept.1 <= wanted.start)
        {
            let end = start + bytes.len() as u64;
            if wanted.end <= end {
                return Ok(bytes.slice((wanted.start - start) as usize..).slice(..length));
            } else if wanted.start <= end + MAX_GAP_BYTES {
                ahead = ahead.max(MAX_FETCH_BYTES.min(2 * bytes.len() as u64));
            }
        }
        let bytes = fetch(wanted.start..wanted.end.max(size.min(wanted.start + ahead)))?;
        let mut fetched = locked(&self.fetched);
        fetched.push_front((file, wanted.start, bytes.clone()));
        fetched.truncate(MAX_FETCHES);
        Ok(bytes.slice(..length))
    }
}

impl Frames {
    fn keep(&mut self, key: Key, frame: Bytes) {
        self.bytes += frame.len();
        self.ready.put(key, frame);
        while let Some((oldest, frame)) = self.ready.peek_lru()
            && self.bytes > if oldest.0 == key.0 { MAX_BYTES } else { USUAL_BYTES }
        {
            self.bytes -= frame.len();
            self.ready.pop_lru();
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, thread};

    use super::*;

    #[test]
    fn a_thread_that_must_wait_unpacks_the_next_frame_and_none_is_unpacked_twice() {
        let cache = FrameCache::default();
        let unpacked = Mutex::new(Vec::new());
        let unpack = |number: u64| {
            locked(&unpacked).push(number);
            Ok(Bytes::from(vec![number as u8]))
        };
        let (begin, has_begun) = mpsc::channel();
        let (release, is_released) = mpsc::channel();
        let key = (1, Stream::Bodies, 0);
        thread::scope(|scope| {
            let (cache, unpack) = (&cache, &unpack);
            scope.spawn(move || {
                cache.frame(key, 9, |number| {
                    begin.send(()).expect("the test waits");
                    is_released.recv().expect("the other thread helps");
                    unpack(number)
                })
            });
            has_begun.recv().expect("the first thread begins");
            let help = |number| unpack(number).inspect(|_| release.send(()).expect("the first thread waits"));
            assert_eq!(cache.frame(key, 9, help).ok(), Some(Bytes::from(vec![0])));
        });
        assert_eq!(cache.frame((1, Stream::Bodies, 1), 9, unpack).ok(), Some(Bytes::from(vec![1])));
        assert_eq!(*locked(&unpacked), [1, 0]);
    }
}
