//! The binary's wiring and wording. Its logic is tested through the library.
#![allow(clippy::unwrap_used)]

mod archives;
mod audits;
mod commands;
mod copies;
mod damage;
mod docs;
mod formats;
mod guards;
mod hints;
mod history;
mod privacy;
mod processes;
mod servers;
mod verdicts;

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_stepseal");

/// An empty working folder, with its own home folder beside it.
struct Shell(TempDir);

#[derive(Debug)]
struct Ran {
    status: i32,
    out: String,
    err: String,
}

impl Shell {
    fn new() -> Self {
        let shell = Self(tempfile::tempdir().unwrap());
        fs::create_dir(shell.path("")).unwrap();
        shell
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join("work").join(name)
    }

    fn command(&self, program: &str) -> Command {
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
    fn run_with(&self, script: &str, input: &str) -> Ran {
        let mut child = self.command("bash").args(["-e", "-o", "pipefail", "-c", script]).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { status: output.status.code().unwrap(), out, err }
    }

    fn run(&self, script: &str) -> Ran {
        self.run_with(script, "")
    }

    fn ok(&self, script: &str) -> String {
        let ran = self.run(script);
        assert_eq!(ran.status, 0, "{script}: {ran:?}");
        ran.out
    }

    fn json(&self, script: &str) -> Vec<serde_json::Value> {
        self.ok(script).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn fails(&self, script: &str, status: i32, message: &str) {
        let ran = self.run(script);
        assert!(ran.status == status && ran.err.contains(message), "{script}: {ran:?}");
    }
}
