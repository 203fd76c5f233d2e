//! What the generated servers call.

use std::sync::Arc;

use tonic::{Response, Status};

use crate::data::Limits;
use crate::error::Result;
use crate::service::{Context, Model, Registry};

pub type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Handlers {
    pub registry: Arc<Registry>,
}

impl Handlers {
    pub fn model(&self, name: &str) -> Result<Arc<Model>> {
        self.registry.find(name)
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.registry.context
    }

    pub fn limits(&self) -> &Limits {
        &self.context().limits
    }
}
