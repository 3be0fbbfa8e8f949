//! Decompressing one zstd frame. A browser's build has no C, and so uses a decoder in Rust.

/// Returns the contents of `packed`, or `None` unless it is exactly one frame that states and has this length.
#[cfg(not(target_family = "wasm"))]
pub(super) fn decompress(packed: &[u8], length: usize) -> Option<Vec<u8>> {
    use std::cell::Cell;

    use zstd::zstd_safe::{self, DCtx};

    thread_local! {
        /// The thread's decoder. Making one asks the processor for its features, which is slow in a virtual machine.
        static DECODER: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
    }

    // zstd would pass over bytes that are hidden after the frame.
    let is_one_frame = zstd_safe::find_frame_compressed_size(packed) == Ok(packed.len())
        && zstd_safe::get_frame_content_size(packed).ok().flatten() == Some(length as u64);
    let mut decoder = DECODER.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let mut bytes = Vec::with_capacity(length);
    let is_whole = is_one_frame && decoder.decompress(&mut bytes, packed) == Ok(length);
    // A thread that is ending has no place to keep it.
    let _ = DECODER.try_with(|kept| kept.set(Some(decoder)));
    is_whole.then_some(bytes)
}

/// Returns the contents of `packed`, or `None` unless it is exactly one frame that states and has this length.
#[cfg(target_family = "wasm")]
pub(super) fn decompress(mut packed: &[u8], length: usize) -> Option<Vec<u8>> {
    use std::io::Read;

    let decoder = ruzstd::decoding::StreamingDecoder::new(&mut packed).ok()?;
    let stated = decoder.decoder.content_size();
    let mut bytes = Vec::with_capacity(length);
    decoder.take(length as u64 + 1).read_to_end(&mut bytes).ok()?;
    (stated == length as u64 && bytes.len() == length && packed.is_empty()).then_some(bytes)
}
