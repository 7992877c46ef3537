//! TLS and tokens, from a folder that `gateraft cluster credentials` has made or one like it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use crate::{Connection, Network, Tcp};

/// The name that makes a certificate a replica's. Callers check this and not the address, so a
/// replica can move without a new certificate.
pub const REPLICA_NAME: &str = "replica.gateraft.internal";

pub const AUTHORITY_FILE: &str = "ca.crt";
pub const CERTIFICATE_FILE: &str = "tls.crt";
pub const KEY_FILE: &str = "tls.key";
pub const TOKEN_FILE: &str = "token";
/// The file with a cluster's first tokens. Each line has a name, a role and a hash.
pub const FIRST_TOKENS_FILE: &str = "tokens";

/// A chain of certificates, and the private key of the first.
pub type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

/// A network that uses TLS, and connects only to servers with a replica's certificate.
pub struct Tls(TlsConnector);

impl Tls {
    /// Trusts the authority in `folder`. `own` is the caller's certificate and key, which only a
    /// replica has.
    pub fn new(folder: &Path, own: Option<Identity>) -> io::Result<Self> {
        let builder = ClientConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(authorities(folder)?);
        let mut config = match own {
            Some((chain, key)) => builder
                .with_client_auth_cert(chain, key)
                .map_err(in_file(&folder.join(KEY_FILE)))?,
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Self(Arc::new(config).into()))
    }
}

#[async_trait]
impl Network for Tls {
    async fn connect(&self, address: &str) -> io::Result<Box<dyn Connection>> {
        let plain = Tcp.connect(address).await?;
        let secured = self.0.connect(replica_name(), plain).await;
        Ok(Box::new(secured.map_err(|error| io::Error::other(format!("TLS failed: {error}")))?))
    }
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, and builds far sooner than aws-lc"
)]
pub fn cryptography() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn replica_name() -> ServerName<'static> {
    ServerName::try_from(REPLICA_NAME).expect("it is a valid name")
}

/// The certificate authorities that the folder trusts.
pub fn authorities(folder: &Path) -> io::Result<Arc<RootCertStore>> {
    let (file, mut roots) = (folder.join(AUTHORITY_FILE), RootCertStore::empty());
    certificates(&file)?
        .into_iter()
        .try_for_each(|root| roots.add(root))
        .map_err(in_file(&file))?;
    Ok(roots.into())
}

pub fn identity(folder: &Path) -> io::Result<Identity> {
    let key = folder.join(KEY_FILE);
    Ok((
        certificates(&folder.join(CERTIFICATE_FILE))?,
        PrivateKeyDer::from_pem_slice(read(&key)?.as_bytes()).map_err(in_file(&key))?,
    ))
}

/// Whether two tokens are equal. Its time says nothing of how alike they are.
pub fn are_equal(one: &str, other: &str) -> bool {
    hash(one) == hash(other)
}

/// What the cluster stores of a token.
pub fn hash(token: &str) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, token.as_bytes()))
}

fn certificates(file: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(read(file)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    Some(all.map_err(in_file(file))?)
        .filter(|all| !all.is_empty())
        .ok_or_else(|| in_file(file)("it holds no certificate"))
}

/// Reads a text file without its byte-order marks. A bundle of certificates may hold one for each
/// file that it was joined from.
pub fn read(file: &Path) -> io::Result<String> {
    Ok(std::fs::read_to_string(file).map_err(in_file(file))?.replace('\u{feff}', ""))
}

/// Makes errors that start with the file's path.
pub fn in_file<E: std::fmt::Display>(file: &Path) -> impl Fn(E) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", file.display()))
}
