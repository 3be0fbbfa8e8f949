//! Asking an RFC 3161 authority to date the log's checkpoints.

use crate::{
    anchors::AnchorStore,
    error::{NetworkError, Result},
    log::{FolderReader, Role},
    merkle::size::TreeSize,
};

/// Returns the size of the last timestamped checkpoint, which is 0 if there is none lately. Returns `None` if this folder
/// asks no authority.
pub(crate) fn timestamped_size(reader: &FolderReader) -> Result<Option<TreeSize>> {
    if reader.folder.current_config()?.timestamp.is_none() || reader.role()? == Role::Copy {
        return Ok(None);
    }
    let last =
        AnchorStore::open(&reader.folder)?.recent()?.into_iter().rfind(|anchor| anchor.timestamp.is_some());
    Ok(Some(last.map_or(TreeSize(0), |last| last.checkpoint.size())))
}

/// Returns whether the log has sealed nodes that no timestamp covers, and the last that one does were sealed in an earlier
/// hour.
pub(crate) fn is_timestamp_due(reader: &FolderReader) -> Result<bool> {
    let Some(size) = timestamped_size(reader)?.filter(|&size| size < reader.latest_epoch().checkpoint.size())
    else {
        return Ok(false);
    };
    let sealed = reader.with_view(|view| view.epochs().stamp_within(size.0))?.sealed.time;
    Ok(size.0 == 0 || sealed.hour() != (reader.folder.env.clock)().hour())
}

/// Sets the authority that timestamps the log's checkpoints, or none. It is first asked to date the latest one, so that an
/// authority that does not work is not set.
///
/// It fails if the URL is invalid or too long, if the authority gives no valid timestamp, or if the folder is a copy.
#[cfg(feature = "net")]
pub fn set_timestamp_url(log: &crate::log::Location, url: Option<&str>) -> Result<()> {
    const MAX_URL_BYTES: usize = 512;
    if let Some(url) = url {
        if url.len() > MAX_URL_BYTES {
            return Err(NetworkError::InvalidUrl.into());
        }
        ask_at(&log.reader()?, url)?;
    }
    log.change_settings(|config| config.timestamp = url.map(Into::into))
}

/// Asks the log's authority, if it has one, for a timestamp of the latest checkpoint, and keeps that as an anchor.
///
/// It fails if the authority cannot be reached or gives no valid timestamp, or if the folder is a copy.
pub fn ask_timestamp(reader: &FolderReader) -> Result<()> {
    reader.folder.current_config()?.timestamp.map_or(Ok(()), |url| ask_at(reader, &url))
}

#[cfg(feature = "net")]
fn ask_at(reader: &FolderReader, url: &str) -> Result<()> {
    use crate::{
        error::Fault,
        http::connection::Connection,
        verify::{
            Anchor,
            time::timestamp::{Timestamp, request},
        },
    };
    const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

    reader.folder.check_not_copy()?;
    let failed =
        |what: String| NetworkError::Reported { message: format!("{url}: {what}"), fault: Fault::System };
    let checkpoint = reader.latest_epoch().checkpoint;
    let data = checkpoint.to_string();
    // A first byte of 1 makes it a positive integer in its shortest form.
    let nonce = [&[1][..], &reader.folder.env.random_bytes::<7>()].concat();
    let connection = Connection::new(url)?;
    let (status, response) = connection.post(
        url,
        Some("application/timestamp-query"),
        request(data.as_bytes(), &nonce),
        TIMEOUT,
    )?;
    if !status.is_success() {
        return Err(failed(format!("it answered {status}")).into());
    }
    let timestamp = Timestamp::read(&response, data.as_bytes()).map_err(|error| failed(error.to_string()))?;
    if timestamp.nonce != Some(nonce) {
        return Err(failed("its timestamp answers another request".into()).into());
    }
    AnchorStore::add(&reader.folder, vec![Anchor { checkpoint, timestamp: Some(response) }])
}

#[cfg(not(feature = "net"))]
fn ask_at(_: &FolderReader, _: &str) -> Result<()> {
    Err(NetworkError::NotBuilt.into())
}
