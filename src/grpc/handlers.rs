//! What the generated servers call.

use std::sync::Arc;

use tonic::{Response, Status};

use crate::service::Service;

pub type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Handlers(pub Arc<Service>);
