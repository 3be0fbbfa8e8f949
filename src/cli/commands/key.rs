use crate::{cli::output_file::OutputFile, verify::VerifierKey};
use std::{
    fs::{File, Permissions},
    io::{self, IsTerminal, Write},
    os::{
        fd::AsFd,
        unix::fs::{OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use crate::{
    cli::{
        agent::AgentOption,
        failure::{Failure, Outcome},
        notes::note,
        operands,
        output::Output,
        place::Place,
        writing::announce_key,
    },
    disk::DiskError,
    ingest::Input,
    keys::{self, RotateOptions},
    service::Log,
    standby,
};

/// Print the verifier key, which is public and all that an auditor needs; or move or replace the signing key
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Key {
    /// Print every key that the log has had, oldest first
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: OutputFile,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Switch the log to a new signing key, even if the old one is lost, and print the new verifier key
    Rotate {
        /// Refuse if the log does not extend the checkpoint in this file
        #[arg(long, value_name = "OLD_CHECKPOINT")]
        since: Option<PathBuf>,
        /// Write the new signing key to this new file before the log commits to it, as a log with a standby store needs
        #[arg(long, value_name = "FILE")]
        export: Option<PathBuf>,
        #[command(flatten)]
        agent: AgentOption,
    },
    /// Write out the secret signing key, with the last checkpoint that it signed
    Export {
        /// A new file to write the signing key to, or - for standard output
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// Put an exported signing key in this machine's key folder, and print its verifier key
    Import {
        /// The file that `key export` wrote, or - for standard input
        #[arg(default_value = "-")]
        file: PathBuf,
    },
}

impl Key {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let keys = match (self.action, place.local()) {
            (Some(action), _) => return action.run(place.folder()?, out),
            (None, _) if self.all => place.keys()?,
            (None, Some(log)) => vec![log.key()?],
            (None, None) => Vec::from_iter(place.keys()?.pop()),
        };
        let is_keys =
            |file: &[u8]| str::from_utf8(file).is_ok_and(|text| VerifierKey::parse_all(text).is_ok());
        self.output.check(is_keys, "verifier key")?;
        self.output.write_lines(out, &keys.iter().map(|key| format!("{key}\n")).collect::<String>())
    }
}

impl Action {
    fn run(self, log: &Log, out: &mut Output) -> Outcome {
        match self {
            Self::Rotate { since, export, agent } => {
                let since = since.as_deref().map(operands::checkpoint).transpose()?;
                if let Some(file) = &export {
                    check_export_target(log, file)?;
                }
                let store = |secret: &str| export.iter().try_for_each(|file| export_to(file, secret));
                let agent_key = agent.key(log)?;
                let options = RotateOptions {
                    agent_key: agent_key.as_ref(),
                    since: since.as_ref(),
                    export: if export.is_some() { Some(&store) } else { None },
                };
                let rotated = keys::rotate_with(log, &options)?;
                if let Some(file) = &export {
                    note(format_args!(
                        "Run `stepseal key import {}` now on each machine that may take over.",
                        file.display()
                    ));
                }
                note(format_args!(
                    "Epoch {} is signed by a new key. Give its verifier key to all who check this log.",
                    rotated.epoch.number
                ));
                announce_key(log)?;
                note(format_args!("What was signed before still verifies with {}.", rotated.old_key));
                out.line(rotated.key)
            }
            Self::Export { file } => {
                check_export_target(log, &file)?;
                export_to(&file, &keys::export(log)?)?;
                note(match standby::url(log)? {
                    Some(_) => "Keep this secret.",
                    None => {
                        "Keep this secret. Write to the log on one machine only: two that share a key fork it."
                    }
                });
                Ok(())
            }
            Self::Import { file } => {
                let input = Input::open(&file)?;
                let name = input.name().to_owned();
                let key = keys::import(log, &input.read_evidence()?)
                    .map_err(|error| Failure::from(error).about(name))?;
                note(
                    "Imported the signing key. If a copy here is to replace the primary, run `stepseal promote`, with `--from` if the log has a standby store.",
                );
                out.line(key)
            }
        }
    }
}

/// Refuses to export a signing key into the log's folder, over another file, or to a terminal.
fn check_export_target(log: &Log, file: &Path) -> Outcome {
    let refusal = match file == "-" {
        true if io::stdout().is_terminal() => {
            "the signing key is secret; name a file for it, or pipe it".into()
        }
        false if log.contains(file) => {
            "the key must stay outside the log, or handing over the log would hand it over".into()
        }
        false if file.symlink_metadata().is_ok() => {
            format!("{} is there already; name a new file", file.display())
        }
        _ => return Ok(()),
    };
    Err(Failure::usage(refusal))
}

fn export_to(file: &Path, secret: &str) -> crate::Result<()> {
    Ok(write_secret(file, secret).map_err(DiskError::at("write", file))?)
}

/// Writes a secret to a new file that only its owner can read, or to standard output for `-`. A file that the shell
/// made for `>` is readable by all, so its mode is changed before the secret is written.
fn write_secret(path: &Path, secret: &str) -> io::Result<()> {
    let mut file = match path == "-" {
        true => io::stdout().as_fd().try_clone_to_owned()?.into(),
        false => File::options().write(true).create_new(true).mode(0o600).open(path)?,
    };
    if !file.metadata()?.is_file() {
        return file.write_all(secret.as_bytes());
    }
    file.set_permissions(Permissions::from_mode(0o600))?;
    file.write_all(secret.as_bytes())?;
    file.sync_all()
}
