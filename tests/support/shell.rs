//! Running the built program as a user does.
#![allow(dead_code, reason = "each test crate uses its own share")]

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_stepseal");

/// An empty working folder, with its own home folder beside it.
pub struct Shell(pub TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Shell {
    pub fn new() -> Self {
        let shell = Self(tempfile::tempdir().unwrap());
        fs::create_dir(shell.path("")).unwrap();
        shell
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join("work").join(name)
    }

    pub fn command(&self, program: &str) -> Command {
        let path =
            format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.0.path().join("home"))
            .current_dir(self.path(""));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a script that stops at its first failure.
    pub fn run_with(&self, script: &str, input: &str) -> Ran {
        let mut child = self.command("bash").args(["-e", "-o", "pipefail", "-c", script]).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { status: output.status.code().unwrap(), out, err }
    }

    pub fn run(&self, script: &str) -> Ran {
        self.run_with(script, "")
    }

    pub fn ok(&self, script: &str) -> String {
        let ran = self.run(script);
        assert_eq!(ran.status, 0, "{script}: {ran:?}");
        ran.out
    }

    pub fn json(&self, script: &str) -> Vec<serde_json::Value> {
        self.ok(script).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn fails(&self, script: &str, status: i32, message: &str) {
        let ran = self.run(script);
        assert!(ran.status == status && ran.err.contains(message), "{script}: {ran:?}");
    }
}

/// A process that is killed when dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Running {
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    pub fn status(&mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }

    pub fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, name: &str) {
        assert!(Command::new("kill").args([name, &self.0.id().to_string()]).status().unwrap().success());
    }
}

impl Shell {
    pub fn spawn(&self, command: &str) -> Running {
        Running(
            self.command("bash")
                .args(["-c", &format!("exec {command}")])
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    /// With the first line that it prints.
    pub fn start(&self, command: &str) -> (Running, String) {
        let mut running = self.spawn(command);
        let line = running.line();
        (running, line)
    }
}

/// Waits for something that another process is about to do.
#[track_caller]
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(120);
    while !is_so() {
        assert!(std::time::Instant::now() < deadline, "it never happened");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}
