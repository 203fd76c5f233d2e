//! Finds a server for a command to call, or starts one inside this process.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::client::{Client, Credentials};
use crate::server::{self, Config, Listener, SocketPath, StartError};
use crate::terminal::console::note;
use crate::terminal::stdin;

pub struct Remote {
    pub client: Client,
    own_server: Option<(CancellationToken, JoinHandle<()>)>,
}

impl Remote {
    pub async fn at(address: &str, authority: Option<&Path>) -> Result<Self> {
        // A flag would show the token to every user of the machine.
        let token = std::env::var("PERCEPTD_TOKEN").ok();
        let client = Client::connect(
            address,
            Credentials { token, authority: authority.map(read_text).transpose()? },
        )
        .await;
        Ok(Self {
            client: client.with_context(|| format!("cannot reach a server at {address}"))?,
            own_server: None,
        })
    }

    pub async fn holding(config: Config, may_create: bool, reads_stdin: bool) -> Result<Self> {
        let data_dir = &config.data_dir;
        ensure!(
            may_create || data_dir.exists(),
            "there is no data directory {}; name one with --data-dir, or a server with --server",
            data_dir.display()
        );
        let mut attempts = 0;
        loop {
            if let Ok(socket) = SocketPath::in_directory(data_dir)
                && let Ok(stream) = socket.connect().await
            {
                return Ok(Self { client: Client::over(stream).await?, own_server: None });
            }
            // What writes to the pipe may need the directory first, and must not be left blocked.
            let has_read = reads_stdin && tokio::task::spawn_blocking(stdin::read_ahead).await??;
            let ((ours, theirs), stop) = (tokio::io::duplex(4 << 20), CancellationToken::new());
            match server::start(
                config.clone(),
                Listener::InProcess(theirs),
                stop.clone().cancelled_owned(),
            )
            .await
            {
                Ok(task) => {
                    return Ok(Self {
                        client: Client::over(ours).await?,
                        own_server: Some((stop, task)),
                    });
                }
                Err(StartError::Locked(_)) if has_read => continue,
                Err(StartError::Locked(_)) => attempts += 1,
                Err(error) => return Err(error.into()),
            }
            if attempts == 20 {
                note(format_args!(
                    "waiting for another perceptd to finish with {}",
                    data_dir.display()
                ));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub async fn close(self) {
        drop(self.client);
        if let Some((stop, task)) = self.own_server {
            stop.cancel();
            task.await.ok();
        }
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
