//! The built service, as a process of its own. Linux only.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

const PATIENCE: Duration = Duration::from_secs(5);

pub struct Service {
    process: Child,
    address: String,
}

impl Service {
    pub fn start() -> Result<Self> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_scaleplan"));
        let mut process = command.args(["serve", "--listen=127.0.0.1:0"]).env_clear().stderr(Stdio::piped()).spawn()?;
        let log = BufReader::new(process.stderr.as_mut().context("no log")?).lines().next().context("no log")??;
        let address =
            serde_json::from_str::<serde_json::Value>(&log)?["address"].as_str().context("no address")?.into();
        Ok(Self { process, address })
    }

    /// Returns the answer's status, and how long it took.
    pub fn request(&self, line: &str, body: &str) -> Result<(u16, Duration)> {
        let began = Instant::now();
        let mut stream = TcpStream::connect(&self.address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut answer = Vec::new();
        stream.write_all(format!("{line} HTTP/1.0\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes())?;
        stream.write_all(body.as_bytes())?;
        stream.read_to_end(&mut answer)?;
        let took = began.elapsed();
        Ok((str::from_utf8(answer.get(9..12).context("no answer")?)?.parse()?, took))
    }

    pub fn peak_mebibytes(&self) -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        Ok(status
            .split("VmHWM:")
            .nth(1)
            .and_then(|rest| rest.split_whitespace().next())
            .context("no VmHWM")?
            .parse::<u64>()?
            / 1024)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
