//! Cluster Autoscaler's config file for this provider.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::cloud::environment::read_text;
use crate::model::go::parse_go_duration;

const USUAL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct File {
    address: String,
    cert: Option<String>,
    key: Option<String>,
    cacert: Option<String>,
    grpc_timeout: Option<String>,
}

impl File {
    fn tls_paths(&self) -> [&str; 3] {
        [&self.cert, &self.key, &self.cacert].map(|path| path.as_deref().unwrap_or_default())
    }
}

pub struct Config {
    file: File,
    pub timeout: Duration,
}

/// The texts of the client's certificate, its key, and the server's authority.
pub type Credentials = [String; 3];

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?).with_context(|| format!("cannot use {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let file: File = serde_saphyr::from_str_with_options(text, serde_saphyr::options! { with_snippet: false })?;
        let has_port = file.address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let is_address = (has_port && !file.address.contains('/')) || file.address.starts_with("unix:");
        ensure!(is_address, "address is {:?}, and must be HOST:PORT or unix:PATH", file.address);
        // Cluster Autoscaler would do without TLS if `cert` were missing, which whoever named the others did not mean.
        let given = file.tls_paths().map(|path| !path.is_empty());
        ensure!(given == [true; 3] || given == [false; 3], "mutual TLS needs all of cert, key and cacert");
        let timeout = file.grpc_timeout.as_deref().map_or(Ok(USUAL_TIMEOUT), parse_go_duration);
        let timeout = timeout.map_err(|problem| anyhow!("grpc_timeout: {problem}"))?;
        ensure!(!timeout.is_zero(), "grpc_timeout must be above zero");
        Ok(Self { file, timeout })
    }

    /// As the files have them now. `None` without TLS.
    pub fn credentials(&self) -> Result<Option<Credentials>> {
        let [cert, key, cacert] = self.file.tls_paths();
        let read = |path: &str| read_text(path.as_ref());
        if cert.is_empty() { Ok(None) } else { Ok(Some([read(cert)?, read(key)?, read(cacert)?])) }
    }

    pub fn endpoint(&self, credentials: Option<&Credentials>) -> Result<Endpoint> {
        let address = &self.file.address;
        let scheme = if credentials.is_some() { "https" } else { "http" };
        let uri = match address {
            _ if address.starts_with("unix:") => address.clone(),
            _ if address.starts_with(':') => format!("{scheme}://localhost{address}"),
            _ => format!("{scheme}://{address}"),
        };
        // Shorter than a call may take, so that a write which never had a connection is known not to have been sent.
        let endpoint = Endpoint::from_shared(uri)?.connect_timeout(self.timeout / 2);
        // Otherwise a connection whose server has vanished would be used until the kernel gives it up.
        let endpoint = endpoint.tcp_keepalive(Some(Duration::from_secs(15)));
        let Some([cert, key, authority]) = credentials else { return Ok(endpoint) };
        let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority));
        endpoint.tls_config(tls.identity(Identity::from_pem(cert, key))).context("cannot use cert, key and cacert")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_addresses_that_cluster_autoscaler_takes() {
        for address in ["provider.kube-system:8086", "'[::1]:8086'", "':8086'", "unix:/run/provider.sock"] {
            let config =
                Config::parse(&format!("address: {address}\r\ngrpc_timeout: 1m\r\ncert:\r\nkey: ''\r\nother: 1\r\n"))
                    .unwrap();
            assert!(config.endpoint(None).is_ok() && config.timeout.as_secs() == 60, "{address}");
        }
    }

    #[test]
    fn names_the_key_that_is_wrong() {
        let cases = [
            ("{}", "address"),
            ("address: https://provider:8086", "address"),
            ("address: a:1\nkey: /k\ncacert: /c", "cert"),
            ("address: a:1\ngrpc_timeout: soon", "grpc_timeout"),
            ("address: a:1\ngrpc_timeout: 0s", "grpc_timeout"),
        ];
        for (text, key) in cases {
            assert!(Config::parse(text).err().unwrap().to_string().contains(key), "{text}");
        }
    }
}
