//! Uploads a file to train on, unless the model has its rows already.

use std::collections::HashMap;

use anyhow::Result;
use tonic::{Code, Status};

use crate::client::Client;
use crate::files::{Identity, Reader, file_of_upload};
use crate::proto as pb;
use crate::terminal::console::note;
use crate::terminal::layout;

/// The upload that holds the file, and whether it is new.
pub async fn store_once(
    client: &Client,
    model: &str,
    mut reader: Reader,
    reopen: impl Fn() -> Result<Reader>,
) -> Result<(u32, bool)> {
    let identity = reader.identity()?;
    if let Some(identity) = &identity {
        let (request_id, stored) = (identity.request_id(), client.list_uploads(model).await?);
        if let Some(upload) = stored.iter().find(|upload| upload.request_id == request_id) {
            return Ok(reuse(upload));
        }
        // The server takes the same rows for a retry, and refuses others.
        for earlier in stored.iter().rev().filter(|upload| identity.may_be(&upload.request_id)) {
            match send(client, model, earlier.request_id.clone(), reader).await {
                Err(error) if has_code(&error, Code::AlreadyExists) => reader = reopen()?,
                upload => return Ok(reuse(&upload?)),
            }
        }
    }
    let request_id = identity.as_ref().map(Identity::request_id).unwrap_or_default();
    let upload = send(client, model, request_id, reader).await?;
    note(format_args!("stored {} as upload {}", layout::count(upload.rows, "row"), upload.id));
    layout::note_missing(&upload.missing);
    Ok((upload.id, true))
}

fn reuse(upload: &pb::Upload) -> (u32, bool) {
    note(format_args!(
        "upload {} already holds its {}",
        upload.id,
        layout::count(upload.rows, "row")
    ));
    (upload.id, false)
}

fn has_code(error: &anyhow::Error, code: Code) -> bool {
    error.downcast_ref::<Status>().is_some_and(|status| status.code() == code)
}

async fn send(
    client: &Client,
    model: &str,
    request_id: String,
    reader: Reader,
) -> Result<pb::Upload> {
    let file_layout = reader.layout();
    let first = pb::AddSamplesRequest {
        model: model.into(),
        request_id,
        file_layout,
        ..Default::default()
    };
    let (chunks, lines) = reader.chunks();
    client.add_samples(first, chunks).await.map_err(|error| lines.explain(error, 0))
}

/// The uploads to train on if a file has been stored more than once, read differently; else none,
/// which means all.
pub async fn without_rereadings(client: &Client, model: &str) -> Result<Vec<u32>> {
    let uploads = client.list_uploads(model).await?;
    let newest: HashMap<_, _> = uploads
        .iter()
        .filter_map(|upload| Some((file_of_upload(&upload.request_id)?, upload.id)))
        .collect();
    let mut ids = Vec::new();
    for upload in &uploads {
        match file_of_upload(&upload.request_id)
            .map(|file| newest[file])
            .filter(|&newer| newer != upload.id)
        {
            Some(newer) => note(format_args!(
                "leaving out upload {}, as upload {newer} is the same file read again",
                upload.id
            )),
            None => ids.push(upload.id),
        }
    }
    Ok(if ids.len() < uploads.len() { ids } else { Vec::new() })
}
