//! Test hosts: a real sshd in namespaces of its own, on a disk of its own.

mod chassis;

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use drover_model::{Connection, Ssh, Target};

use self::chassis::{Chassis, privileged, write_files};
use crate::command::succeed;
use crate::{Port, Scratch, wait_for};

/// A way in which a host differs from a healthy Debian machine that lets root log in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    /// The login is `deploy`, who may use sudo without a password, for example to become `app`.
    Unprivileged,
    /// BusyBox is all that is on the `PATH`, apart from `reboot`.
    BusyBox,
    /// The login shell is tcsh.
    Tcsh,
    /// Nothing can be executed from /tmp or /var/tmp.
    NoexecTmp,
    /// sshd shows a banner, and the login shell prints more, with no final newline, before it runs a command.
    Banner,
    /// No space is left outside /run, until [`Host::free_disk`].
    FullDisk,
    /// The client knows another key for this host.
    WrongHostKey,
    /// The host does not accept the client's key.
    RefusedLogin,
    /// Process 1 is a real systemd, which has no unit until a test installs one. Services log to /var/log/services.
    Systemd,
}

/// A machine to deploy to. It has a 1 GiB disk that survives reboots, and a /run and /tmp that do not.
///
/// `reboot` restarts only the host. `systemctl` and `service` manage the units that a test puts into
/// /etc/systemd/system, and note each change in /var/log/systemctl.
#[derive(Debug)]
pub struct Host {
    chassis: Mutex<Chassis>,
    name: String,
    address: SocketAddr,
    login: &'static str,
    _port: Port,
    home: Scratch,
}

impl Host {
    pub fn start() -> Self {
        Self::with(&[])
    }

    pub fn with(quirks: &[Quirk]) -> Self {
        let (home, port) = (Scratch::new(), Port::reserve());
        // The reserved port makes the names and addresses unique too.
        let [high, low] = port.number().to_be_bytes();
        let (address, peer) = (Ipv4Addr::new(127, 1, high, low), Ipv4Addr::new(127, 2, high, low));
        let name = format!("drover{port}");
        write_files(&home, &port, quirks);

        let mut command = privileged(&home, "sh");
        command.args(["chassis.sh", &name, &address.to_string(), &peer.to_string()]);
        let host = Self {
            chassis: Mutex::new(Chassis::spawn(command, &home)),
            name,
            address: (address, port.number()).into(),
            login: if quirks.contains(&Quirk::Unprivileged) { "deploy" } else { "root" },
            _port: port,
            home,
        };
        host.power_on();
        quirks.iter().for_each(|&quirk| host.acquire(quirk));
        host
    }

    /// Starts `count` healthy hosts side by side.
    pub fn fleet(count: usize) -> Vec<Self> {
        std::thread::scope(|scope| {
            let starting: Vec<_> = (0..count).map(|_| scope.spawn(Self::start)).collect();
            starting.into_iter().map(|host| host.join().expect("a host to start")).collect()
        })
    }

