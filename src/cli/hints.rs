//! What to type next. The library's errors say what is wrong, and this adds the commands and options that help.

use crate::{
    error::{
        ArchiveError, ConsistencyError, ErasureError, Error, ExchangeError, Fault, FolderError, HistoryError,
        InputError, KeyError, LookupError, NetworkError, PageError, ProofError, RoleError, StandbyError,
    },
    ingest::ImportError,
    log::{
        identity::CopyMark,
        layout::{CONFIG, SPARE_CONFIG},
    },
    node::Invalid,
    repair::LostSetting,
    report::Caveat,
    segment::Remote,
    verify::VerifyError,
};

const SETTINGS_HINT: &str = "\n`stepseal repair` brings log.json back from its spare or, if that is lost too, with `--from COPY_OR_ARCHIVE`.";

/// Returns an error's message, followed by the command or option that helps, if one does.
pub fn explain(error: &Error) -> String {
    format!("{error}{}", hint(error))
}

/// Returns the error message of a failed append or import, followed by advice on how to resume it.
pub(super) fn explain_import(error: &ImportError) -> String {
    let hint =
        if error.is_name_taken() { "; import this one with `--as NAME`".into() } else { hint(&error.cause) };
    let resume = match (error.cause.fault(), error.nodes_in_log()) {
        _ if error.named_by_input => String::new(),
        (Fault::Input, 0) => String::new(),
        (Fault::Input, done) => {
            format!(" To go on without duplicates, mend it and append it again with `--skip {done}`.")
        }
        _ => {
            " Run `stepseal seal`, count them with `stepseal log`, and append it again with `--skip`.".into()
        }
    };
    format!("{}{hint}\n{}{resume}", error.headline(), error.outcome())
}

/// Returns a caveat's text, followed by the command or option that removes it.
pub(super) fn explain_caveat(caveat: Caveat) -> String {
    let hint = match caveat {
        Caveat::UnfinishedErasure => " `stepseal erase --finish` completes it.",
        Caveat::EvictedUnread => " To fetch and check the rest, give --deep.",
        Caveat::KeyFromLog => " To rule out a replaced log, give yours with --key.",
        Caveat::NoOldCheckpoint => {
            return format!("{} with --since.", caveat.to_string().trim_end_matches('.'));
        }
        Caveat::DamagedIndex => " `stepseal repair` does that now.",
        Caveat::UncheckedTimes => " Give --policy or --tsa-root.",
        Caveat::CitedKeyNotGiven => " Give the sender's with another --key.",
        Caveat::Unsealed => " `stepseal seal` signs them.",
        _ => "",
    };
    format!("{caveat}{hint}")
}

/// Returns the message about a setting that a repair could not recover, followed by the command that sets it again.
pub(super) fn explain_lost(lost: &LostSetting) -> String {
    let hint = match lost {
        LostSetting::LaterChanges(_) => "; `stepseal config` and `stepseal witness list` show them",
        LostSetting::Changeable(_) => "; set them again with `stepseal config` and `stepseal witness add`",
        LostSetting::Archive => " with `stepseal config archive URL`",
        LostSetting::ReplicaSource(_) => "",
        LostSetting::Role => "; if it was the primary, run `stepseal promote`",
    };
    format!("{lost}{hint}.")
}

