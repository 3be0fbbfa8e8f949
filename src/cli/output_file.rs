//! Writing a result to a file that the user names.

use std::{
    fs,
    io::{self, BufWriter, IsTerminal, Read, Seek, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use indicatif::HumanBytes;

use super::{
    failure::{Failure, Outcome},
    notes::note,
    output::Output,
};
use crate::{error::Fault, node::printable};

/// The `-o` option of every command that writes evidence or an export.
#[derive(clap::Args)]
pub struct OutputFile {
    /// The file to write; it replaces only an earlier file of the same sort [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl OutputFile {
    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|file| *file != "-")
    }

    /// Fails if the file may not be overwritten, as [`check_replaceable`] says.
    pub fn check(&self, is_start: fn(&[u8]) -> bool, sort: &str) -> Outcome {
        self.path().map_or(Ok(()), |file| check_replaceable(file, is_start, sort))
    }

    /// Fails if `what`, which is not text, would go to a terminal.
    pub fn check_binary(&self, what: &str) -> Outcome {
        match self.path().is_none() && io::stdout().is_terminal() {
            true => Err(Failure::usage(format!("{what} is not text; name a file for it with `-o FILE`"))),
            false => Ok(()),
        }
    }

    /// Calls `fill` with the file, or else with standard output.
    pub fn write(&self, out: &mut Output, fill: impl FnOnce(&mut dyn Write) -> Outcome) -> Outcome {
        match self.path() {
            Some(file) => save(file, fill),
            None => fill(out),
        }
    }

    /// Writes lines that may have come from a server, with anything that could act on a terminal escaped.
    pub fn write_lines(&self, out: &mut Output, text: &str) -> Outcome {
        self.write(out, |out| Ok(text.lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?))
    }
}

/// Fails if `file` has contents whose start `is_start` does not accept, so that only an earlier file of the same sort is
/// overwritten. Otherwise, swapping two arguments could destroy a key or the evidence.
pub fn check_replaceable(file: &Path, is_start: fn(&[u8]) -> bool, sort: &str) -> Outcome {
    let mut found = Vec::new();
    if file.is_file() {
        fs::File::open(file).and_then(|file| file.take(64 << 10).read_to_end(&mut found)).map_err(
            |error| {
                Failure::usage(format!("cannot tell if {} is an earlier {sort}: {error}", file.display()))
            },
        )?;
    }
    match found.is_empty() || is_start(&found) {
        true => Ok(()),
        false => Err(Failure::usage(format!(
            "{} is there already, and is no {sort}; name another file",
            file.display()
        ))),
    }
}

/// Writes a file that the user has named, and reports its size on standard error. An earlier file is replaced only once the new
/// one is whole.
pub fn save(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Outcome) -> Outcome {
    let failed = |error: io::Error| Failure::Error {
        message: format!("cannot write {}: {error}", path.display()),
        fault: Fault::System,
    };
    let write_to = |mut file: &fs::File| {
        let mut out = BufWriter::with_capacity(64 << 10, file);
        fill(&mut out)?;
        out.flush().map_err(failed)?;
        Outcome::Ok(file.stream_position().ok())
    };
    // A device, a pipe or a link is written in place.
    let bytes = if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        write_to(&fs::File::create(path).map_err(failed)?)?
    } else {
        let permissions =
            path.metadata().map_or(fs::Permissions::from_mode(0o666), |earlier| earlier.permissions());
        let draft = tempfile::Builder::new().permissions(permissions).tempfile_in(path.with_file_name("."));
        let draft = draft.map_err(failed)?;
        let bytes = write_to(draft.as_file())?;
        draft.persist(path).map_err(|error| failed(error.error))?;
        bytes
    };
    if let Some(bytes) = bytes {
        note(format_args!("Wrote {} to {}.", HumanBytes(bytes), path.display()));
    }
    Ok(())
}
