//! Accepting connections, and serving each.

use std::{convert::Infallible, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    http::{HeaderValue, Request, header},
};
use http_body_util::BodyExt;
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    time::timeout,
};
use tokio_io_timeout::TimeoutStream;

use super::{
    access_log::{self, ClientAddress},
    crowd::{Crowd, Guest},
    limits::Limits,
    tls::Tls,
};

/// How long requests get to finish once the server is stopping.
pub(super) const GRACE: Duration = Duration::from_secs(10);
/// How long a connection that is asked to close gets to finish the head of a request.
const HEAD_GRACE: Duration = Duration::from_millis(100);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// The number of connections beyond the limit that are being told so at once.
const MAX_REFUSALS: usize = 16;
const NO_GRPC: &str = "a client tried gRPC, or HTTP/2, which this server does not speak; \
    for OpenTelemetry, set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf";
const TOO_MANY_CONNECTIONS: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// Serves connections until the sender of `stopped` is dropped, and then waits a limited time for them to end.
pub(super) async fn run(
    listener: TcpListener,
    tls: Option<Arc<Tls>>,
    routes: Router,
    limits: Limits,
    mut stopped: watch::Receiver<()>,
) {
    let crowd = Arc::new(Crowd::new(limits.connections));
    let refusals = Arc::new(Semaphore::new(MAX_REFUSALS));
    loop {
        let accepted = tokio::select! {
            _ = stopped.changed() => break,
            accepted = listener.accept() => accepted,
        };
        let Ok((stream, address)) = accepted else {
            // Most likely there are too many open files, and some will be closed.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let guest = crowd.admit().await;
        let refusal = match guest {
            Some(_) => None,
            None => {
                access_log::refused_connection(address);
                let Ok(place) = refusals.clone().try_acquire_owned() else { continue };
                Some(place)
            }
        };
        let visit = Visit {
            address,
            guest,
            crowd: crowd.clone(),
            routes: routes.clone(),
            stopped: stopped.clone(),
            time_limit: limits.time_limit,
        };
        let tls = tls.clone();
        tokio::spawn(async move {
            visit.open(stream, tls).await;
            drop(refusal);
        });
    }
    drop(listener);
    let _ = timeout(GRACE, crowd.places.acquire_many(limits.connections as u32)).await;
}

struct Visit {
    address: SocketAddr,
    /// The connection's place, or `None` if it is over the limit and is to be refused.
    guest: Option<Arc<Guest>>,
    crowd: Arc<Crowd>,
    routes: Router,
    stopped: watch::Receiver<()>,
    time_limit: Duration,
}

impl Visit {
    async fn open(mut self, stream: TcpStream, tls: Option<Arc<Tls>>) {
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(self.time_limit));
        let Some(tls) = tls else { return self.serve(Box::pin(stream)).await };
        let handshake = timeout(self.time_limit, tls.acceptor().accept(Box::pin(stream)));
        let stream = tokio::select! {
            shaken = handshake => shaken,
            () = self.asked_to_leave() => return,
        };
        if let Ok(Ok(stream)) = stream {
            self.serve(stream).await;
        }
    }

    /// Waits until the server is stopping or needs this connection's place.
    async fn asked_to_leave(&mut self) {
        let Some(guest) = &self.guest else { return tokio::time::sleep(Duration::from_secs(1)).await };
        tokio::select! {
            () = guest.leave.notified() => {}
            _ = self.stopped.changed() => {}
        }
    }

    /// Serves or refuses one connection. Errors are not reported here, since the client sees them.
    async fn serve(mut self, mut stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Some(guest) = self.guest.clone() else {
            // Closing with a request unread would reset the connection before the answer is seen.
            let refuse = async {
                stream.write_all(TOO_MANY_CONNECTIONS).await.and(stream.flush().await)?;
                tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
            };
            return drop(timeout(Duration::from_secs(1), refuse).await);
        };
        let routes = TowerToHyperService::new(self.routes.clone());
        let crowd = self.crowd.clone();
        let address = ClientAddress(self.address);
        let answer = |mut request: Request<Incoming>| {
            request.extensions_mut().insert(address);
            let in_request = guest.begin_request();
            let response = routes.call(request);
            let crowd = crowd.clone();
            async move {
                let mut response = response.await?;
                if crowd.is_full() {
                    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                // The body owns the guard, so the connection counts as busy until the body has been sent.
                let guarded = |body: Body| {
                    body.map_err(move |error| {
                        let _ = &in_request;
                        error
                    })
                };
                Ok::<_, Infallible>(response.map(guarded))
            }
        };
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(self.time_limit).max_buf_size(MAX_HEAD_BYTES);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service_fn(answer)));
        tokio::select! {
            served = &mut connection => {
                if served.is_err_and(|error| error.is_parse_version_h2()) {
                    crowd.warned_of_grpc.call_once(|| tracing::warn!("{NO_GRPC}"));
                }
                return;
            }
            () = self.asked_to_leave() => connection.as_mut().graceful_shutdown(),
        }
        if timeout(HEAD_GRACE, &mut connection).await.is_err() && !guest.is_idle() {
            let _ = connection.await;
        }
    }
}
