//! An archive in an S3-compatible store, through the `object_store` crate. Calls block, and the async runtime is
//! private to this module.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    ops::Range,
    sync::{Arc, LazyLock, mpsc},
    time::{Duration, Instant},
};

use backon::{BlockingRetryable, ExponentialBuilder};
use bytes::Bytes;
use object_store::{
    Attribute, Attributes, ClientOptions, HeaderMap, HeaderValue, ObjectStore, ObjectStoreExt, PutMode,
    PutOptions, UpdateVersion,
    aws::{AmazonS3, AmazonS3ConfigKey as Key, Checksum},
    client::{HttpConnector, ReqwestConnector},
    path::Path,
};
use tokio::{runtime::Runtime, task::JoinSet};

use super::{
    s3_failure::{Failure, explain, is_unmet_condition, status},
    s3_settings::{client_options, configured, has_credentials, skips_signature},
    site::{self, Site},
    store::{Locked, Store},
    versions::{Removal, Version, VersionList, Versions},
};

/// The time limit for one attempt at a request. A transfer also gets the time that its bytes take at the slowest rate.
const TIMEOUT: Duration = Duration::from_secs(15);
const SLOWEST_BYTES_PER_SECOND: u64 = 128 << 10;
/// The time limit for a listing, which takes one request for each thousand objects. A listing is made only once the
/// store has answered.
const LISTING_TIMEOUT: Duration = Duration::from_secs(300);
/// The pauses between attempts, which double from the first to the longest and are spread at random.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(4))
    .with_jitter()
    .without_max_times();

const DELETIONS_AT_ONCE: usize = 16;

type Built = Result<AmazonS3, Arc<object_store::Error>>;

/// A [`Store`] in an S3-compatible bucket, or in the part of a bucket under a prefix.
pub struct S3Store {
    bucket: AmazonS3,
    uploads: LazyLock<Built, Box<dyn FnOnce() -> Built + Send>>,
    /// The settings of the HTTP client for requests about versions, or `None` if requests are not to be signed.
    signed_client: Option<ClientOptions>,
    bucket_name: String,
    prefix: Path,
    /// The endpoint's name, for error messages.
    endpoint: String,
    /// The runtime that runs the requests. It is `None` only while the store is being dropped.
    runtime: Option<Runtime>,
}

impl S3Store {
    /// Opens `s3://BUCKET/PREFIX` with the `AWS_*` settings among `variables`. It makes no request.
    ///
    /// It fails if the URL or a setting is invalid. It also fails if there are no credentials, unless
    /// `AWS_EC2_METADATA_DISABLED=false` or `AWS_METADATA_ENDPOINT` asks for those of the machine's role.
    pub fn new(url: &str, variables: impl IntoIterator<Item = (String, String)>) -> io::Result<Self> {
        let place = url.strip_prefix("s3://").ok_or_else(|| io::Error::other("it is no s3:// URL"))?;
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let variables = variables.into_iter().map(|(name, value)| (name, value.trim().to_owned()));
        let variables: Vec<_> =
            variables.filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty()).collect();
        let builder = |client| configured(client, &variables).with_bucket_name(bucket);
        // A bucket with Object Lock refuses an upload without a checksum and this header. Other requests must
        // not have it, so uploads get a client of their own.
        let mut headers = HeaderMap::new();
        headers.insert("x-amz-sdk-checksum-algorithm", HeaderValue::from_static("SHA256"));
        let for_uploads = builder(ClientOptions::new().with_default_headers(headers))
            .with_checksum_algorithm(Checksum::SHA256);
        let builder = builder(ClientOptions::new());

