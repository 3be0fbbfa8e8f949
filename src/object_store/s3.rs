//! An archive in an S3-compatible store, through the `object_store` crate. Calls block, and the async runtime is
//! private to this module.

use std::{
    error::Error,
    io,
    ops::Range,
    sync::{Arc, LazyLock, mpsc},
    time::Duration,
};

use bytes::Bytes;
use object_store::{
    Attribute, Attributes, ClientOptions, HeaderMap, HeaderValue, ObjectStore, ObjectStoreExt, PutMode,
    PutOptions, RetryConfig, UpdateVersion,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, Checksum},
    path::Path,
};
use tokio::runtime::Runtime;

use super::{
    site::{self, Site},
    store::Store,
};

/// The time limit for a call, retries included. A transfer also gets the time that its bytes take at the slowest rate.
const TIMEOUT: Duration = Duration::from_secs(15);
const SLOWEST_BYTES_PER_SECOND: u64 = 128 << 10;
/// The time limit for a listing, which takes one request for each thousand objects. A listing is made only once the
/// store has answered.
const LISTING_TIMEOUT: Duration = Duration::from_secs(300);
const RETRIES: usize = 4;

type Built = Result<AmazonS3, Arc<object_store::Error>>;

/// A [`Store`] in an S3-compatible bucket, or in the part of a bucket under a prefix.
pub struct S3Store {
    bucket: AmazonS3,
    uploads: LazyLock<Built, Box<dyn FnOnce() -> Built + Send>>,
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

    /// Runs a request, and blocks until it ends or `patience` runs out. It waits on a channel and not on the runtime,
    /// so that async code may call it too.
    fn call<T: Send + 'static>(
        &self,
        timeout: Duration,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let (answer, answered) = mpsc::channel();
        let runtime = self.runtime.as_ref().expect("it is taken only on dropping");
        let task = runtime.spawn(async move { _ = answer.send(request.await) });
        let result = answered.recv_timeout(timeout).inspect_err(|_| task.abort());
        let silent = format!("{} did not answer within {} seconds", self.endpoint, timeout.as_secs());
        result
            .map_err(|_| io::Error::new(io::ErrorKind::TimedOut, silent))?
            .map_err(|error| explain(error, &self.endpoint))
    }

    fn object(&self, name: &str) -> (AmazonS3, Path) {
        (self.bucket.clone(), name.split('/').fold(self.prefix.clone(), Path::join))
    }
}

fn configured(client: ClientOptions, variables: &[(String, String)]) -> AmazonS3Builder {
    let defaults = AmazonS3Builder::new()
        // One limit for all requests would fail large uploads, so each call sets its own.
        .with_client_options(client.with_timeout_disabled())
        .with_retry(RetryConfig { max_retries: RETRIES, ..RetryConfig::default() })
        // Only an endpoint that the user wrote with `http://` can be without TLS.
        .with_allow_http(true);
    let settings =
        variables.iter().filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value)));
    settings.fold(defaults, |builder, (key, value)| builder.with_config(key, value))
}

/// Returns whether the settings name a source of credentials or turn signing off. Otherwise `object_store` would fall
/// back on the cloud's metadata address without being asked to.
fn has_credentials(builder: &AmazonS3Builder) -> bool {
    let sources: [&[Key]; 6] = [
        &[Key::AccessKeyId],
        &[Key::SecretAccessKey],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
        &[Key::MetadataEndpoint],
    ];
    sources.iter().any(|keys| keys.iter().all(|key| builder.get_config_value(key).is_some()))
        || builder.get_config_value(&Key::SkipSignature).is_some_and(|skip| skip.eq_ignore_ascii_case("true"))
}

