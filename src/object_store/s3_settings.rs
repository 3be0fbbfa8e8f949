//! Turning the `AWS_*` variables into the settings of an S3 client.

use object_store::{
    ClientOptions, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key},
};

/// The number of quick retries that the client makes by itself, which spare a long listing from starting again.
const RETRIES: usize = 3;

pub(super) fn configured(client: ClientOptions, variables: &[(String, String)]) -> AmazonS3Builder {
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
pub(super) fn has_credentials(builder: &AmazonS3Builder) -> bool {
    let sources: [&[Key]; 6] = [
        &[Key::AccessKeyId],
        &[Key::SecretAccessKey],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
        &[Key::MetadataEndpoint],
    ];
    sources.iter().any(|keys| keys.iter().all(|key| builder.get_config_value(key).is_some()))
        || skips_signature(builder)
}

pub(super) fn skips_signature(builder: &AmazonS3Builder) -> bool {
    builder.get_config_value(&Key::SkipSignature).is_some_and(|skip| skip.eq_ignore_ascii_case("true"))
}

/// Returns the settings of an HTTP client among `variables`, such as its proxy.
pub(super) fn client_options(variables: &[(String, String)]) -> ClientOptions {
    let mut options = ClientOptions::new().with_timeout_disabled().with_allow_http(true);
    for (name, value) in variables {
        if let Ok(Key::Client(key)) = name.to_ascii_lowercase().parse() {
            options = options.with_config(key, value);
        }
    }
    options
}
