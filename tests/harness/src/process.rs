//! Child processes that end with their owner.

use std::ffi::OsStr;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::NamedTempFile;

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

/// A command with no environment but `PATH`, on which the pinned tools come first.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let path = format!("{}:{}", repository("target/tools/bin").display(), std::env::var("PATH").unwrap());
    command.env_clear().env("PATH", path).env("HOME", repository("target/no-home")).stdin(Stdio::null());
    command
}

/// A loopback port below the ephemeral range, so that no outgoing connection takes it first.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    loop {
        let port = 12000 + (std::process::id() % 20 * 1000 + NEXT.fetch_add(1, Ordering::Relaxed)) % 20000;
        if TcpListener::bind(("127.0.0.1", port as u16)).is_ok() {
            return port as u16;
        }
    }
}

fn spawn(command: &mut Command) -> Child {
    let hint = "docs/development.md says how to install it";
    command.spawn().unwrap_or_else(|error| panic!("cannot start {:?}: {error}; {hint}", command.get_program()))
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Both streams of a command that must have failed.
    #[track_caller]
    pub fn failed(self) -> String {
        assert!(matches!(self.code, Some(1..100)), "{:?}: {}{}", self.code, self.stdout, self.stderr);
        self.stdout + &self.stderr
    }
}

pub fn run(command: &mut Command) -> Output {
    run_with_input(command, "")
}

pub fn run_with_input(command: &mut Command, input: impl AsRef<[u8]> + Send) -> Output {
    let mut child = spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_ref()));
        child.wait_with_output().unwrap()
    });
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A program in the background, killed when dropped.
pub struct Process {
    pub child: Child,
    log: NamedTempFile,
    signalled: AtomicBool,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let stream = || log.as_file().try_clone().unwrap();
        Self { child: spawn(command.stdout(stream()).stderr(stream())), log, signalled: false.into() }
    }

    /// Its standard output and error are one pipe that nobody reads.
    pub fn start_unread(command: &mut Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut child = spawn(command.stdout(writer.try_clone().unwrap()).stderr(writer));
        child.stderr = Some(std::os::fd::OwnedFd::from(reader).into());
        Self { child, log: NamedTempFile::new().unwrap(), signalled: false.into() }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap()).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        self.signalled.store(true, Ordering::Relaxed);
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn is_undisturbed(&mut self) -> bool {
        !*self.signalled.get_mut() && self.child.try_wait().unwrap().is_none()
    }

    pub fn exit_status(&mut self) -> ExitStatus {
        crate::wait::until(|| self.child.try_wait().unwrap(), Option::is_some).unwrap()
    }

    /// Waits until `ready` holds, and fails at once if the program exits.
    pub fn wait_until(&mut self, seconds: u64, mut ready: impl FnMut() -> bool) {
        let check = || {
            assert!(self.child.try_wait().unwrap().is_none(), "it exited:\n{}", self.log());
            ready()
        };
        crate::wait::equal_within(seconds, check, true);
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
