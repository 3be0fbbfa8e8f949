//! Accepting connections, within limits, until told to stop.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::{GracefulShutdown, Watcher},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime::Runtime,
    sync::{Semaphore, oneshot},
    task::JoinHandle,
    time::timeout,
};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use crate::{
    disk::error::DiskError,
    error::{Error, NetworkError, Result},
};

/// How long requests get to finish once the server is stopping.
const GRACE: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 << 10;
const TOO_MANY_CONNECTIONS: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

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

/// A server's limits on connections and requests. A request that exceeds a limit is not carried out, and gets status
/// 408, 413, 429 or 503.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The maximum number of open connections.
    pub connections: usize,
    /// The maximum size of one request's body, after decompression.
    pub body_bytes: usize,
    /// The maximum total size of the bodies of all requests in progress.
    pub total_body_bytes: usize,
    /// The maximum number of reads in progress that need a token. Public reads have a separate limit of the same size.
    pub reads: usize,
    /// How long a client may go without sending or receiving anything. After a head start of this length, a request's
    /// body must also arrive at 64 KiB a second on average.
    pub time_limit: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 512,
            body_bytes: 80 << 20,
            total_body_bytes: 256 << 20,
            reads: 32,
            time_limit: Duration::from_secs(30),
        }
    }
}

/// A socket that is bound to its address, but not served yet.
pub(crate) struct Bound {
    listener: std::net::TcpListener,
    tls: Option<TlsAcceptor>,
    limits: Limits,
    pub port: u16,
    url: String,
}

/// A running HTTP server: its URL, its async runtime and the channel that stops it.
pub(crate) struct Listening {
    pub url: String,
    runtime: Runtime,
    stop: oneshot::Sender<()>,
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
            Security::Tls { certificates, key } => Some(acceptor(certificates, key)?),
            Security::Loopback if !addresses.iter().all(|address| address.ip().is_loopback()) => {
                return Err(NetworkError::NeedsTls(self.address.clone()).into());
            }
            _ => None,
        };
        let listener = std::net::TcpListener::bind(&addresses[..]).map_err(failed)?;
        let address = listener.set_nonblocking(true).and_then(|()| listener.local_addr()).map_err(failed)?;
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        Ok(Bound { listener, tls, limits: self.limits, port: address.port(), url })
    }
}

fn acceptor(certificates: &PathBuf, key: &PathBuf) -> Result<TlsAcceptor> {
    let bad = |file: &PathBuf, cause: &dyn std::fmt::Display| {
        Error::from(NetworkError::BadCertificate { file: file.into(), cause: cause.to_string() })
    };
    let chain = CertificateDer::pem_file_iter(certificates)
        .and_then(Iterator::collect)
        .map_err(|cause| bad(certificates, &cause))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|cause| bad(key, &cause))?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret));
    Ok(Arc::new(config.map_err(|cause| bad(certificates, &cause))?).into())
}

impl Bound {
    pub fn serve(self, routes: Router) -> Result<Listening> {
        let Self { listener, tls, limits, url, .. } = self;
        let failed = || DiskError::at("serve", url.as_ref());
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(failed())?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) }).map_err(failed())?;
        let (stop, stopped) = oneshot::channel();
        let accepting = runtime.spawn(accept(listener, tls, routes, limits, stopped));
        Ok(Listening { url, runtime, stop, accepting })
    }
}

impl Listening {
    /// Stops accepting connections, and gives the requests in progress a limited time to finish.
    pub fn stop(self) {
        drop(self.stop);
        let _ = self.runtime.block_on(self.accepting);
        self.runtime.shutdown_timeout(GRACE);
    }
}

async fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    routes: Router,
    limits: Limits,
    mut stopped: oneshot::Receiver<()>,
) {
    let places = Arc::new(Semaphore::new(limits.connections));
    let connections = GracefulShutdown::new();
    let refusals = Arc::new(Semaphore::new(limits.connections / 4 + 1));
    loop {
        let stream = tokio::select! {
            _ = &mut stopped => break,
            accepted = listener.accept() => accepted,
        };
        let Ok((stream, _)) = stream else {
            // Most likely there are too many open files, and some will be closed.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let place = places.clone().try_acquire_owned();
        let is_refused = place.is_err();
        let Ok(place) = place.or_else(|_| refusals.clone().try_acquire_owned()) else { continue };
        let visit = Visit {
            routes: (!is_refused).then(|| routes.clone()),
            watcher: connections.watcher(),
            time_limit: limits.time_limit,
        };
        let tls = tls.clone();
        tokio::spawn(async move {
            visit.open(stream, tls).await;
            drop(place);
        });
    }
    drop(listener);
    let _ = timeout(GRACE, connections.shutdown()).await;
}

struct Visit {
    /// The routes to serve, or `None` if the connection is over the limit and is to be refused.
    routes: Option<Router>,
    watcher: Watcher,
    time_limit: Duration,
}

impl Visit {
    async fn open(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(self.time_limit));
        let Some(tls) = tls else { return self.serve(Box::pin(stream)).await };
        if let Ok(Ok(stream)) = timeout(self.time_limit, tls.accept(Box::pin(stream))).await {
            self.serve(stream).await;
        }
    }

    /// Serves or refuses one connection. Errors are not reported here, since the client sees them.
    async fn serve(self, mut stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Some(routes) = self.routes else {
            // Closing with a request unread would reset the connection before the answer is seen.
            let refuse = async {
                stream.write_all(TOO_MANY_CONNECTIONS).await.and(stream.flush().await)?;
                tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
            };
            return drop(timeout(Duration::from_secs(1), refuse).await);
        };
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(self.time_limit).max_buf_size(MAX_HEAD_BYTES);
        let _ = self
            .watcher
            .watch(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)))
            .await;
    }
}