        let wants_role = variables
            .iter()
            .any(|(name, value)| name == "AWS_EC2_METADATA_DISABLED" && value.eq_ignore_ascii_case("false"));
        if !wants_role && !has_credentials(&builder) {
            return Err(io::Error::other(
                "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                 or AWS_EC2_METADATA_DISABLED=false to use this machine's role",
            ));
        }
        let endpoint = [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key));
        if endpoint.as_ref().is_some_and(|endpoint| !endpoint.contains("://")) {
            return Err(io::Error::other("AWS_ENDPOINT_URL must start with https:// or http://"));
        }
        let endpoint =
            endpoint.map_or("Amazon S3".into(), |url| url.rsplit('@').next().unwrap_or_default().to_owned());
        Ok(Self {
            signed_client: (!skips_signature(&builder)).then(|| client_options(&variables)),
            bucket_name: bucket.into(),
            bucket: builder.build().map_err(|error| explain(error, &endpoint))?,
            endpoint,
            uploads: LazyLock::new(Box::new(|| for_uploads.build().map_err(Arc::new))),
            prefix: Path::parse(prefix).map_err(io::Error::other)?,
            runtime: Some(
                tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?,
            ),
        })
    }

    pub(super) fn from_env(url: &str) -> io::Result<Self> {
        let variables = std::env::vars_os();
        Self::new(
            url,
            variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())),
        )
    }

    /// Runs a request, and again while it fails in a way that may pass. Every request here is safe to repeat. It waits on
    /// a channel and not on the runtime, so that async code may call it too.
    fn call<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        timeout: Duration,
        request: impl FnOnce() -> F + Clone,
    ) -> io::Result<T> {
        let runtime = self.runtime.as_ref().expect("it is taken only on dropping");
        let attempt = || {
            let (answer, answered) = mpsc::channel();
            let request = request.clone()();
            let task = runtime.spawn(async move { _ = answer.send(request.await) });
            let result = answered.recv_timeout(timeout).inspect_err(|_| task.abort());
            result.map_err(|_| Failure::Silence(timeout))?.map_err(Failure::Error)
        };
        let start = Instant::now();
        let done = attempt
            .retry(PAUSES)
            .sleep(std::thread::sleep)
            .when(|failure| start.elapsed() < failure.patience())
            .call();
        done.map_err(|failure| failure.explain(&self.endpoint))
    }

    /// Uploads an object in one request, on the condition in `options`. Returns its entity tag, or `None` if the condition
    /// did not hold.
    fn put_if(&self, name: &str, contents: Bytes, options: PutOptions) -> io::Result<Option<String>> {
        let bucket = self.uploads.clone().map_err(io::Error::other)?;
        let path = self.object(name).1;
        self.call(patience_for(contents.len() as u64), || async move {
            match bucket.put_opts(&path, contents.into(), options).await {
                Err(error) if is_unmet_condition(&error) => Ok(None),
                put => Ok(Some(put?.e_tag.unwrap_or_default())),
            }
        })
    }

    /// Returns the client for requests about versions, or `None` if the store is used without credentials.
    fn versions(&self) -> io::Result<Option<Versions>> {
        let Some(options) = &self.signed_client else { return Ok(None) };
        let client =
            ReqwestConnector::default().connect(options).map_err(|error| explain(error, &self.endpoint))?;
        Ok(Some(Versions { bucket: self.bucket.clone(), client }))
    }

    /// Returns whether the bucket gives this object a version, for a caller who may not list versions.
    fn is_versioned(&self, name: &str) -> io::Result<bool> {
        let (bucket, path) = self.object(name);
        let versions = self.versions()?;
        self.call(TIMEOUT, || async move {
            match versions {
                Some(versions) => versions.is_versioned(&path).await,
                None => match bucket.head(&path).await {
                    Err(object_store::Error::NotFound { .. }) => Ok(false),
                    found => Ok(found?.version.is_some()),
                },
            }
        })
    }

    /// Lists the versions under a prefix, or returns `None` if the caller may not.
    fn list_versions(&self, prefix: String) -> io::Result<Option<(Versions, VersionList)>> {
        let Some(versions) = self.versions()? else { return Ok(None) };
        self.call(LISTING_TIMEOUT, || async move {
            Ok(versions.list(&prefix).await?.map(|listed| (versions, listed)))
        })
    }

    /// Returns the command of the AWS CLI that deletes one version of an object.
    fn delete_command(&self, name: &str, version: &str) -> String {
        let [key, version] = [self.object(name).1.as_ref(), version].map(quoted);
        format!(
            "aws s3api delete-object --bucket {} --key {key} --version-id={version}",
            quoted(&self.bucket_name)
        )
    }

    fn object(&self, name: &str) -> (AmazonS3, Path) {
        (self.bucket.clone(), name.split('/').fold(self.prefix.clone(), Path::join))
    }
}

