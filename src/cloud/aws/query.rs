//! Signed calls to AWS's APIs, for the few that have no SDK crate here.
//!
//! aws-sdk-ec2 alone takes 8 minutes and 8.5 GB to compile on two cores, for three calls. Credentials, the partition
//! and endpoint overrides still come from the SDK.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sdk_autoscaling::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_types::service_config::ServiceConfigKey;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::cloud::error::CallError;

const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";
const CREDENTIALS_MARGIN: Duration = Duration::from_secs(300);

pub struct Query {
    config: SdkConfig,
    region: String,
    /// Auto Scaling's own endpoint, which shows the partition's domain and whether FIPS or dual stack is wanted.
    model_endpoint: String,
    client: reqwest::Client,
    credentials: Mutex<Option<Credentials>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Failure {
    code: String,
    message: String,
    /// EC2 nests the two in `Errors` and `Error`, the other services in `Error` alone.
    #[serde(alias = "Errors")]
    error: Option<Box<Failure>>,
}

impl Query {
    pub async fn new(config: &SdkConfig) -> Result<Self> {
        let region = config.region().context("no AWS region is set; set AWS_REGION")?.to_string();
        let params = Params::builder().region(&region).set_use_fips(config.use_fips().or(Some(false)));
        let params = params.set_use_dual_stack(config.use_dual_stack().or(Some(false))).build()?;
        let endpoint = DefaultResolver::new().resolve_endpoint(&params).await.map_err(anyhow::Error::from_boxed)?;
        let client =
            reqwest::Client::builder().timeout(Duration::from_secs(10)).redirect(reqwest::redirect::Policy::none());
        let model_endpoint = endpoint.url().to_owned();
        Ok(Self {
            config: config.clone(),
            region,
            model_endpoint,
            client: client.build()?,
            credentials: Mutex::default(),
        })
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    /// The address, and the region to sign for.
    fn endpoint(&self, service: &str) -> (String, &str) {
        let key = ServiceConfigKey::builder()
            .service_id(service)
            .env("AWS_ENDPOINT_URL")
            .profile("endpoint_url")
            .build()
            .ok();
        let own = key.zip(self.config.service_config()).and_then(|(key, config)| config.load_config(key));
        // IAM has one endpoint for a whole partition.
        let (usual, region) = match (service, self.region.as_str()) {
            ("iam", region) if region.starts_with("cn-") => {
                ("https://iam.cn-north-1.amazonaws.com.cn".into(), "cn-north-1")
            }
            ("iam", region) if region.starts_with("us-gov-") => {
                ("https://iam.us-gov.amazonaws.com".into(), "us-gov-west-1")
            }
            ("iam", _) if self.model_endpoint.ends_with(".amazonaws.com") => {
                ("https://iam.amazonaws.com".into(), "us-east-1")
            }
            // So has the price list.
            ("pricing", _) => ("https://api.pricing.us-east-1.amazonaws.com".into(), "us-east-1"),
            (_, region) => (self.model_endpoint.replacen("autoscaling", service, 1), region),
        };
        (own.or(self.config.endpoint_url().map(Into::into)).unwrap_or(usual), region)
    }

    async fn credentials(&self) -> Result<Credentials> {
        let mut cached = self.credentials.lock().await;
        let is_good =
            |it: &&Credentials| it.expiry().is_none_or(|expiry| SystemTime::now() + CREDENTIALS_MARGIN < expiry);
        if let Some(credentials) = cached.as_ref().filter(is_good) {
            return Ok(credentials.clone());
        }
        let provider = self.config.credentials_provider().context("no credentials provider")?;
        Ok(cached.insert(provider.provide_credentials().await?).clone())
    }

    /// `action` is spelt as in a policy: `ec2:DescribeImages`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        action: &'static str,
        parameters: &[(&str, &str)],
    ) -> Result<T, CallError> {
        let unanswered = |error: anyhow::Error| CallError::unanswered(action, format!("{error:#}"));
        let (status, text) = self.send(action, parameters).await.map_err(unanswered)?;
        if status == 200 {
            return quick_xml::de::from_str(&text).map_err(|error| unanswered(error.into()));
        }
        let mut failure: Failure = quick_xml::de::from_str(&text).unwrap_or_default();
        while let Some(inner) = failure.error.take() {
            failure = *inner;
        }
        Err(self.refusal(action, status, &failure.code, &failure.message).await)
    }

    /// SQS and the Price List API take JSON.
    pub async fn call_json(&self, action: &'static str, request: &Value) -> Result<Value, CallError> {
        let (service, content_type, target) = match action.strip_prefix("sqs:") {
            Some(name) => ("sqs", "application/x-amz-json-1.0", format!("AmazonSQS.{name}")),
            None => ("pricing", "application/x-amz-json-1.1", action.replace("pricing:", "AWSPriceListService.")),
        };
        let headers = [("content-type", content_type), ("x-amz-target", &target)];
        let answer = self.post(service, &headers, request.to_string()).await;
        let (status, text) = answer.map_err(|error| CallError::unanswered(action, format!("{error:#}")))?;
        let answer: Value = serde_json::from_str(&text).unwrap_or_default();
        if status == 200 {
            return Ok(answer);
        }
        let code = answer["__type"].as_str().and_then(|name| name.rsplit('#').next()).unwrap_or_default();
        let message = answer["Message"].as_str().or(answer["message"].as_str()).unwrap_or_default();
        Err(self.refusal(action, status, code, message).await)
    }

    async fn refusal(&self, action: &'static str, status: u16, code: &str, message: &str) -> CallError {
        if status == 401 || code.contains("Expired") {
            *self.credentials.lock().await = None;
        }
        super::error::of_answer(action, status, code, message)
    }

    async fn send(&self, action: &str, parameters: &[(&str, &str)]) -> Result<(u16, String)> {
        let (service, name) = action.split_once(':').context("an action needs its service")?;
        let version = match service {
            "ec2" => "2016-11-15",
            "sts" => "2011-06-15",
            _ => "2010-05-08",
        };
        let fixed = [("Action", name), ("Version", version)];
        let body =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(fixed.iter().chain(parameters)).finish();
        self.post(service, &[("content-type", FORM)], body).await
    }

    async fn post(&self, service: &str, headers: &[(&str, &str)], body: String) -> Result<(u16, String)> {
        let (url, region) = self.endpoint(service);
        let identity = self.credentials().await?.into();
        let signing = aws_sigv4::sign::v4::SigningParams::builder().identity(&identity).region(region).name(service);
        let signing = signing.time(SystemTime::now()).settings(SigningSettings::default()).build()?.into();
        let signable =
            SignableRequest::new("POST", &url, headers.iter().copied(), SignableBody::Bytes(body.as_bytes()))?;
        let signature = sign(signable, &signing)?.into_parts().0;
        let response = (headers.iter().copied().chain(signature.headers()))
            .fold(self.client.post(&url), |request, (name, value)| request.header(name, value))
            .body(body)
            .send()
            .await?;
        Ok((response.status().as_u16(), response.text().await?))
    }
}
