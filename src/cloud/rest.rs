//! Calls to a JSON API with a bearer token. Nothing is retried, and a call that was throttled is not made again too soon.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use foldhash::HashMap;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Method, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::error::{CallError, ErrorClass};

/// Neither Azure nor Google says how late a request can be applied. This is five times as long as an answer is waited for.
pub const WRITE_SECONDS: u32 = 300;
const LONGEST_LOGIN: Duration = Duration::from_secs(15);
/// For throttling that does not say how long it lasts.
const USUAL_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

#[async_trait]
pub trait Credentials: Send + Sync {
    async fn token(&self) -> Result<String>;
}

/// What a provider reads from an answer that is no success.
pub struct ErrorAnswer {
    pub code: String,
    pub message: String,
    pub class: ErrorClass,
    pub is_throttling: bool,
}

pub struct Rest {
    client: reqwest::Client,
    /// It ends with a slash.
    base: Url,
    credentials: Option<Arc<dyn Credentials>>,
    read_error: fn(u16, &[u8]) -> ErrorAnswer,
    /// By method and path, since clouds count calls by kind and by group: the end of the pause, and its cause.
    throttled: Mutex<HashMap<String, (Instant, CallError)>>,
}

#[derive(Clone)]
pub struct Call {
    /// As the cloud's rights name it.
    pub action: &'static str,
    pub method: Method,
    pub url: Url,
    pub body: Option<Value>,
    pub if_match: Option<String>,
}

impl Call {
    pub fn get(action: &'static str, url: Url) -> Self {
        Self { action, method: Method::GET, url, body: None, if_match: None }
    }

    pub fn post(action: &'static str, url: Url, body: Option<Value>) -> Self {
        Self { method: Method::POST, body, ..Self::get(action, url) }
    }
}

pub struct Reply {
    action: &'static str,
    pub headers: HeaderMap,
    body: Vec<u8>,
}

impl Reply {
    /// The parser's own message could quote a secret, so only the position is told.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, CallError> {
        serde_json::from_slice(&self.body).map_err(|error| {
            let position = format!("line {}, column {}", error.line(), error.column());
            CallError::unanswered(self.action, format!("the answer cannot be read at {position}"))
        })
    }
}

/// One page of a list.
pub trait Page: DeserializeOwned {
    type Item;

    /// The items, and the next page's address. `first` is the first page's.
    fn split(self, first: &Url) -> (Vec<Self::Item>, Option<String>);
}

impl Rest {
    pub fn new(
        base: &str,
        credentials: Option<Arc<dyn Credentials>>,
        read_error: fn(u16, &[u8]) -> ErrorAnswer,
    ) -> Result<Self> {
        let client = reqwest::Client::builder()
            .user_agent(concat!("scaleplan/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(5))
            .read_timeout(Duration::from_secs(20))
            .timeout(Duration::from_secs(60));
        let url = Url::parse(&format!("{}/", base.trim_end_matches('/'))).ok().filter(Url::has_host);
        let base = url.with_context(|| format!("the endpoint {base:?} is not a URL"))?;
        Ok(Self { client: client.build()?, base, credentials, read_error, throttled: Mutex::default() })
    }

    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{}", self.base.path(), path.trim_start_matches('/')));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    /// A link from an answer. One to another host is refused, since the token would go there.
    pub fn follow(&self, action: &'static str, link: &str) -> Result<Url, CallError> {
        let url = Url::parse(link).ok().filter(|url| url.origin() == self.base.origin());
        url.ok_or_else(|| CallError::unanswered(action, "the answer links to another host"))
    }

    pub async fn get<T: DeserializeOwned>(&self, action: &'static str, url: Url) -> Result<T, CallError> {
        self.send(Call::get(action, url)).await?.json()
    }

    /// All pages, or an error.
    pub async fn list<P: Page>(&self, first: Call) -> Result<Vec<P::Item>, CallError> {
        let mut all = Vec::new();
        let mut asked = vec![first.url.clone()];
        while let Some(url) = asked.last().cloned() {
            let (items, next) = self.send(Call { url, ..first.clone() }).await?.json::<P>()?.split(&first.url);
            all.extend(items);
            let Some(next) = next else { break };
            let next = self.follow(first.action, &next)?;
            if asked.contains(&next) {
                return Err(CallError::unanswered(first.action, "the list's pages go in a circle"));
            }
            asked.push(next);
        }
        Ok(all)
    }

    pub async fn send(&self, Call { action, method, url, body, if_match }: Call) -> Result<Reply, CallError> {
        let kind = format!("{method} {}", url.path());
        if let Some((_, error)) = self.pauses().get(&kind) {
            return Err(error.clone());
        }
        let mut request = self.client.request(method.clone(), url);
        if let Some(credentials) = &self.credentials {
            let token = timeout(LONGEST_LOGIN, credentials.token()).await.unwrap_or_else(|late| Err(late.into()));
            request = request.bearer_auth(token.map_err(|error| no_login(action, &error))?);
        }
        if let Some(version) = if_match {
            request = request.header("If-Match", version);
        }
        if method != Method::GET {
            // Google refuses a POST without a length, and reqwest sends none for an empty body.
            let body = body.map(|body| body.to_string()).unwrap_or_default();
            request = request.header(CONTENT_TYPE, "application/json").header(CONTENT_LENGTH, body.len()).body(body);
        }
        let response = request.send().await.map_err(|error| no_answer(action, error))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = response.bytes().await.map_err(|error| no_answer(action, error))?.into();
        if status.is_success() {
            return Ok(Reply { action, headers, body });
        }
        let ErrorAnswer { code, message, class, is_throttling } = (self.read_error)(status.as_u16(), &body);
        let code = if code.is_empty() { format!("HTTP {}", status.as_u16()) } else { code };
        let error = CallError { action, code, message: format!("{message:.500}"), class };
        if is_throttling {
            let until = Instant::now() + retry_after(&headers).unwrap_or(USUAL_PAUSE);
            self.pauses().insert(kind, (until, error.clone()));
        }
        Err(error)
    }

    /// Those that still last.
    fn pauses(&self) -> MutexGuard<'_, HashMap<String, (Instant, CallError)>> {
        let mut pauses = self.throttled.lock().unwrap_or_else(PoisonError::into_inner);
        pauses.retain(|_, (until, _)| *until > Instant::now());
        pauses
    }
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(LONGEST_PAUSE))
}

fn no_login(action: &'static str, error: &anyhow::Error) -> CallError {
    CallError {
        action,
        code: "NoCredentials".into(),
        message: format!("{:.500}", format!("{error:#}")),
        class: ErrorClass::Unavailable,
    }
}

fn no_answer(action: &'static str, error: reqwest::Error) -> CallError {
    let class = ErrorClass::of_silence(&error);
    CallError { class, ..CallError::unanswered(action, format!("{:#}", anyhow::Error::from(error.without_url()))) }
}

pub fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(reader: D) -> Result<T, D::Error> {
    Option::deserialize(reader).map(Option::unwrap_or_default)
}
