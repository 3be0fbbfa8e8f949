//! The places that requests are forwarded to.

use std::sync::OnceLock;

use reqwest::{Client, Url, redirect::Policy};

use crate::{
    error::{NetworkError, Result},
    http::{
        connection::{is_loopback, unreachable},
        is_url,
    },
};

/// A family of APIs, whose SDKs take their base URL from one variable.
#[derive(Clone, Copy)]
pub(in crate::proxy) enum Provider {
    OpenAi,
    Anthropic,
}

impl Provider {
    pub const ALL: [Self; 2] = [Self::OpenAi, Self::Anthropic];

    pub fn variable(self) -> &'static str {
        ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"][self as usize]
    }

    /// Returns the path at the proxy that stands for the base URL.
    pub fn prefix(self) -> &'static str {
        ["/openai/v1", "/anthropic"][self as usize]
    }

    fn own_url(self) -> &'static str {
        ["https://api.openai.com/v1", "https://api.anthropic.com"][self as usize]
    }
}

/// The base URLs of the OpenAI and Anthropic APIs, below which the proxy forwards requests, and nowhere else.
pub struct Upstreams([(Url, OnceLock<Result<Client>>); 2]);

impl Upstreams {
    /// Returns the upstreams that `OPENAI_BASE_URL` and `ANTHROPIC_BASE_URL` name, or else the providers themselves. It fails
    /// as [`Self::new`] does.
    pub fn from_env() -> Result<Self> {
        let [openai, anthropic] = Provider::ALL.map(|provider| {
            let given = std::env::var(provider.variable()).ok().filter(|url| !url.trim().is_empty());
            given.unwrap_or_else(|| provider.own_url().into())
        });
        Self::new(&openai, &anthropic)
    }

    /// Returns these upstreams, and makes no request. It fails unless both are HTTP or HTTPS URLs.
    pub fn new(openai: &str, anthropic: &str) -> Result<Self> {
        let parse = |provider: Provider, text: &str| {
            let url = Url::parse(text.trim()).ok().filter(|_| is_url(text.trim()));
            url.map(|url| (url, OnceLock::new()))
                .ok_or(NetworkError::InvalidUpstream(provider.variable().into()))
        };
        Ok(Self([parse(Provider::OpenAi, openai)?, parse(Provider::Anthropic, anthropic)?]))
    }

    pub(in crate::proxy) fn base(&self, provider: Provider) -> &Url {
        &self.0[provider as usize].0
    }

    /// Returns the URL for a path and query below a provider's base, or `None` if the path would lead out of it.
    pub(super) fn url(&self, provider: Provider, target: &str) -> Option<Url> {
        let base = self.base(provider);
        let (path, query) = target.split_once('?').unzip();
        let above = base.path().trim_end_matches('/');
        let mut url = base.clone();
        url.set_path(&format!("{above}{}", path.unwrap_or(target)));
        let queries: Vec<_> = base.query().into_iter().chain(query).collect();
        url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
        let below = url.path().strip_prefix(above)?;
        (below.is_empty() || below.starts_with('/')).then_some(url)
    }

    /// Returns the client for a provider. It is made at its first use, since loading the system's certificates takes a while.
    pub(super) fn client(&self, provider: Provider) -> Result<&Client> {
        let (url, client) = &self.0[provider as usize];
        let make = || {
            let mut builder = Client::builder().redirect(Policy::none()).no_gzip();
            if is_loopback(url) {
                builder = builder.no_proxy();
            }
            if url.scheme() == "http" {
                builder = builder.tls_certs_only([]);
            }
            builder.build().map_err(|error| unreachable(provider.variable(), &error))
        };
        client.get_or_init(make).as_ref().map_err(Clone::clone)
    }
}
