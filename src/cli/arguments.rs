//! The commands and the options that they all take.

use clap::{Parser, Subcommand};

use super::{
    commands::{
        adopt, annotate, append, archive, backup, bundle, checkpoint, cite, compact, compare, completions,
        config, diff, epochs, erase, explain, export, fork, hold, import, init, key, log, merge, migrate,
        monitor, page, promote, prove, publish, record, repair, replay, replica, restore, runs, seal, search,
        serve, show, snapshot, stats, status, sync, tag, token, trace, ui, verify, witness,
    },
    place::LogOptions,
};

/// An append-only Merkle log of what AI agents did and why.
#[derive(Parser)]
#[command(name = "stepseal", version)]
pub(super) struct Arguments {
    #[command(flatten)]
    pub(super) whereabouts: LogOptions,
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    Init(init::Init),
    Append(append::Append),
    Import(import::Import),
    Record(record::Record),
    Status(status::Status),
    Runs(runs::Runs),
    Stats(stats::Stats),
    Log(log::ListNodes),
    Show(show::Show),
    Ui(ui::Ui),
    Search(search::Search),
    /// List a node and all its causes, oldest first
    Trace(trace::Walk),
    /// List a node and every node that depends on it, oldest first
    Impact(trace::Walk),
    Explain(explain::Explain),
    Diff(diff::Diff),
    Replay(replay::Replay),
    Fork(fork::Fork),
    Merge(merge::MergeRuns),
    Tag(tag::PlaceTag),
    Tags(tag::ListTags),
    Annotate(annotate::Annotate),
    #[command(subcommand)]
    Page(page::Pages),
    Snapshot(snapshot::Take),
    Snapshots(snapshot::List),
    Export(export::Export),
    Seal(seal::Seal),
    Epochs(epochs::Epochs),
    Checkpoint(checkpoint::PrintCheckpoint),
    Key(key::Key),
    Prove(prove::Prove),
    Bundle(bundle::Bundle),
    Verify(verify::Verify),
    Compact(compact::Compact),
    Archive(archive::Archive),
    Restore(restore::Restore),
    Backup(backup::Backup),
    Repair(repair::Repair),
    Promote(promote::Promote),
    Migrate(migrate::Migrate),
    Erase(erase::Erase),
    Prune(erase::Prune),
    Hold(hold::Hold),
    Config(config::Config),
    Serve(serve::Serve),
    #[command(subcommand)]
    Token(token::Tokens),
    Compare(compare::Compare),
    Clone(replica::CloneLog),
    Pull(replica::Pull),
    Adopt(adopt::Adopt),
    Sync(sync::SyncPeers),
    Cite(cite::Cite),
    Monitor(monitor::Monitor),
    #[command(subcommand)]
    Witness(witness::Witnesses),
    Publish(publish::Publish),
    Completions(completions::Completions),
}
