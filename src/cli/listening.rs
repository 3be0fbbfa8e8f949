//! The TLS options and signal handling that `serve` and `witness serve` share.

use std::path::PathBuf;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use crate::{
    error::warn,
    http::{Listen, Security},
};

const WANTED_FILES: u64 = 8192;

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

/// The signals that a server handles itself.
pub struct ServerSignals(Signals);

impl ServerSignals {
    /// Keeps SIGTERM and SIGINT from ending the process.
    pub fn catch() -> Self {
        Self(Signals::new([SIGTERM, SIGINT]).expect("these signals can be caught"))
    }

    /// Keeps SIGHUP from ending the process too.
    pub fn with_hangup(self) -> Self {
        self.0.add_signal(SIGHUP).expect("this signal can be caught");
        self
    }

    /// Waits for SIGTERM or SIGINT, and meanwhile calls `reload_tls` at each SIGHUP.
    pub fn wait(mut self, reload_tls: impl Fn() -> crate::Result<bool>) {
        for _ in self.0.forever().take_while(|&signal| signal == SIGHUP) {
            match reload_tls() {
                Ok(true) => tracing::info!("Read the TLS files again."),
                Ok(false) => tracing::info!("There are no TLS files to read again."),
                Err(error) => warn("the old certificate stays in use", &error),
            }
        }
    }
}

/// Raises the process's limit on open files as far as it may. The usual default of 1,024 is low only for the sake of programs
/// that call `select`.
pub fn raise_open_files() {
    let limit = getrlimit(Resource::Nofile);
    let current =
        limit.maximum.unwrap_or(WANTED_FILES).min(WANTED_FILES).max(limit.current.unwrap_or(u64::MAX));
    // The server fits its limits to whatever it gets.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(current), ..limit });
}
