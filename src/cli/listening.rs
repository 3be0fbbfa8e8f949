//! The TLS options and signal handling that `serve` and `witness serve` share.

use std::path::PathBuf;

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
};

use crate::http::{Listen, Security};

#[derive(clap::Args)]
pub struct Privacy {
    /// Serve TLS with this chain of certificates, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM file with the private key for --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve plain HTTP beyond this machine, because a proxy in front provides TLS
    #[arg(long, conflicts_with = "tls_cert")]
    behind_tls_proxy: bool,
}

impl Privacy {
    pub fn at(self, address: String) -> Listen {
        let security = match self.tls_cert.zip(self.tls_key) {
            Some((certificates, key)) => Security::Tls { certificates, key },
            None if self.behind_tls_proxy => Security::Proxy,
            None => Security::Loopback,
        };
        Listen { address, security, ..Listen::default() }
    }
}

/// Keeps SIGTERM and SIGINT from ending the process, and returns a function that waits for either signal.
pub fn catch_stop() -> impl FnOnce() {
    let mut signals = Signals::new([SIGTERM, SIGINT]).expect("these signals can be caught");
    move || _ = signals.forever().next()
}