/// Returns the condition that an object has the entity tag `expected` or, for `None`, that it does not exist.
fn condition(expected: Option<&str>) -> PutMode {
    expected.map_or(PutMode::Create, |tag| {
        PutMode::Update(UpdateVersion { e_tag: Some(tag.into()), version: None })
    })
}

fn denied(cause: &str, commands: &str) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, format!("{cause}; as one who may, run: {commands}"))
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
}

fn patience_for(bytes: u64) -> Duration {
    TIMEOUT + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND)
}

impl Store for S3Store {
    fn size(&self, name: &str) -> io::Result<u64> {
        let (bucket, path) = self.object(name);
        self.call(TIMEOUT, || async move {
            match bucket.head(&path).await {
                // The answer to a HEAD has no body, and so does not say why it is a refusal.
                Err(error) if matches!(status(&error), Some(400..=403)) => {
                    Err(bucket.get_range(&path, 0..1).await.err().unwrap_or(error))
                }
                found => Ok(found?.size),
            }
        })
    }

    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        let (bucket, path) = self.object(name);
        self.call(
            patience_for(range.end - range.start),
            || async move { bucket.get_range(&path, range).await },
        )
    }

    fn list(&self, is_wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<(String, u64)>> {
        let bucket = self.bucket.clone();
        let prefix = self.prefix.clone();
        let listed =
            self.call(LISTING_TIMEOUT, || async move { bucket.list_with_delimiter(Some(&prefix)).await })?;
        let named = listed
            .objects
            .into_iter()
            .filter_map(|object| Some((object.location.filename()?.to_owned(), object.size)));
        Ok(named.filter(|(name, _)| is_wanted(name)).collect())
    }

    /// Uploads the object in one request whatever its size, since a multipart upload cannot be made conditional.
    fn create(&self, name: &str, contents: Bytes) -> io::Result<()> {
        // The object may be our own, from an attempt whose answer was lost. Reading it back tells.
        self.put_if(name, contents, PutMode::Create.into()).map(drop)
    }

    fn refuses_to_overwrite(&self, name: &str, contents: Bytes) -> io::Result<bool> {
        Ok(self.put_if(name, contents, PutMode::Create.into())?.is_none())
    }

    fn read_tagged(&self, name: &str, max_bytes: u64) -> io::Result<(Bytes, String)> {
        let (bucket, path) = self.object(name);
        let found = self.call(TIMEOUT, || async move {
            let found = bucket.get(&path).await?;
            let tag = found.meta.e_tag.clone().unwrap_or_default();
            Ok(if found.meta.size > max_bytes { None } else { Some((found.bytes().await?, tag)) })
        })?;
        found.ok_or_else(|| io::ErrorKind::FileTooLarge.into())
    }

    fn replace(&self, name: &str, contents: Bytes, expected: Option<&str>) -> io::Result<Option<String>> {
        self.put_if(name, contents, condition(expected).into())
    }

    /// In a bucket that keeps no versions, this takes one request for each object, and makes several at once.
    fn remove_all(&self, names: &[String], newest: &str) -> io::Result<()> {
        if !names.is_empty() && self.is_versioned(newest)? {
            return names.iter().try_for_each(|name| self.remove(name));
        }
        for some in names.chunks(DELETIONS_AT_ONCE) {
            let objects: Vec<_> = some.iter().map(|name| self.object(name)).collect();
            self.call(TIMEOUT, || async move {
                let deletions =
                    objects.into_iter().map(|(bucket, path)| async move { bucket.delete(&path).await });
                JoinSet::from_iter(deletions).join_all().await.into_iter().collect::<Result<(), _>>()
            })?;
        }
        Ok(())
    }

    /// Deletes each version of an object, since in a bucket that keeps versions a plain delete only hides them.
    fn remove(&self, name: &str) -> io::Result<()> {
        let (bucket, path) = self.object(name);
        let Some((versions, listed)) = self.list_versions(path.to_string())? else {
            if self.is_versioned(name)? {
                let cause = "the bucket keeps versions, which these credentials may not list";
                return Err(denied(cause, &self.how_to_remove(name)));
            }
            return self.call(TIMEOUT, || async move { bucket.delete(&path).await });
        };
        let ids = |all: Vec<Version>| {
            all.into_iter().filter(|one| one.key == path.as_ref()).map(|one| one.version_id)
        };
        let remove = |id: &str| {
            let (versions, path, id) = (versions.clone(), path.clone(), id.to_owned());
            self.call(TIMEOUT, || async move { versions.remove(&path, &id).await })
        };
        let mut lock = None::<Locked>;
        let mut refused = Vec::new();
        for id in ids(listed.versions) {
            // In a bucket that has never kept versions, the right to delete objects is enough.
            if id == "null" && !self.is_versioned(name)? {
                let (bucket, path) = self.object(name);
                self.call(TIMEOUT, || async move { bucket.delete(&path).await })?;
                continue;
            }
            match remove(&id)? {
                Removal::Done => {}
                Removal::Locked(one) => {
                    lock = [one].into_iter().chain(lock).max_by_key(|lock| (lock.until.is_none(), lock.until))
                }
                Removal::Refused => refused.push(self.delete_command(name, &id)),
            }
        }
        if !refused.is_empty() {
            let cause = "the bucket keeps versions, which these credentials may not delete";
            return Err(denied(cause, &refused.join(" && ")));
        }
        if let Some(lock) = lock {
            return Err(io::Error::other(lock));
        }
        // A delete marker holds nothing, so one that stays does no harm.
        ids(listed.markers).try_for_each(|id| remove(&id).map(drop))
    }

    fn list_hidden(&self, is_wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<String>> {
        let prefix = if self.prefix.is_root() { String::new() } else { format!("{}/", self.prefix) };
        let Some((_, listed)) = self.list_versions(prefix.clone())? else {
            // The newest object shows whether the bucket keeps versions.
            let newest = self
                .list(&|_| true)?
                .into_iter()
                .map(|(name, _)| name)
                .filter(|name| name.ends_with(".cold"))
                .max();
            return match newest {
                Some(name) if self.is_versioned(&name)? => Err(io::Error::other(
                    "the bucket keeps versions, which these credentials may not list; grant s3:ListBucketVersions",
                )),
                _ => Ok(Vec::new()),
            };
        };
        let deleted: HashSet<_> =
            listed.markers.iter().filter(|marker| marker.is_latest).map(|marker| &marker.key).collect();
        let hidden = listed.versions.iter().filter(|version| deleted.contains(&version.key));
        let names: BTreeSet<_> = hidden.filter_map(|version| version.key.strip_prefix(&prefix)).collect();
        Ok(names.into_iter().filter(|name| is_wanted(name)).map(Into::into).collect())
    }

    fn how_to_remove(&self, name: &str) -> String {
        let [bucket, key] = [&self.bucket_name, self.object(name).1.as_ref()].map(quoted);
        let list = format!(
            "aws s3api list-object-versions --bucket {bucket} --prefix {key} --query 'Versions[].VersionId' --output text"
        );
        format!(
            "for id in $({list}); do aws s3api delete-object --bucket {bucket} --key {key} --version-id=\"$id\"; done"
        )
    }
}

impl Site for S3Store {
    fn get(&self, path: &str) -> io::Result<Option<(Vec<u8>, String)>> {
        match self.read_tagged(path, site::MAX_BYTES) {
            Ok((contents, version)) => Ok(Some((contents.into(), version))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn put(&self, path: &str, contents: Vec<u8>, replacing: Option<&str>) -> io::Result<bool> {
        let (media_type, caching) = site::headers_for(path);
        let options = PutOptions {
            mode: condition(replacing),
            attributes: Attributes::from_iter([
                (Attribute::ContentType, media_type),
                (Attribute::CacheControl, caching),
            ]),
            ..PutOptions::default()
        };
        Ok(self.put_if(path, contents.into(), options)?.is_some())
    }

    fn get_durable(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.get(path)?.map(|(contents, _)| contents))
    }

    fn remove_folder(&self, path: &str) -> io::Result<()> {
        let (bucket, prefix) = self.object(path);
        self.call(LISTING_TIMEOUT, || async move {
            for object in bucket.list_with_delimiter(Some(&prefix)).await?.objects {
                bucket.delete(&object.location).await?;
            }
            Ok(())
        })
    }
}

impl Drop for S3Store {
    fn drop(&mut self) {
        // Dropping the runtime would wait for a name lookup that hangs, and would panic in async code.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
