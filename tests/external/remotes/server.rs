//! Servers for git over SSH and HTTPS, on loopback.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::*;

/// As much of Git LFS's HTTP interface as a transfer needs. It keeps the objects beside itself.
const LFS_SERVER: &str = r#"
printf 'Content-Type: application/vnd.git-lfs+json\r\n\r\n'
case $REQUEST_METHOD in
PUT) mkdir -p lfs/objects; cat > "lfs/objects$PATH_INFO" ;;
GET) cat "lfs/objects$PATH_INFO" ;;
POST)
    link="{\"href\":\"https://$HTTP_HOST$SCRIPT_NAME/\\1\"}"
    sed -E "s|\"oid\":\"([0-9a-f]+)\"|&,\"actions\":{\"upload\":$link,\"download\":$link}|g" ;;
esac
"#;

/// A server with its throw-away keys. Their folder has a name that config files need not quote.
pub struct Server {
    _process: Process,
    port: Port,
    pub folder: TempDir,
}

impl Server {
    /// Starts a server. `prepare` takes the folder and the port's number, and returns the command.
    fn start(prepare: impl FnOnce(&Path, &str) -> Command) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), Port::claim());
        let mut command = prepare(folder.path(), port.address.split_once(':').unwrap().1);
        let process = Process::spawn(&mut command, folder.path().join("log"));
        until("the server to listen", || TcpStream::connect(&port.address).is_ok());
        Self { _process: process, port, folder }
    }

    pub fn ssh() -> Self {
        Self::start(|folder, port| {
            shell(
                folder,
                "for key in host good wrong; do ssh-keygen -q -t ed25519 -N '' -f $key; done
                ssh-keygen -q -t ed25519 -N sesame -f locked; cat good.pub locked.pub > authorized",
            );
            let host_key = fs::read_to_string(folder.join("host.pub")).unwrap();
            fs::write(folder.join("known"), format!("[127.0.0.1]:{port} {host_key}")).unwrap();
            if rustix::process::getuid().is_root() {
                // Only its service makes this empty folder, and as root sshd will not start without it.
                fs::create_dir_all("/run/sshd").unwrap();
            }
            let keys = folder.display();
            let config = format!(
                "ListenAddress 127.0.0.1:{port}\nHostKey {keys}/host\nPidFile none\nUsePAM no\n\
                 AuthorizedKeysFile {keys}/authorized\nStrictModes no\nAuthenticationMethods publickey\n"
            );
            fs::write(folder.join("config"), config).unwrap();
            let mut command = Command::new("/usr/sbin/sshd");
            command.args(["-D", "-e", "-f"]).arg(folder.join("config"));
            command
        })
    }

    /// An account's git config that logs in with the key.
    pub fn ssh_account(&self, key: &str) -> String {
        let keys = self.folder.path().display();
        format!(
            "[core]\nsshCommand = ssh -F none -o IdentitiesOnly=yes -o IdentityAgent=none \
             -o UserKnownHostsFile={keys}/known -i {keys}/{key}\n"
        )
    }

    pub fn ssh_url(&self, repo: &Repo) -> String {
        format!("ssh://{}{}", self.port.address, repo.remote.display())
    }

    /// Serves the cluster's repositories to `bot` with the password `swordfish`.
    pub fn https(cluster: &Cluster) -> Self {
        Self::start(|folder, port| {
            shell(
                folder,
                "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
                 -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1 -keyout key -out certificate
                echo bot:swordfish > users",
            );
            fs::copy(folder.join("certificate"), cluster.path("certificate")).unwrap();
            fs::write(folder.join("lfs.sh"), LFS_SERVER).unwrap();
            symlink(cluster.path(""), folder.join("repositories")).unwrap();
            let (programs, keys) = (git(folder, &["--exec-path"]), folder.display());
            let config = format!(
                r#"server.modules = ("mod_openssl", "mod_auth", "mod_authn_file", "mod_alias", "mod_setenv", "mod_cgi")
                server.bind = "127.0.0.1"
                server.port = {port}
                server.document-root = "{keys}"
                server.upload-dirs = ("{keys}")
                ssl.engine = "enable"
                ssl.pemfile = "{keys}/certificate"
                ssl.privkey = "{keys}/key"
                auth.backend = "plain"
                auth.backend.plain.userfile = "{keys}/users"
                auth.require = ("" => ("method" => "basic", "realm" => "git", "require" => "valid-user"))
                alias.url = ("/git/shop.git/info/lfs" => "{keys}/lfs.sh", "/git" => "{programs}/git-http-backend")
                cgi.assign = (".sh" => "/bin/sh", "" => "")
                setenv.set-environment = ("GIT_PROJECT_ROOT" => "{keys}/repositories", "GIT_HTTP_EXPORT_ALL" => "1")
                "#
            );
            fs::write(folder.join("config"), config).unwrap();
            let mut command = Command::new("/usr/sbin/lighttpd");
            command.args(["-D", "-f"]).arg(folder.join("config"));
            command
        })
    }

    pub fn https_url(&self) -> String {
        format!("https://{}/git/shop.git", self.port.address)
    }
}
