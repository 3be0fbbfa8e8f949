//! Running a program, or standing in for an MCP server, while its calls are recorded or replayed.

use std::{
    env,
    ffi::OsString,
    io,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, OnceLock},
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{SignalsInfo, exfiltrator::WithOrigin},
    low_level::emulate_default_handler,
};

use super::{
    failure::{Failure, Outcome},
    listening::raise_open_files,
};
use crate::{
    error::{Fault, InputError, Result},
    proxy::{Proxy, Session, Tape, Totals, Upstreams, relay_mcp},
};

/// The program whose calls are recorded or replayed.
#[derive(clap::Args)]
pub struct Program {
    /// Treat COMMAND as an MCP server, and speak to its client on standard input and output
    #[arg(long)]
    pub mcp: bool,
    /// The program to run, and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

impl Program {
    /// Runs the program with the calls that `begin` returns a session for. An MCP server whose client is itself being recorded
    /// or replayed joins that session instead, and has no totals of its own.
    pub fn run(&self, begin: impl FnOnce() -> Outcome<Session>) -> Outcome<(ExitStatus, Option<Totals>)> {
        if self.mcp
            && let Some(outer) = Tape::of_outer_proxy()?
        {
            return Ok((self.relay(&outer)?, None));
        }
        let upstreams = Upstreams::from_env()?;
        raise_open_files();
        let proxy = Proxy::start(begin()?, upstreams)?;
        let ended = match self.mcp {
            true => proxy.tape().and_then(|tape| self.relay(&tape)),
            false => self.wait_for(&proxy),
        };
        // A shell gives 127 for a command that it cannot run.
        let status =
            ended.clone().unwrap_or_else(|_| std::os::unix::process::ExitStatusExt::from_raw(127 << 8));
        let totals = proxy.finish(status);
        Ok((ended?, Some(totals?)))
    }

    /// Fails if there is no such program, so that a mistyped command does not become a run's latest take.
    pub fn check_exists(&self) -> Result<()> {
        let Some((program, folders)) = self.command.first().map(Path::new).zip(env::var_os("PATH")) else {
            return Ok(());
        };
        let is_found =
            program.is_file() || env::split_paths(&folders).any(|folder| folder.join(program).is_file());
        if is_found { Ok(()) } else { Err(self.cannot_run(&"there is no such program")) }
    }

    fn wait_for(&self, proxy: &Proxy) -> Result<ExitStatus> {
        let mut child = self.start(&forward_signals(), |command| command.envs(proxy.variables()))?;
        child.wait().map_err(|error| self.cannot_run(&error))
    }

    fn relay(&self, tape: &Tape) -> Result<ExitStatus> {
        let pid = forward_signals();
        let mut start = || self.start(&pid, |command| command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        relay_mcp(tape, &self.command, &mut start, io::stdin(), &mut io::stdout())
    }

    fn start(
        &self,
        pid: &OnceLock<Pid>,
        prepare: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<Child> {
        let (program, arguments) =
            self.command.split_first().ok_or_else(|| self.cannot_run(&"no COMMAND was given after --"))?;
        let child = prepare(Command::new(program).args(arguments))
            .spawn()
            .map_err(|error| self.cannot_run(&error))?;
        pid.get_or_init(|| Pid::from_child(&child));
        Ok(child)
    }

    fn cannot_run(&self, cause: &dyn std::fmt::Display) -> crate::Error {
        let name = self.command.first().map_or("the server".into(), |program| program.to_string_lossy());
        InputError::Stopped { message: format!("cannot run {name}: {cause}"), fault: Fault::Input }.into()
    }
}

/// Passes this process's signals on to the child whose id is put into the returned cell. Until then they have their usual effect.
fn forward_signals() -> Arc<OnceLock<Pid>> {
    let child = Arc::new(OnceLock::new());
    let mut signals = SignalsInfo::<WithOrigin>::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])
        .expect("these signals can be caught");
    let known = child.clone();
    thread::spawn(move || {
        for origin in &mut signals {
            match known.get().zip(Signal::from_named_raw(origin.signal)) {
                // A terminal sends its Ctrl-C to the child too, and some programs take a second one for impatience.
                Some(_) if origin.process.is_none() && origin.signal != SIGHUP => {}
                Some((&pid, signal)) => _ = kill_process(pid, signal),
                None => _ = emulate_default_handler(origin.signal),
            }
        }
    });
    child
}

/// Returns the outcome of a command whose program has ended with `status`. A failure to record counts for more.
pub fn pass_on(status: ExitStatus, totals: &Totals) -> Outcome {
    match &totals.failure {
        Some(error) => Err(Failure::from(error.clone()).about("some calls could not be recorded")),
        None if status.success() => Ok(()),
        None => Err(Failure::Exited(status)),
    }
}
