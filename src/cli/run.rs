//! Parsing a command line, and running its command.

use std::{
    ffi::OsString,
    sync::{Arc, atomic::AtomicBool},
};

use clap::CommandFactory;

use super::{
    arguments::{Arguments, Command},
    commands::trace,
    failure::{self, Failure, Outcome},
    help,
    logging::forward_events,
    notes::note,
    output::Output,
    place::Place,
    server_log::ServerLog,
};
use crate::service::Log;

/// Runs a `stepseal` command line, whose first word is the program's name, and returns its exit status: 0 for success,
/// 1 for a failed check or a difference, 2 for bad usage or input, and 3 for anything else.
///
/// If the words do not parse, or ask for help or the version, it prints a message and ends the process.
pub fn main(words: impl IntoIterator<Item = OsString>) -> u8 {
    // Past a file-size limit a write should fail with a message, and not end the process.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::new(AtomicBool::new(false)));
    let arguments = help::parse(words.into_iter().collect());
    let server_log = matches!(arguments.command, Command::Serve(_)).then(ServerLog::start);
    forward_events(|text, is_warning| {
        note(format_args!("{}{text}", if is_warning { "warning: " } else { "" }))
    });
    let mut out = Output::new();
    let outcome = run(arguments, &mut out);
    if let (Some(_), Err(Failure::Error { message, fault })) = (&server_log, &outcome) {
        tracing::warn!(error = message, "the server ended with an error");
        return failure::status_of(*fault);
    }
    drop(server_log);
    // What was printed before a failure comes out before its message.
    let flushed = out.flush();
    failure::report(outcome.and(flushed))
}

fn run(Arguments { whereabouts, command }: Arguments, out: &mut Output) -> Outcome {
    let place = &Place::new(whereabouts, || match command {
        // Like `git init`, `init` creates a log here even if a parent folder has one.
        Command::Init(_) => Log::at(crate::log::DEFAULT_FOLDER),
        _ => Log::nearest(&std::env::current_dir().unwrap_or_default()),
    })?;
    let outcome = dispatch(command, place, out);
    // Whatever went in is sealed, even if the command then failed.
    let closed = place.close_writer();
    outcome?;
    closed.map(drop)
}

fn dispatch(command: Command, place: &Place, out: &mut Output) -> Outcome {
    match command {
        Command::Init(command) => command.run(place.folder()?, out),
        Command::Append(command) => command.run(place, out),
        Command::Import(command) => command.run(place, out),
        Command::Record(command) => command.run(place, out),
        Command::Status(command) => command.run(place, out),
        Command::Runs(command) => command.run(place, out),
        Command::Stats(command) => command.run(place, out),
        Command::Log(command) => command.run(place, out),
        Command::Show(command) => command.run(place, out),
        Command::Trace(command) => command.run(place, trace::Direction::Causes, out),
        Command::Impact(command) => command.run(place, trace::Direction::Effects, out),
        Command::Ui(command) => command.run(place.folder()?, out),
        Command::Search(command) => command.run(place, out),
        Command::Explain(command) => command.run(place, out),
        Command::Diff(command) => command.run(place, out),
        Command::Replay(command) => command.run(place, out),
        Command::Fork(command) => command.run(place, out),
        Command::Merge(command) => command.run(place, out),
        Command::Tag(command) => command.run(place, out),
        Command::Tags(command) => command.run(place, out),
        Command::Annotate(command) => command.run(place, out),
        Command::Page(command) => command.run(place, out),
        Command::Snapshot(command) => command.run(place, out),
        Command::Snapshots(command) => command.run(place, out),
        Command::Bundle(command) => command.run(place, out),
        Command::Export(command) => command.run(place, out),
        Command::Seal(command) => command.run(place, out),
        Command::Epochs(command) => command.run(place, out),
        Command::Checkpoint(command) => command.run(place, out),
        Command::Key(command) => command.run(place, out),
        Command::Prove(command) => command.run(place, out),
        Command::Verify(command) => command.run(place, out),
        Command::Compact(command) => command.run(place.folder()?, out),
        Command::Archive(command) => command.run(place.folder()?, out),
        Command::Restore(command) => command.run(out),
        Command::Backup(command) => command.run(place.folder()?, out),
        Command::Repair(command) => command.run(place.folder()?),
        Command::Promote(command) => command.run(place.folder()?, out),
        Command::Migrate(command) => command.run(place.folder()?, out),
        Command::Erase(command) => command.run(place, out),
        Command::Prune(command) => command.run(place, out),
        Command::Hold(command) => command.run(place, out),
        Command::Config(command) => command.run(place, out),
        Command::Serve(command) => command.run(place.folder()?, out),
        Command::Token(command) => command.run(place, out),
        Command::Compare(command) => command.run(place, out),
        Command::Clone(command) => command.run(place, out),
        Command::Pull(command) => command.run(place, out),
        Command::Adopt(command) => command.run(place, out),
        Command::Sync(command) => command.run(place, out),
        Command::Cite(command) => command.run(place, out),
        Command::Monitor(command) => command.run(out),
        Command::Witness(command) => command.run(place, out),
        Command::Completions(command) => command.run(Arguments::command(), out),
        Command::Publish(command) => command.run(place, out),
    }
}