/// Converts an error to one that states its root cause, such as a refused connection. The message from `object_store`
/// leaves that out, and quotes whole responses.
fn explain(error: object_store::Error, endpoint: &str) -> io::Error {
    let root = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    let root = root.unwrap_or(&error).to_string();
    let element = |name| Some(root.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let cause = element("Code")
        .zip(element("Message"))
        .map_or(root.clone(), |(code, message)| format!("{code}: {message}"));
    io::Error::new(
        io::Error::from(error).kind(),
        format!("{cause} (at {endpoint}, as the AWS_* variables say)"),
    )
}

fn patience_for(bytes: u64) -> Duration {
    TIMEOUT + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND)
}

impl Store for S3Store {
    fn size(&self, name: &str) -> io::Result<u64> {
        let (bucket, path) = self.object(name);
        self.call(TIMEOUT, async move { Ok(bucket.head(&path).await?.size) })
    }

    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        let (bucket, path) = self.object(name);
        self.call(patience_for(range.end - range.start), async move { bucket.get_range(&path, range).await })
    }

    fn list(&self, is_wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<(String, u64)>> {
        let bucket = self.bucket.clone();
        let prefix = self.prefix.clone();
        let listed =
            self.call(LISTING_TIMEOUT, async move { bucket.list_with_delimiter(Some(&prefix)).await })?;
        let named = listed
            .objects
            .into_iter()
            .filter_map(|object| Some((object.location.filename()?.to_owned(), object.size)));
        Ok(named.filter(|(name, _)| is_wanted(name)).collect())
    }

    /// Uploads the object in one request whatever its size, since a multipart upload cannot be made conditional.
    fn create(&self, name: &str, contents: Bytes) -> io::Result<()> {
        let bucket = self.uploads.clone().map_err(io::Error::other)?;
        let path = self.object(name).1;
        self.call(patience_for(contents.len() as u64), async move {
            match bucket.put_opts(&path, contents.into(), PutMode::Create.into()).await {
                // The object may be our own, from an attempt whose answer was lost. Reading it back tells.
                Ok(_) | Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
                Err(error) => Err(error),
            }
        })
    }

    /// Deletes an object, but fails if the bucket keeps versions of it. Deleting would then only hide the object, from
    /// the log too.
    fn remove(&self, name: &str) -> io::Result<()> {
        let (bucket, path) = self.object(name);
        let version = self.call(TIMEOUT, async move {
            match bucket.head(&path).await.map(|found| found.version) {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                Ok(None) => bucket.delete(&path).await.map(|()| None),
                version => version,
            }
        })?;
        let kept =
            |id| format!("the bucket keeps versions; delete this object's, of which the latest is {id}");
        version.map_or(Ok(()), |id| Err(io::Error::other(kept(id))))
    }
}

impl Site for S3Store {
    fn get(&self, path: &str) -> io::Result<Option<(Vec<u8>, String)>> {
        let (bucket, path) = self.object(path);
        self.call(TIMEOUT, async move {
            let found = match bucket.get(&path).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(None),
                found => found?,
            };
            let version = found.meta.e_tag.clone().unwrap_or_default();
            Ok(Some((
                if found.meta.size > site::MAX_BYTES { Vec::new() } else { found.bytes().await?.into() },
                version,
            )))
        })
    }

    fn put(&self, path: &str, contents: Vec<u8>, replacing: Option<&str>) -> io::Result<bool> {
        let (media_type, caching) = site::headers_for(path);
        let options = PutOptions {
            mode: replacing.map_or(PutMode::Create, |version| {
                PutMode::Update(UpdateVersion { e_tag: Some(version.into()), version: None })
            }),
            attributes: Attributes::from_iter([
                (Attribute::ContentType, media_type),
                (Attribute::CacheControl, caching),
            ]),
            ..PutOptions::default()
        };
        let bucket = self.uploads.clone().map_err(io::Error::other)?;
        let path = self.object(path).1;
        self.call(TIMEOUT, async move {
            match bucket.put_opts(&path, contents.into(), options).await {
                Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => {
                    Ok(false)
                }
                put => put.map(|_| true),
            }
        })
    }

    fn remove_folder(&self, path: &str) -> io::Result<()> {
        let (bucket, prefix) = self.object(path);
        self.call(LISTING_TIMEOUT, async move {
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
