//! A server's certificate and key, which can be read again while it runs.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use crate::{
    error::{Error, NetworkError, Result},
    parallel::locked,
};

/// The TLS files of a server, and what they held when they were last read.
pub(super) struct Tls {
    certificates: PathBuf,
    key: PathBuf,
    acceptor: Mutex<TlsAcceptor>,
}

impl Tls {
    pub fn load(certificates: &Path, key: &Path) -> Result<Self> {
        Ok(Self {
            acceptor: read(certificates, key)?.into(),
            certificates: certificates.into(),
            key: key.into(),
        })
    }

    pub fn reload(&self) -> Result<()> {
        *locked(&self.acceptor) = read(&self.certificates, &self.key)?;
        Ok(())
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        locked(&self.acceptor).clone()
    }
}

fn read(certificates: &Path, key: &Path) -> Result<TlsAcceptor> {
    let bad = |file: &Path, cause: &dyn std::fmt::Display| {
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
