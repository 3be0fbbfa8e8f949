//! The versions that a bucket keeps of its objects. The `object_store` crate has no calls for them, so it only signs
//! these requests.

use std::time::Duration;

use http::{Method, Request, StatusCode};
use object_store::{
    aws::AmazonS3,
    client::{HttpClient, HttpRequestBody, HttpResponse},
    path::Path,
    signer::{SignedUrlOptions, Signer},
};
use serde::Deserialize;

use super::{s3_failure::STATUS_PREFIX, store::Locked};
use crate::node::Time;

const SIGNATURE_LIFETIME: Duration = Duration::from_secs(900);

type Result<T> = object_store::Result<T>;

/// One version of an object, or one delete marker.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Version {
    pub key: String,
    pub version_id: String,
    pub is_latest: bool,
}

/// The answer to `ListObjectVersions`, or several such answers joined.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct VersionList {
    #[serde(rename = "Version")]
    pub versions: Vec<Version>,
    #[serde(rename = "DeleteMarker")]
    pub markers: Vec<Version>,
    is_truncated: bool,
    next_key_marker: String,
    next_version_id_marker: String,
}

/// What came of asking to delete a version.
pub(super) enum Removal {
    Done,
    Locked(Locked),
    Refused,
}

#[derive(Clone)]
pub(super) struct Versions {
    pub bucket: AmazonS3,
    pub client: HttpClient,
}

impl Versions {
    /// Lists the versions of the keys that start with `prefix` and have no further slash. Returns `None` if the caller
    /// may not list versions, or the store has no such call.
    pub async fn list(&self, prefix: &str) -> Result<Option<VersionList>> {
        let mut all = VersionList::default();
        loop {
            let mut query = vec![("versions", ""), ("prefix", prefix), ("delimiter", "/")];
            let markers =
                [("key-marker", &*all.next_key_marker), ("version-id-marker", &*all.next_version_id_marker)];
            query.extend(markers.into_iter().filter(|(_, marker)| !marker.is_empty()));
            let response = self.send(Method::GET, &Path::default(), &query).await?;
            if !response.status().is_success() {
                return Ok(None);
            }
            let xml = response.into_body().bytes().await.map_err(failure)?;
            let mut page: VersionList = quick_xml::de::from_reader(&xml[..]).map_err(failure)?;
            page.versions.append(&mut all.versions);
            page.markers.append(&mut all.markers);
            all = page;
            if !all.is_truncated {
                return Ok(Some(all));
            }
        }
    }

    /// Returns whether the bucket gives an object a version, or has hidden it behind a delete marker. Unlike a listing
    /// of versions, this needs only the right to read.
    pub async fn is_versioned(&self, object: &Path) -> Result<bool> {
        let response = self.send(Method::HEAD, object, &[]).await?;
        Ok(["x-amz-version-id", "x-amz-delete-marker"]
            .iter()
            .any(|&name| response.headers().contains_key(name)))
    }

    /// Deletes one version for good. It never asks to bypass a lock.
    pub async fn remove(&self, object: &Path, version: &str) -> Result<Removal> {
        let query = [("versionId", version)];
        let status = self.send(Method::DELETE, object, &query).await?.status();
        if status.is_success() || status == StatusCode::NOT_FOUND {
            return Ok(Removal::Done);
        }
        let response = self.send(Method::HEAD, object, &query).await?;
        let header = |name| response.headers().get(name)?.to_str().ok();
        if header("x-amz-object-lock-legal-hold") == Some("ON") {
            return Ok(Removal::Locked(Locked { until: None }));
        }
        let until = header("x-amz-object-lock-retain-until-date").and_then(|date| date.parse().ok());
        let until = until.filter(|until: &Time| i128::from(until.0) > jiff::Timestamp::now().as_nanosecond());
        Ok(until.map_or(Removal::Refused, |until| Removal::Locked(Locked { until: Some(until) })))
    }

    /// Sends a request, and fails if the store is unreachable, overloaded or broken.
    async fn send(&self, method: Method, path: &Path, query: &[(&str, &str)]) -> Result<HttpResponse> {
        let options = SignedUrlOptions::default().with_query(query.iter().copied());
        let url = self.bucket.signed_url_opts(method.clone(), path, SIGNATURE_LIFETIME, &options).await?;
        let request = Request::builder().method(method).uri(url.as_str()).body(HttpRequestBody::empty());
        let response = self.client.execute(request.map_err(failure)?).await.map_err(failure)?;
        match response.status() {
            StatusCode::NOT_IMPLEMENTED => Ok(response),
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(failure(format!("the store answered with {STATUS_PREFIX}{status}")))
            }
            _ => Ok(response),
        }
    }
}

fn failure(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> object_store::Error {
    object_store::Error::Generic { store: "S3", source: cause.into() }
}
