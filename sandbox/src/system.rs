//! The system's own folders, which every command may read.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::Reach;
use crate::account::entries;

const FOLDERS: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /nix/store /gnu/store /snap \
    /run/current-system /var/lib/ca-certificates /var/cache/fontconfig /sys/devices/system \
    /sys/fs/cgroup /sys/kernel/mm /var/lib/dpkg /var/lib/rpm";
/// The files that are often links to somewhere else.
const LINKED: [&str; 3] = ["/etc/resolv.conf", "/etc/hosts", "/etc/localtime"];
/// The folders with the system's settings.
const SETTINGS: [&str; 2] = ["/etc", "/usr/local/etc"];
/// The settings that may hold a key although anyone may read them.
const WITH_KEYS: [&str; 3] = ["/etc/environment", "/etc/environment.d", "/etc/gateraft"];
/// How deep the folders of settings are searched.
const DEPTH: usize = 8;

/// Allows programs, libraries, and the settings that any account may read. That leaves out
/// `/etc/shadow` and the machine's private keys, which a worker that runs as root could open.
pub fn allow_system(reach: &mut Reach) {
    FOLDERS.split(' ').chain(LINKED).for_each(|path| reach.allow_read(Path::new(path)));
    SETTINGS.iter().for_each(|folder| hide_private_files(reach, Path::new(folder), DEPTH));
    WITH_KEYS.iter().for_each(|path| reach.hide(Path::new(path)));
}

fn hide_private_files(reach: &mut Reach, folder: &Path, depth: usize) {
    for path in entries(folder) {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        let for_anyone = if metadata.is_dir() { 0o001 } else { 0o004 };
        if metadata.permissions().mode() & for_anyone == 0 || depth == 0 && metadata.is_dir() {
            reach.hide(&path);
        } else if metadata.is_dir() {
            hide_private_files(reach, &path, depth - 1);
        }
    }
}
