use std::{
    fs::{File, Permissions},
    io::{self, IsTerminal, Write},
    os::{
        fd::AsFd,
        unix::fs::{OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use stepseal::{Log, import::Input, log::Fault};

use crate::{
    failure::{Failure, Outcome},
    output::{Output, note},
};

/// Print the verifier key, which is public and all that an auditor needs; or move the signing key
#[derive(clap::Args)]
pub struct Key {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write out the secret signing key, with the last checkpoint that it signed
    Export {
        /// A new file, or - for standard output
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// Put an exported signing key in this machine's key folder, and print its verifier key
    Import {
        /// What `key export` wrote, or - for standard input
        #[arg(default_value = "-")]
        file: PathBuf,
    },
}

impl Key {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        match self.action {
            None => out.line(log.key()?),
            Some(Action::Export { file }) if file == Path::new("-") && io::stdout().is_terminal() => {
                Err(Failure::usage("the signing key is secret; name a file for it, or pipe it"))
            }
            Some(Action::Export { file }) => {
                write_secret(&file, &log.export_key()?).map_err(|error| Failure::Error {
                    message: format!("cannot write {}: {error}", file.display()),
                    fault: if error.kind() == io::ErrorKind::AlreadyExists {
                        Fault::Input
                    } else {
                        Fault::System
                    },
                })?;
                note("Keep this secret. Write to the log on one machine only: two that share a key fork it.");
                Ok(())
            }
            Some(Action::Import { file }) => {
                let input = Input::open(&file)?;
                let name = input.name().to_owned();
                let key = log
                    .import_key(&input.read_evidence()?)
                    .map_err(|error| Failure::from(error).about(name))?;
                note("Imported the signing key. Stop writing to the log on the machine that it came from.");
                out.line(key)
            }
        }
    }
}

/// A file that the shell made for `>` is readable by all, so that is changed before the secret goes in.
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
