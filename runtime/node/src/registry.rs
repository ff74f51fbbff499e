//! How a command finds a node on this machine: by the socket in its data folder, and by a list of
//! the data folders that this user's nodes are running in.

use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tokio::net::{UnixListener, UnixStream};

const SOCKET: &str = "admin.sock";

/// A socket's path must be short, and a folder's need not be.
fn short_path(folder: &File) -> PathBuf {
    format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into()
}

pub async fn connect(data_dir: &Path) -> io::Result<UnixStream> {
    UnixStream::connect(short_path(&File::open(data_dir)?)).await
}

/// Takes a node's socket and its entry in the list away again.
pub struct Registration(Vec<PathBuf>);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.iter().for_each(|path| _ = fs::remove_file(path));
    }
}

/// The caller must hold the folder's lock.
pub fn register(data_dir: &Path) -> io::Result<(UnixListener, Registration)> {
    let (data_dir, mut made) = (data_dir.canonicalize()?, Registration(Vec::new()));
    let socket = data_dir.join(SOCKET);
    let _ = fs::remove_file(&socket);
    let listener = UnixListener::bind(short_path(&File::open(&data_dir)?))?;
    fs::set_permissions(&socket, fs::Permissions::from_mode(0o600))?;
    made.0.push(socket);
    // Without the list, commands need `--node`.
    if let Ok(list) = weir_sandbox::cache_folder("nodes", None) {
        let entry =
            list.join(hex::encode(&Sha256::digest(data_dir.as_os_str().as_encoded_bytes())[..16]));
        let _ = std::os::unix::fs::symlink(&data_dir, &entry);
        made.0.push(entry);
    }
    Ok((listener, made))
}

/// The data folders of this user's running nodes.
pub async fn running() -> Vec<PathBuf> {
    let list = weir_sandbox::cache_folder("nodes", None).ok().and_then(|list| list.read_dir().ok());
    let mut folders = Vec::new();
    for entry in list.into_iter().flatten().flatten() {
        let Ok(folder) = fs::read_link(entry.path()) else { continue };
        if connect(&folder).await.is_ok() {
            folders.push(folder);
        } else if !folder.exists() {
            let _ = fs::remove_file(entry.path());
        }
    }
    folders
}
