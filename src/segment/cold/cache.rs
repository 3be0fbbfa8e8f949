//! A bounded, in-memory cache of the data that a log's handle reads from cold files.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Mutex, MutexGuard, PoisonError},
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
    /// The decompressed frames, and their total size.
    frames: Mutex<(LruCache<Key, Bytes>, usize)>,
    /// The latest ranges that came from the archive: the file's number, the offset and the bytes.
    fetched: Mutex<VecDeque<(u64, u64, Bytes)>>,
}

impl Default for FrameCache {
    fn default() -> Self {
        Self { frames: Mutex::new((LruCache::unbounded(), 0)), fetched: Mutex::default() }
    }
}

impl FrameCache {
    pub(super) fn frame(&self, key: Key, unpack: impl FnOnce() -> Result<Bytes>) -> Result<Bytes> {
        if let Some(frame) = locked(&self.frames).0.get(&key) {
            return Ok(frame.clone());
        }
        let frame = unpack()?;
        let (frames, bytes) = &mut *locked(&self.frames);
        *bytes += frame.len() - frames.put(key, frame.clone()).map_or(0, |same| same.len());
        while frames
            .peek_lru()
            .is_some_and(|(oldest, _)| *bytes > if oldest.0 == key.0 { MAX_BYTES } else { USUAL_BYTES })
        {
            *bytes -= frames.pop_lru().map_or(0, |(_, frame)| frame.len());
        }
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

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
