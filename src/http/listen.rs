//! Binding a socket, and running a server on it until told to stop.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    sync::Arc,
};

use axum::Router;
use tokio::{net::TcpListener, runtime::Runtime, sync::watch, task::JoinHandle};

use super::{
    accept::{self, GRACE},
    limits::Limits,
    tls::Tls,
};
use crate::{
    disk::error::DiskError,
    error::{Error, NetworkError, Result},
};

/// Where and how a server listens.
#[derive(Clone, Debug, Default)]
pub struct Listen {
    /// The address to listen on: `HOST:PORT`, or just a port on loopback. Port 0 takes any free port.
    pub address: String,
    /// How the server's traffic is kept private: by staying on loopback, by TLS, or by a TLS proxy.
    pub security: Security,
    /// The limits on connections and requests.
    pub limits: Limits,
}

/// How a server's traffic is kept private.
#[derive(Clone, Debug, Default)]
pub enum Security {
    /// Plain HTTP that never leaves this machine. The server refuses to listen on any address but loopback.
    #[default]
    Loopback,
    /// TLS, provided by the server itself.
    Tls {
        /// A PEM file with the chain of certificates.
        certificates: PathBuf,
        /// A PEM file with the server certificate's private key.
        key: PathBuf,
    },
    /// Plain HTTP on any address, behind a proxy that provides TLS.
    Proxy,
}

/// A socket that is bound to its address, but not served yet.
pub(crate) struct Bound {
    listener: std::net::TcpListener,
    tls: Option<Arc<Tls>>,
    /// The limits in force, which fit the files that the process may open.
    pub limits: Limits,
    pub port: u16,
    url: String,
}

/// A running HTTP server: its URL, its async runtime and the channel that stops it.
pub(crate) struct Listening {
    pub url: String,
    runtime: Runtime,
    tls: Option<Arc<Tls>>,
    stop: watch::Sender<()>,
    accepting: JoinHandle<()>,
}

impl Listen {
    pub(crate) fn bind(&self) -> Result<Bound> {
        let failed = |cause: io::Error| {
            Error::from(NetworkError::CannotListen {
                address: self.address.clone(),
                cause: cause.to_string(),
            })
        };
        let addresses: Vec<_> = match self.address.trim_start_matches(':').parse() {
            Ok(port) => vec![SocketAddr::from(([127, 0, 0, 1], port))],
            Err(_) => self.address.to_socket_addrs().map_err(failed)?.collect(),
        };
        let tls = match &self.security {
            Security::Tls { certificates, key } => Some(Tls::load(certificates, key)?.into()),
            Security::Loopback if !addresses.iter().all(|address| address.ip().is_loopback()) => {
                return Err(NetworkError::NeedsTls(self.address.clone()).into());
            }
            _ => None,
        };
        let listener = std::net::TcpListener::bind(&addresses[..]).map_err(failed)?;
        let address = listener.set_nonblocking(true).and_then(|()| listener.local_addr()).map_err(failed)?;
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        Ok(Bound { listener, tls, limits: self.limits.within_open_files(), port: address.port(), url })
    }
}

impl Bound {
    pub fn serve(self, routes: Router) -> Result<Listening> {
        let Self { listener, tls, limits, url, .. } = self;
        let failed = || DiskError::at("serve", url.as_ref());
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(failed())?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) }).map_err(failed())?;
        let (stop, stopped) = watch::channel(());
        let accepting = runtime.spawn(accept::run(listener, tls.clone(), routes, limits, stopped));
        Ok(Listening { url, runtime, tls, stop, accepting })
    }
}

impl Listening {
    /// Reads the TLS files again, for new connections, and returns whether the server has any. If that fails, the old
    /// certificate stays in use.
    pub fn reload_tls(&self) -> Result<bool> {
        Ok(self.tls.as_ref().map(|tls| tls.reload()).transpose()?.is_some())
    }

    /// Stops accepting connections, and gives the requests in progress a limited time to finish.
    pub fn stop(self) {
        drop(self.stop);
        let _ = self.runtime.block_on(self.accepting);
        self.runtime.shutdown_timeout(GRACE);
    }
}
