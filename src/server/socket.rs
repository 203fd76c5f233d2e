//! The socket through which commands reach the server that holds a data directory.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use tokio::net::{UnixListener, UnixStream};

const NAME: &str = "socket";

pub struct SocketPath {
    path: PathBuf,
    directory: File,
}

impl SocketPath {
    pub fn in_directory(directory: &Path) -> io::Result<Self> {
        Ok(Self { path: directory.join(NAME), directory: File::open(directory)? })
    }

    /// A socket's path may have only about 100 bytes. Linux can name any open directory in fewer.
    fn address(&self) -> PathBuf {
        if cfg!(target_os = "linux") && self.path.as_os_str().len() > 100 {
            return format!("/proc/self/fd/{}/{NAME}", self.directory.as_raw_fd()).into();
        }
        self.path.clone()
    }

    pub async fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect(self.address()).await
    }

    /// The caller holds the directory's lock, so any socket there is a dead server's. Dropping the
    /// returned path removes the file. `None` if its path is too long.
    pub(super) fn bind(&self) -> io::Result<Option<(UnixListener, TempPath)>> {
        fs::remove_file(&self.path).ok();
        let listener = match UnixListener::bind(self.address()) {
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                tracing::warn!(%error, "there is no local socket, so commands need --server");
                return Ok(None);
            }
            bound => bound?,
        };
        fs::set_permissions(&self.path, Permissions::from_mode(0o600))?;
        Ok(Some((listener, TempPath::try_from_path(&self.path)?)))
    }
}