    fn acquire(&self, quirk: Quirk) {
        let login_shell =
            |path| self.run(&format!(r"sed -i '/^\(root\|deploy\):/ s,[^:]*$,{path},' /etc/passwd"));
        let boot_with = |flag| {
            self.run(&format!("touch {flag}"));
            self.power_cut();
            self.power_on();
        };
        match quirk {
            Quirk::Unprivileged | Quirk::WrongHostKey => {}
            Quirk::BusyBox => boot_with("/etc/rc.busybox"),
            Quirk::NoexecTmp => boot_with("/etc/rc.noexec"),
            Quirk::Tcsh => drop(login_shell("/bin/tcsh")),
            Quirk::Banner => {
                self.write("/etc/ssh/banner", "Authorised use only.\n");
                self.write(
                    "/etc/chatty",
                    "#!/bin/sh\nprintf 'Welcome!\\nYou have mail'\nexec /bin/sh \"$@\"\n",
                );
                self.run("chmod +x /etc/chatty");
                login_shell("/etc/chatty");
            }
            Quirk::Systemd => {
                self.write(
                    "/usr/bin/systemctl",
                    std::fs::read("/usr/bin/systemctl").expect("systemd is installed"),
                );
                boot_with("/etc/rc.systemd");
                wait_for("systemd to have booted", || {
                    self.try_run("systemctl is-system-running").status.success()
                });
            }
            Quirk::FullDisk => self.fill_disk(),
            Quirk::RefusedLogin => self.write("/etc/ssh/authorized_keys", ""),
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn ssh(&self) -> Ssh {
        Ssh {
            host: self.address.ip().to_string(),
            port: Some(self.address.port()),
            user: Some(self.login.to_owned()),
            private_key_file: Some(self.home.join("client_key").display().to_string()),
            arguments: vec!["-F".to_owned(), self.home.join("ssh_config").display().to_string()],
            ..Ssh::default()
        }
    }

    pub fn target(&self) -> Target {
        Target { connection: Connection::Ssh(self.ssh()), ..Target::LOCAL }
    }

    /// The line of an INI inventory that lists this host as `uid`, without a newline.
    pub fn inventory_line(&self, uid: &str) -> String {
        format!(
            "{uid} ansible_host={} ansible_port={} ansible_user={} ansible_ssh_private_key_file={} \
             ansible_ssh_common_args='-F {}'",
            self.address.ip(),
            self.address.port(),
            self.login,
            self.home.join("client_key").display(),
            self.home.join("ssh_config").display(),
        )
    }

    /// Runs a script as root at the host's console, which needs neither the link nor sshd, and returns what it
    /// printed.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        succeed(&mut self.console(script))
    }

    /// [`run`](Self::run) for a script that may fail. It does fail while the host is down.
    pub fn try_run(&self, script: &str) -> Output {
        self.console(script).stdin(Stdio::null()).output().expect("nsenter")
    }

    /// The text of a file, or `None` if the file is missing or the host is down.
    pub fn read(&self, path: &str) -> Option<String> {
        let output = self.console(r#"cat -- "$1""#).arg(path).stdin(Stdio::null()).output().expect("nsenter");
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Writes a file as root, with the folders above it.
    #[track_caller]
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let source = self.home.write(uuid::Uuid::new_v4().to_string(), content);
        let mut command = self.console(r#"mkdir -p -- "$(dirname -- "$1")" && cat > "$1""#);
        let status = command.arg(path).stdin(File::open(source).expect("the file just written")).status();
        assert!(status.is_ok_and(|status| status.success()), "cannot write {path} on {}", self.name);
    }

    /// Copies a file or a folder of this machine into a folder of the host, short of all that is called `left_out`.
    #[track_caller]
    pub fn copy_in(&self, source: &Path, folder: &str, left_out: &str) {
        let (above, name) = source.parent().zip(source.file_name()).expect("it has a name");
        let mut tar = self.home.command("tar");
        tar.arg("-cC").arg(above).arg(format!("--exclude={left_out}")).arg(name).stdout(Stdio::piped());
        let mut packing = tar.spawn().expect("tar");
        let mut unpack =
            self.console(r#"mkdir -p -- "$1" && tar -xC "$1" --no-same-owner && chmod -R a+rX -- "$1""#);
        let unpacked = unpack.arg(folder).stdin(packing.stdout.take().expect("it is piped")).status();
        let both = [packing.wait(), unpacked].map(|status| status.is_ok_and(|status| status.success()));
        assert_eq!(both, [true; 2], "cannot copy {} to {}", source.display(), self.name);
    }

    fn console(&self, script: &str) -> Command {
        // While the host is down its init's id may pass to another process, where the script must not run.
        let guarded =
            format!("[ \"$(cat /etc/hostname)\" = {} ] || exit 125\numask 022\n{script}", self.name);
        let mut command = privileged(&self.home, "nsenter");
        command
            .args(["--target", self.home.read("init.pid").trim()])
            .args(["--mount", "--net", "--pid", "--uts", "--ipc", "--root", "--wd"])
            .args(["/usr/bin/env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"])
            .args(["sh", "-c", &guarded, "console"]);
        command
    }

    /// Changes with each boot.
    pub fn boot_id(&self) -> String {
        self.run("cat /proc/sys/kernel/random/boot_id").trim().to_owned()
    }

    /// How many logins sshd has accepted in this boot.
    pub fn logins(&self) -> usize {
        self.run("cat /run/sshd.log").matches("Accepted publickey").count()
    }

    /// Drops all packets in silence, both ways. The host's processes go on.
    pub fn cut_link(&self) {
        self.order("unplug");
    }

    pub fn restore_link(&self) {
        self.order("plug");
    }

    /// Ends every process of the host at once. Its peers hear nothing of it until [`power_on`](Self::power_on).
    pub fn power_cut(&self) {
        self.order("unplug");
        self.order("off");
        wait_for("the host to lose power", || !self.try_run("true").status.success());
    }

    /// Begins a new boot, and waits for sshd.
    pub fn power_on(&self) {
        self.order("on");
        self.order("plug");
        self.await_sshd();
    }

    /// Runs the host's own `reboot`, and waits for the next boot's sshd.
    pub fn reboot(&self) {
        let before = self.read("/run/boot_id");
        self.try_run("reboot");
        wait_for("a new boot", || self.read("/run/boot_id").is_some_and(|now| Some(now) != before));
        self.await_sshd();
    }

    /// Stops sshd from listening until the next boot, so that connections are refused.
    pub fn stop_sshd(&self) {
        self.run("kill $(cat /run/sshd.pid)");
        wait_for("sshd to stop", || !self.is_listening());
    }

    /// Makes the file `image` the host's only fixed disk, until its next boot.
    pub fn attach_disk(&self, image: &str) {
        self.run(&format!("set -- '{image}'\n{}", include_str!("../../scripts/host/attach.sh")));
    }

    /// Shrinks the disk to what it holds.
    pub fn fill_disk(&self) {
        self.order("shrink");
    }

    pub fn free_disk(&self) {
        self.order("enlarge");
    }

    /// Makes the disk 12 GiB. Like all of it, that is memory.
    pub fn extend_disk(&self) {
        self.order("extend");
    }

    fn is_listening(&self) -> bool {
        TcpStream::connect_timeout(&self.address, Duration::from_millis(200)).is_ok()
    }

    fn await_sshd(&self) {
        wait_for("sshd to listen", || {
            assert!(!self.home.join("halted").exists(), "the host did not boot:\n{}", self.home.read("log"));
            self.is_listening()
        });
    }

    #[track_caller]
    fn order(&self, order: &str) {
        let obeyed = self.chassis.lock().is_ok_and(|mut chassis| chassis.obey(order));
        assert!(
            obeyed,
            "a test host failed. It needs root, or sudo without a password:\n{}",
            self.home.read("log")
        );
    }
}
