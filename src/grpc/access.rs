//! Bearer tokens, and what each may do.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use subtle::ConstantTimeEq;
use tonic::codegen::http;
use tonic::{Request, Status};

use crate::error::quote;
use crate::proto::inference::grpc_inference_service_server::SERVICE_NAME as INFERENCE;
use crate::proto::*;

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Right {
    Predict,
    Teach,
    Admin,
}

impl Right {
    /// What a call needs; `None` for no token at all. A call that is not listed needs the most.
    fn needed_for(path: &str) -> Option<Self> {
        match path.trim_start_matches('/').split_once('/').unwrap_or_default() {
            ("grpc.health.v1.Health", _) | (INFERENCE, "ServerLive" | "ServerReady") => None,
            (INFERENCE, _) => Some(Self::Predict),
            _ if path == "/metrics" => Some(Self::Predict),
            (
                "grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection",
                _,
            )
            | (
                _,
                "Predict" | "PredictStream" | "Evaluate" | "GetModel" | "ListModels" | "GetVersion",
            ) => Some(Self::Predict),
            (_, "Learn" | "AddSamples") => Some(Self::Teach),
            _ => Some(Self::Admin),
        }
    }
}

/// The tokens that a server accepts, parsed from lines of `TOKEN predict|teach|admin [PREFIX]`.
#[derive(Clone)]
pub struct Tokens(Arc<[Token]>);

struct Token {
    secret: String,
    right: Right,
    scope: Scope,
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tokens", self.0.len())
    }
}

impl FromStr for Tokens {
    /// It never repeats a line, which may hold a secret.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut tokens = Vec::<Token>::new();
        for (line, number) in text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..) {
            let fault = |problem| Err(format!("line {number} {problem}"));
            let (secret, right, prefix) = match line.split_whitespace().collect::<Vec<_>>()[..] {
                _ if line.is_empty() || line.starts_with('#') => continue,
                [secret, right] => (secret, right, ""),
                [secret, right, prefix] => (secret, right, prefix),
                _ => return fault("is not TOKEN RIGHT [PREFIX]"),
            };
            let right = match right {
                "predict" => Right::Predict,
                "teach" => Right::Teach,
                "admin" => Right::Admin,
                _ => return fault("has a right that is not predict, teach or admin"),
            };
            if secret.len() < 16 || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
                return fault("has a token that is not 16 or more ASCII characters");
            }
            if tokens.iter().any(|token| token.secret == secret) {
                return fault("repeats a token");
            }
            tokens.push(Token { secret: secret.into(), right, scope: Scope(prefix.into()) });
        }
        if tokens.is_empty() {
            Err("there is no token in it".into())
        } else {
            Ok(Self(tokens.into()))
        }
    }
}

/// Checks a request's token, before its messages are read.
pub fn authorise<B>(tokens: Option<&Tokens>, request: &http::Request<B>) -> Result<Scope, Status> {
    let guard = tokens.and_then(|tokens| Some((tokens, Right::needed_for(request.uri().path())?)));
    let Some((Tokens(tokens), needed)) = guard else { return Ok(Scope(Arc::default())) };
    let header = request.headers().get("authorization").and_then(|value| value.to_str().ok());
    let sent = header
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let sent = sent.map_or("", |(_, secret)| secret.trim());
    // Every token is compared in full, so the time says nothing about how near a guess was.
    let matching = tokens.iter().fold(None, |found, token| {
        if token.secret.as_bytes().ct_eq(sent.as_bytes()).into() { Some(token) } else { found }
    });
    let token = matching.ok_or_else(|| {
        Status::unauthenticated("send a valid token, as `authorization: Bearer TOKEN`")
    })?;
    if token.right < needed {
        let message = format!("this call needs a token with the {needed:?} right");
        return Err(Status::permission_denied(message.to_lowercase()));
    }
    Ok(token.scope.clone())
}

/// The prefix of the model names that a caller may use.
#[derive(Clone)]
pub struct Scope(Arc<str>);

impl Scope {
    pub fn of<M>(request: Request<M>) -> Result<(Self, M), Status> {
        let scope = request
            .extensions()
            .get()
            .cloned()
            .ok_or_else(|| Status::internal("the call was not checked"))?;
        Ok((scope, request.into_inner()))
    }

    pub fn prefix(&self) -> &str {
        &self.0
    }

    pub fn check(&self, model: &str) -> Result<(), Status> {
        if model.starts_with(self.prefix()) {
            return Ok(());
        }
        Err(Status::permission_denied(format!(
            "this token is only for models whose names begin with {}",
            quote(self.prefix())
        )))
    }
}

/// A request's message, once the model that it names has been found to be within the caller's scope.
pub fn admit<M: Addressed>(request: Request<M>) -> Result<M, Status> {
    let (scope, message) = Scope::of(request)?;
    scope.check(message.model())?;
    Ok(message)
}

pub trait Addressed {
    fn model(&self) -> &str;
}

macro_rules! addressed_by {
    ($field:ident: $($message:ty),+) => {$(
        impl Addressed for $message {
            fn model(&self) -> &str {
                &self.$field
            }
        }
    )+};
}
addressed_by!(name: CreateModelRequest, GetModelRequest, DeleteModelRequest);
addressed_by!(name: inference::ModelReadyRequest, inference::ModelMetadataRequest);
addressed_by!(model_name: inference::ModelInferRequest);
addressed_by!(model: GetCurvesRequest, MergeVersionsRequest);
addressed_by!(model: SetRetentionRequest, ListVersionsRequest, GetVersionRequest, DeleteVersionRequest);
addressed_by!(model: SetServingVersionRequest, ExportModelRequest, ImportModelRequest);
addressed_by!(model: GetWeightsRequest, SetWeightsRequest, PredictRequest, EvaluateRequest);
addressed_by!(model: AddSamplesRequest, ListUploadsRequest, DeleteUploadRequest, StartJobRequest);
addressed_by!(model: ListJobsRequest, LearnRequest, ListLearnedRowsRequest, DeleteLearnedRowsRequest);
