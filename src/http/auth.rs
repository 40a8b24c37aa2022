//! A bearer token and TLS, from files that may be replaced while the service runs.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use axum::http::{HeaderMap, StatusCode, header};
use subtle::ConstantTimeEq;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::Problem;

/// A file with one token on each line, so that an old and a new one can both hold for a while.
pub struct Tokens(PathBuf);

impl Tokens {
    pub fn open(path: PathBuf) -> Result<Self> {
        let tokens = Self(path);
        tokens.read().map(|_| tokens)
    }

    pub fn read(&self) -> Result<Vec<String>> {
        let bytes = std::fs::read(&self.0).with_context(|| format!("cannot read {}", self.0.display()))?;
        let tokens: Vec<_> = encoding_rs::UTF_8.decode(&bytes).0.split_whitespace().map(String::from).collect();
        ensure!(!tokens.is_empty(), "{} holds no token", self.0.display());
        Ok(tokens)
    }

    pub fn check(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let tokens = self.read().inspect_err(|error| tracing::error!("{error:#}")).unwrap_or_default();
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let given =
            given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim());
        match tokens.iter().any(|token| token.as_bytes().ct_eq(given.as_bytes()).into()) {
            true => Ok(()),
            false => Err(Problem::new(StatusCode::UNAUTHORIZED, "send a valid token in Authorization: Bearer")),
        }
    }
}

pub struct Tls {
    certificate: PathBuf,
    key: PathBuf,
    /// The files' contents when they were last looked at, and the last acceptor that they gave.
    current: Mutex<([Vec<u8>; 2], TlsAcceptor)>,
}

impl Tls {
    pub fn open(certificate: PathBuf, key: PathBuf) -> Result<Self> {
        let files = read_pair(&certificate, &key)?;
        let acceptor =
            acceptor(&files).with_context(|| format!("cannot use {} with {}", certificate.display(), key.display()))?;
        Ok(Self { certificate, key, current: Mutex::new((files, acceptor)) })
    }

    /// While only one of the two files has been replaced, the old pair goes on serving.
    pub(super) fn acceptor(&self) -> TlsAcceptor {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(files) = read_pair(&self.certificate, &self.key).ok().filter(|files| *files != current.0) {
            match acceptor(&files) {
                Ok(acceptor) => current.1 = acceptor,
                Err(error) => tracing::warn!("keeping the old certificate: {error:#}"),
            }
            current.0 = files;
        }
        current.1.clone()
    }
}

fn read_pair(certificate: &PathBuf, key: &PathBuf) -> Result<[Vec<u8>; 2]> {
    let read = |path: &PathBuf| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    Ok([read(certificate)?, read(key)?])
}

fn acceptor([certificate, key]: &[Vec<u8>; 2]) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<_, _>>()?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key)?)?;
    Ok(Arc::new(config).into())
}
