//! The server's side of TLS. Clients show no certificate, and replicas show theirs.

use std::io;
use std::path::Path;
use std::sync::Arc;

use futures::{Stream, TryFutureExt};
use gateraft_proto::credentials::{
    self, CERTIFICATE_FILE, KEY_FILE, REPLICA_NAME, cryptography, in_file,
};
use gateraft_proto::port::{Accepted, Port};
use rustls::ServerConfig;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::connection::{Identified, Peer, identify};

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
    pub fn secure(self, port: Port) -> impl Stream<Item = Identified<TlsStream<Accepted>>> {
        identify(port, move |plain| {
            self.0.accept(plain).map_ok(|tls| {
                let is_replica =
                    tls.get_ref().1.peer_certificates().is_some_and(is_replica_certificate);
                (tls, if is_replica { Peer::Replica } else { Peer::Other })
            })
        })
    }
}

/// Whether a client's certificate is a replica's. The handshake has checked only who signed it, and
/// not whom it names.
fn is_replica_certificate(chain: &[CertificateDer]) -> bool {
    let own = chain.first().and_then(|own| ParsedCertificate::try_from(own).ok());
    own.is_some_and(|own| {
        rustls::client::verify_server_name(&own, &credentials::replica_name()).is_ok()
    })
}
