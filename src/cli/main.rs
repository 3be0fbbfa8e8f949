//! The `stepseal` command: arguments in, library calls, text out.

mod annotate;
mod append;
mod archive;
mod backup;
mod change_text;
mod checkpoint;
mod compact;
mod config;
mod diff;
mod epochs;
mod explain;
mod export;
mod failure;
mod filters;
mod fork;
mod import;
mod init;
mod key;
mod log;
mod merge;
mod node_text;
mod operands;
mod output;
mod prove;
mod reading;
mod repair;
mod replay;
mod restore;
mod runs;
mod seal;
mod search;
mod show;
mod status;
mod tag;
mod trace;
mod verify;
mod writing;

use std::{
    path::PathBuf,
    process::ExitCode,
    sync::{Arc, atomic::AtomicBool},
};

use clap::{Parser, Subcommand};
use stepseal::{Log, Reader};

use self::{failure::Outcome, output::Output};

/// Bulk work frees each chunk on another thread than made it, and the system allocator pays for that in
/// page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An append-only Merkle log of what AI agents did and why.
#[derive(Parser)]
#[command(name = "stepseal", version, after_help = AFTER_HELP)]
struct Arguments {
    /// The log's folder [default: $STEPSEAL_LOG, or the nearest .stepseal folder upwards]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    log: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
A NODE is an id or a unique start of one, @INDEX, a key, a run (its head) or a tag.
A VKEY is a verifier key, or a file that holds one or more.
Exit status: 0 success, 1 a check failed or things differ, 2 bad usage or input, 3 anything else.";

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    Append(append::Append),
    Import(import::Import),
    Status(status::Status),
    Runs(runs::Runs),
    Log(log::ListNodes),
    Show(show::Show),
    Search(search::Search),
    /// List a node and all its causes, oldest first
    Trace(trace::Walk),
    /// List a node and all that depended on it, oldest first
    Impact(trace::Walk),
    Explain(explain::Explain),
    Diff(diff::Diff),
    Replay(replay::Replay),
    Fork(fork::Fork),
    Merge(merge::MergeRuns),
    Tag(tag::PlaceTag),
    Tags(tag::ListTags),
    Annotate(annotate::Annotate),
    Export(export::Export),
    Seal(seal::Seal),
    Epochs(epochs::Epochs),
    Checkpoint(checkpoint::PrintCheckpoint),
    Key(key::Key),
    Prove(prove::Prove),
    Verify(verify::Verify),
    Compact(compact::Compact),
    Archive(archive::Archive),
    Restore(restore::Restore),
    Backup(backup::Backup),
    Repair(repair::Repair),
    Config(config::Config),
}

fn main() -> ExitCode {
    // Past a file-size limit a write should fail with a message, and not end the process.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::new(AtomicBool::new(false)));
    let mut out = Output::new();
    let outcome = run(Arguments::parse(), &mut out);
    // What was printed before a failure comes out before its message.
    let flushed = out.flush();
    failure::report(outcome.and(flushed))
}

fn run(Arguments { log, command }: Arguments, out: &mut Output) -> Outcome {
    let named =
        log.or_else(|| std::env::var_os("STEPSEAL_LOG").filter(|dir| !dir.is_empty()).map(PathBuf::from));
    let log = &match (named, &command) {
        (Some(dir), _) => Log::at(dir),
        // Like `git init`, it makes one here even if there is one further up.
        (None, Command::Init(_)) => Log::at(stepseal::log::DEFAULT_FOLDER),
        (None, _) => Log::nearest(&std::env::current_dir().unwrap_or_default()),
    };
    match command {
        Command::Init(command) => command.run(log, out),
        Command::Append(command) => command.run(log, out),
        Command::Import(command) => command.run(log, out),
        Command::Status(command) => command.run(log, out),
        Command::Runs(command) => command.run(log, out),
        Command::Log(command) => command.run(log, out),
        Command::Show(command) => command.run(log, out),
        Command::Trace(command) => command.run(log, Reader::trace, out),
        Command::Impact(command) => command.run(log, Reader::impact, out),
        Command::Search(command) => command.run(log, out),
        Command::Explain(command) => command.run(log, out),
        Command::Diff(command) => command.run(log, out),
        Command::Replay(command) => command.run(log, out),
        Command::Fork(command) => command.run(log, out),
        Command::Merge(command) => command.run(log, out),
        Command::Tag(command) => command.run(log, out),
        Command::Tags(command) => command.run(log, out),
        Command::Annotate(command) => command.run(log, out),
        Command::Export(command) => command.run(log, out),
        Command::Seal(command) => command.run(log, out),
        Command::Epochs(command) => command.run(log, out),
        Command::Checkpoint(command) => command.run(log, out),
        Command::Key(command) => command.run(log, out),
        Command::Prove(command) => command.run(log, out),
        Command::Verify(command) => command.run(log, out),
        Command::Compact(command) => command.run(log, out),
        Command::Archive(command) => command.run(log, out),
        Command::Restore(command) => command.run(out),
        Command::Backup(command) => command.run(log, out),
        Command::Repair(command) => command.run(log),
        Command::Config(command) => command.run(log, out),
    }
}