fn hint(error: &Error) -> String {
    let hint = match error {
        Error::Damaged(damage) if damage.file.ends_with(CONFIG) => SETTINGS_HINT,
        Error::Folder(FolderError::NoLog(dir)) if dir.join(SPARE_CONFIG).exists() => SETTINGS_HINT,
        Error::Disk(error) if error.action == Remote::ABSENT => " with `stepseal config archive URL`",
        error if error.is_full_disk() => {
            "; if that is the log's disk, `stepseal archive URL --evict` and `stepseal prune` can free some of it"
        }
        Error::BadIndex { .. } => "; `stepseal repair` rebuilds it",
        Error::Invalid(Invalid::ChatField(_)) => "; for a chat history, use `stepseal import`",
        Error::Invalid(Invalid::NotJson) => "; for MessagePack nodes, use `stepseal append`",
        Error::Invalid(Invalid::UnknownFormat { has_nodes: true }) => {
            "; it looks like nodes, which `stepseal append` reads"
        }
        Error::Invalid(Invalid::UnknownFormat { has_nodes: false }) => "; `--format jsonl` takes any JSON",
        Error::Verify(VerifyError::BadKey(_)) => {
            "; `stepseal key` prints a log's, and `stepseal witness serve` a witness's"
        }
        Error::Verify(VerifyError::Unsigned | VerifyError::UnknownEraser) => " with `--key`",
        Error::Verify(VerifyError::NeedsOldCheckpoint(_)) => "; give it with `--since FILE`",
        Error::Verify(VerifyError::NeedsConsistencyProof) => {
            "; ask the log for `stepseal prove --since OLD --at THIS`, verify that since OLD, and then this since that"
        }
        Error::Folder(FolderError::NoLog(_)) => "; `stepseal init`, `append` or `import` creates one",
        Error::Folder(FolderError::Unfinished(_)) => {
            "; run the same `stepseal restore`, `backup` or `migrate` again"
        }
        Error::Key(KeyError::Missing(_)) => {
            "; bring it with `stepseal key import`, set STEPSEAL_KEY_DIR to its folder, or if it is lost for \
            good and this folder is the primary, go on under a new one with `stepseal key rotate`"
        }
        Error::Key(KeyError::LastCheckpointMissing(_)) => {
            "; if no other copy of this log has been written to, save the output of `stepseal checkpoint` there"
        }
        Error::Key(KeyError::Agent(_)) => {
            "; start the agent, set SSH_AUTH_SOCK, and add the key with `ssh-add`"
        }
        Error::Key(KeyError::AgentKeyChoice(_) | KeyError::AgentKeyUsed) => {
            "; make a key with `ssh-keygen -t ed25519`, add it with `ssh-add`, and give its comment or .pub file to `--ssh-agent`"
        }
        Error::Key(KeyError::SecretMissing(_)) => ", or bring it with `stepseal key import`",
        Error::Key(KeyError::BadExport(_)) => "; `stepseal key export` writes one",
        Error::Role(RoleError::Copy { reason, .. }) if *reason == CopyMark::Replaced.to_string() => {
            ". `stepseal pull URL --set-aside FILE` makes this folder a replica of the new one"
        }
        Error::Standby(StandbyError::Unconfirmed(_)) => {
            "\nWhatever was appended is kept. Any writer seals it once the store is back, as does `stepseal seal`."
        }
        Error::Standby(StandbyError::RolledBack(url)) => {
            return format!(
                "\nIf no other folder has been promoted, `stepseal config standby {url} --abandon` fills it again."
            );
        }
        Error::Standby(StandbyError::OtherWriter(url) | StandbyError::NoRecord(url)) => {
            return format!(
                "\nIf no other machine is writing the log, run `stepseal promote --from {url} --set-aside FILE`."
            );
        }
        Error::Standby(StandbyError::MustTakeOver(url)) => {
            return format!(", with `stepseal promote --from {url}`");
        }
        Error::Standby(StandbyError::NotSet) => "; `stepseal config standby URL` gives it one",
        Error::Standby(StandbyError::LacksKey(_)) => "; bring it with `stepseal key import`",
        Error::Standby(StandbyError::UnsignedNodes { .. }) => {
            "; name a file for them with `--set-aside FILE`"
        }
        Error::Standby(StandbyError::RotationNeedsExport) => "; give `--export FILE`",
        Error::Standby(StandbyError::BehindSigned { .. }) => {
            "\nStop the old primary, move the store's `head` away, and promote the newest copy with `--without standby`."
        }
        Error::Role(RoleError::Copy { .. }) => {
            ", or go on from here in a new log with `stepseal migrate NEW`. Only if the primary is lost for \
            good, `stepseal promote` makes this folder the primary"
        }
        Error::Role(RoleError::Replica(_)) => ". Only `stepseal pull` adds to a replica",
        Error::Role(RoleError::NotReplica(_)) => {
            "; `stepseal clone` makes one, as does `pull URL --set-aside FILE` of a former primary, and `stepseal adopt` takes in another log's nodes"
        }
        Error::Role(RoleError::NotPromoted(_)) => {
            "; to go on from it without affecting the primary, run `stepseal migrate NEW`. Only if it is the \
            primary, or is to replace a lost one, run `stepseal promote` first"
        }
        Error::Role(RoleError::WrittenElsewhere(_)) => {
            "; if it has moved here, run `stepseal snapshot` first"
        }
        Error::Role(RoleError::Unasked { name, .. }) => {
            return format!("\nIf it is gone for good, waive it with `--without {name}`.");
        }
        Error::Lookup(LookupError::NoNode(_)) => "; `stepseal log` lists them",
        Error::Lookup(LookupError::NoRun(_)) => "; `stepseal runs` lists them",
        Error::Lookup(LookupError::NoTag(_)) => "; `stepseal tags` lists them",
        Error::Lookup(LookupError::NoSnapshot(_)) => {
            "; `stepseal snapshots` lists them, each with its @INDEX"
        }
        Error::Lookup(LookupError::NoPage(_)) => "; `stepseal page list` lists them",
        Error::Lookup(LookupError::NoVersion { .. }) => "; `stepseal page history` lists those",
        Error::Lookup(LookupError::NoMask(_)) => "; `stepseal config mask` lists them",
        Error::Lookup(LookupError::NoWitness(_)) => "; `stepseal witness list` lists them",
        Error::Lookup(LookupError::NoPeer(_)) => "; `stepseal config peer` lists them",
        Error::Lookup(LookupError::NoToken) => "; `stepseal token list` lists them",
        Error::Proof(ProofError::InvalidSubject) => "; for a page, use `stepseal prove --page PATH`",
        Error::Proof(ProofError::RunPayloads) => "; a run's payloads go in `stepseal bundle`",
        Error::Proof(ProofError::NoSnapshotInCopy) => {
            "; run `stepseal snapshot` there and copy it again, or prove what is here with `stepseal bundle \
            --causes NODE`"
        }
        Error::Proof(ProofError::NotInSnapshot { .. }) => "; `stepseal prove --run` proves that",
        Error::Proof(ProofError::NothingToReveal) => " with `--reveal`",
        Error::Consistency(ConsistencyError::Behind { .. }) => {
            "; catch up with `stepseal repair --from NEWER_COPY_OR_ARCHIVE`, or use the newest copy. If there \
            is none, go on in a new log with `stepseal migrate NEW`"
        }
        Error::Consistency(ConsistencyError::Diverged(_)) => " with `stepseal migrate NEW`",
        Error::Archive(ArchiveError::Claimed { .. }) => {
            "; to go on apart from that one, run `stepseal migrate NEW`, or in a replica name another URL. Only \
            if this folder has taken its place, as after a move to another disk, run `stepseal promote`"
        }
        Error::History(HistoryError::NoMergeTarget(_)) => "; `stepseal fork` starts one",
        Error::Page(PageError::Conflict(_)) => {
            "; compare yours with `stepseal page get`, and settle it with `stepseal page put` or `stepseal page \
            rm`"
        }
        Error::Page(PageError::UnrecordedEdits(_)) => {
            "; record that with `stepseal page sync`, or move it away"
        }
        Error::Page(PageError::AbsentThen { .. }) => "; `stepseal page rm` removes one",
        Error::Erasure(ErasureError::Held { record, .. }) => {
            return format!(", which `stepseal show @{record}` explains");
        }
        Error::Erasure(ErasureError::Retained { .. }) => {
            "; to erase something urgent, such as a leaked key, give `erase` `--despite-retention`, which every audit will report"
        }
        Error::Erasure(ErasureError::ClockJumped { .. }) => {
            "; if the clock is right and the log was only idle, give `--confirm-clock`"
        }
        Error::Erasure(ErasureError::RunAsNode { head, .. }) => {
            return format!("; write `stepseal erase --run RUN` for the first, or `stepseal erase @{head}`");
        }
        Error::Erasure(ErasureError::Unfinished(_)) => {
            "\nOnce that is mended, run `stepseal erase --finish`; `stepseal config archive URL --forget` \
            forgets an earlier archive that is gone."
        }
        Error::Exchange(ExchangeError::WouldDecrypt(_)) => {
            "; adopt into a log made with `stepseal init --encrypt`, or give `--allow-unencrypted`"
        }
        Error::Exchange(ExchangeError::SourceNameTaken(_)) => " with `--as`",
        Error::Network(NetworkError::NeedsToken(_)) => "; give one with `--token` or STEPSEAL_TOKEN",
        Error::Network(NetworkError::NeedsFolder(_)) => ", or on a `stepseal clone`",
        Error::Network(NetworkError::WitnessSawOther(_)) => {
            "; a stale one catches up with `stepseal repair --from`"
        }
        Error::Network(NetworkError::WitnessLacksKey(_)) => "; give its operator what `stepseal key` prints",
        Error::Network(NetworkError::NeedsTls(_)) => {
            "; give `--tls-cert` and `--tls-key`, or `--behind-tls-proxy` if a proxy provides TLS"
        }
        Error::Input(InputError::NameTaken(_)) => "\nImport this one with `--as NAME`.",
        _ => "",
    };
    hint.into()
}
