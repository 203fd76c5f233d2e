//! Backing every model up, and telling which of them the backup has only in part.

use std::sync::Arc;

use super::context::offload;
use super::model::Model;
use super::registry::Registry;
use crate::data::Samples;
use crate::error::{Error, Result, list_quoted};
use crate::store::ModelRecord;

/// `send` may block. Damage does not stop the backup, but is its error once all has been sent.
pub async fn back_up(
    registry: Arc<Registry>,
    mut send: impl FnMut(Vec<u8>) -> Result<()> + Send + 'static,
) -> Result<()> {
    offload(move || registry.context.store.back_up(&mut send, || check_all(&registry))).await?;
    tracing::info!("backup sent");
    Ok(())
}

fn check_all(registry: &Registry) -> Result<()> {
    let mut damaged = registry.all();
    damaged.retain(is_damaged);
    if damaged.is_empty() {
        return Ok(());
    }
    let names = list_quoted(damaged.iter().map(|model| model.record().name.clone()));
    Err(Error::Damaged(format!("the backup is whole but for parts of {names}")))
}

fn is_damaged(model: &Arc<Model>) -> bool {
    let has_damage = |read: Result<()>| matches!(read, Err(Error::Damaged(_)));
    let recovered = model.context.runtime.block_on(model.recovered_record());
    if !has_damage(recovered.and_then(|record| read_through(model, &record))) {
        return false;
    }
    // What is removed while it is read seems damaged, and the writer removes nothing while it looks.
    let its_model = model.clone();
    has_damage(model.write_blocking(move |writer| read_through(&its_model, &writer.edit()?.record)))
}

fn read_through(model: &Model, record: &ModelRecord) -> Result<()> {
    let (store, tables) = (&model.context.store, model.tables);
    let uploads = store.records.forwards(tables.uploads(), None).collect::<Result<Vec<_>>>()?;
    let samples = store.samples(&uploads, Some(&record.log))?;
    samples.scan(0..samples.rows(), &mut |_| Ok(()))?;
    for version in store.records.forwards(tables.versions(), None) {
        store.records.verify(&tables.weights().at(version?.number))?;
    }
    record.log.checkpoint.map_or(Ok(()), |id| store.records.verify(&tables.checkpoints().at(id)))
}
