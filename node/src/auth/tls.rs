//! The server's side of TLS. Clients show no certificate, and replicas show theirs.

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::{Stream, StreamExt};
use gateraft_proto::Connection;
use gateraft_proto::credentials::{
    self, CERTIFICATE_FILE, KEY_FILE, REPLICA_NAME, cryptography, in_file,
};
use rustls::ServerConfig;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tonic::transport::server::Connected;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// The most TLS handshakes under way at once. It is so high that sockets which send nothing time
/// out, or exhaust the file descriptors, before they fill it and keep others out.
const HANDSHAKES_IN_FLIGHT: usize = 32_768;

/// Whether the other end of a connection showed a replica's certificate.
#[derive(Clone, Copy)]
pub enum PeerCertificate {
    Replica,
    Other,
}

/// Accepts TLS connections with this replica's certificate.
pub struct Acceptor(TlsAcceptor);

impl Acceptor {
    /// Loads the certificate and key in `folder`. Fails unless the other replicas would accept that
    /// certificate.
    pub fn new(folder: &Path) -> io::Result<Self> {
        let (roots, (chain, key)) =
            (credentials::authorities(folder)?, credentials::identity(folder)?);
        let clients = WebPkiClientVerifier::builder_with_provider(roots.clone(), cryptography())
            .allow_unauthenticated()
            .build()
            .map_err(io::Error::other)?;
        let servers = WebPkiServerVerifier::builder_with_provider(roots, cryptography())
            .build()
            .map_err(io::Error::other)?;
        let (own, rest, now) = (&chain[0], &chain[1..], UnixTime::now());
        servers
            .verify_server_cert(own, rest, &credentials::replica_name(), &[], now)
            .and_then(|_| clients.verify_client_cert(own, rest, now))
            .map_err(|error| format!("{error}; it must be for {REPLICA_NAME}, as server and as client, and signed by the folder's authority"))
            .map_err(in_file(&folder.join(CERTIFICATE_FILE)))?;
        let config = ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, key);
        let mut config = config.map_err(in_file(&folder.join(KEY_FILE)))?;
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Self(Arc::new(config).into()))
    }

    /// Does the TLS handshake on each incoming connection. One whose handshake fails is dropped.
    pub fn secure<C: Connection>(
        self,
        incoming: impl Stream<Item = io::Result<C>>,
    ) -> impl Stream<Item = io::Result<impl Connection + Connected>> {
        let shake = move |plain: io::Result<C>| {
            let acceptor = self.0.clone();
            async move {
                let plain = match plain {
                    Ok(plain) => plain,
                    Err(error) => return Some(Err(error)),
                };
                let secured = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(plain)).await.ok()?;
                secured
                    .inspect_err(|error| tracing::debug!("a TLS handshake failed: {error}"))
                    .ok()
                    .map(|tls| Ok(Secured(tls)))
            }
        };
        incoming.map(shake).buffer_unordered(HANDSHAKES_IN_FLIGHT).filter_map(std::future::ready)
    }
}

struct Secured<C>(TlsStream<C>);

impl<C> Connected for Secured<C> {
    type ConnectInfo = PeerCertificate;

    /// Says whether the client's certificate is a replica's. The handshake has checked only who
    /// signed it, and not whom it names.
    fn connect_info(&self) -> PeerCertificate {
        let is_replicas = |own: &CertificateDer| {
            let parsed = ParsedCertificate::try_from(own);
            parsed
                .and_then(|own| {
                    rustls::client::verify_server_name(&own, &credentials::replica_name())
                })
                .is_ok()
        };
        match self.0.get_ref().1.peer_certificates() {
            Some([own, ..]) if is_replicas(own) => PeerCertificate::Replica,
            _ => PeerCertificate::Other,
        }
    }
}

impl<C: Connection> AsyncRead for Secured<C> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl<C: Connection> AsyncWrite for Secured<C> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
