//! Creating and revoking tokens, and keeping the log's records of them in step with their files.

use std::collections::BTreeSet;

use super::{
    rights::TokenRole,
    store::{self, NewToken, Token},
};
use crate::{
    disk::{Lock, interface::Access},
    error::{Error, KeyError, Result, SettingError},
    log::{FolderWriter, Location, Role, folder::Folder, layout::LOCK_TOKENS},
    node::{
        Step,
        token_record::{CREATED, REVOKED, RUN_SUFFIX, TokenRecord},
    },
    segment::Source,
};

/// Creates a token, stores its hash and, if the log records writers, appends a record of it through `writer`, or else
/// through a writer of its own. It fails if the token's roles, name or agents are not valid.
pub(crate) fn create(
    log: &Location,
    writer: Option<&FolderWriter>,
    roles: &[TokenRole],
    name: Option<&str>,
    agents: &[String],
) -> Result<NewToken> {
    let folder = log.folder()?;
    let (new, stored) = store::draw(&folder, roles, name, agents)?;
    if let Some(name) = name.filter(|_| folder.config.writers == Some(true)) {
        folder.masks()?.check_name("name", name)?;
    }
    if !agents.is_empty() && folder.config.writers.is_none() {
        // A server of format 1 would not hold the token to its agents.
        folder.change_config(|config| config.writers = Some(false))?;
    }
    let _lock = lock(&folder)?;
    store::save(&folder, &stored)?;
    // Nobody has the token yet, so it writes nothing before its record.
    match record_locked(log, writer).and_then(|()| update_standby(log, writer)) {
        Ok(()) => Ok(new),
        Err(error) => store::remove(&folder, &new.id).and(Err(error)),
    }
}

/// Revokes a token, given the token or its id, and returns its description. It fails if there is no such token. If only
/// recording that fails, the token is revoked all the same, and the next change or server records it. It also fails, with the
/// token revoked in this folder, if the log's standby store cannot be told.
pub(crate) fn revoke(log: &Location, writer: Option<&FolderWriter>, token: &str) -> Result<Token> {
    let folder = log.folder()?;
    let _lock = lock(&folder)?;
    let revoked = store::remove(&folder, token);
    if revoked.is_ok()
        && let Err(error) = record_locked(log, writer)
    {
        crate::error::warn("the token is revoked, but the log has no record of that yet", &error);
    }
    // This may be a second attempt, after one that did not reach the standby store.
    update_standby(log, writer)?;
    revoked
}

fn update_standby(log: &Location, writer: Option<&FolderWriter>) -> Result<()> {
    writer.map_or_else(|| log.update_standby(), FolderWriter::update_standby)
}

/// Sets whether a server records which token wrote each node. Verifiers of format 1 cannot check such nodes.
///
/// It fails for a reproducible log, or if the settings or the records of the existing tokens cannot be written.
pub fn record_writers(log: &Location, is_on: bool) -> Result<()> {
    let folder = log.folder()?;
    if is_on && folder.config.reproducible {
        return Err(SettingError::WritersInReproducible.into());
    }
    if is_on || folder.config.writers.is_some() {
        folder.change_config(|config| config.writers = Some(is_on))?;
    }
    record(log, None)?;
    log.update_standby()
}

/// Appends the records that are missing: of tokens from before the log recorded writers or this folder was promoted, and
/// of the revocation of tokens whose files are gone.
pub(crate) fn record(log: &Location, writer: Option<&FolderWriter>) -> Result<()> {
    let _lock = lock(&*log.folder()?)?;
    record_locked(log, writer)
}

/// Fails if a name that a person claims would pass for the id of a token, as in `token 1f3a`.
pub fn check_not_token(by: &str) -> Result<()> {
    let by = by.to_lowercase();
    let is_id = |rest: &str| {
        rest.trim_start_matches([' ', '\u{a0}', ':']).bytes().take_while(u8::is_ascii_hexdigit).count() >= 4
    };
    if by.split("token").skip(1).any(is_id) { Err(SettingError::ImitatesToken.into()) } else { Ok(()) }
}

fn lock(folder: &Folder) -> Result<Lock> {
    Ok(folder.files.open(&folder.path(LOCK_TOKENS), Access::Create)?.lock()?)
}

fn record_locked(log: &Location, writer: Option<&FolderWriter>) -> Result<()> {
    let folder = log.folder()?;
    let is_on = folder.config.writers == Some(true) && folder.role()? == Role::Primary;
    let tokens = store::all_stored(&folder)?;
    if is_on {
        let records = missing_records(log, &Vec::from_iter(tokens.iter().map(|stored| &stored.about)))?;
        match writer {
            _ if records.is_empty() => {}
            Some(writer) => _ = writer.commit(records)?,
            None => match log.writer() {
                // Such a folder is served for reading only, and gets its records once it is served for writing.
                Err(Error::Key(KeyError::Missing(_) | KeyError::SecretMissing(_))) => return Ok(()),
                writer => {
                    let writer = writer?;
                    writer.commit(records)?;
                    writer.close()?;
                }
            },
        }
    }
    for mut stored in tokens.into_iter().filter(|stored| stored.is_writer != is_on) {
        stored.is_writer = is_on;
        store::save(&folder, &stored)?;
    }
    Ok(())
}

fn missing_records(log: &Location, tokens: &[&Token]) -> Result<Vec<Step<'static>>> {
    let reader = log.reader()?;
    let folder = &reader.folder;
    let run = format!("{}{RUN_SUFFIX}", folder.own_run);
    let mut recorded = BTreeSet::new();
    for link in reader.with_view(|view| view.links_at(view.members_of(Source::LOCAL, &run)?))? {
        match TokenRecord::read(&link.header, &folder.own_run) {
            Some(record) if record.is_revocation => recorded.remove(record.id),
            Some(record) => recorded.insert(record.id.to_owned()),
            None => continue,
        };
    }
    let step =
        |kind, record: TokenRecord<'_>| folder.bare_record(kind, run.clone(), None).within(record.spelled());
    let mut records = Vec::new();
    for Token { id, roles, name, agents, .. } in tokens.iter().filter(|token| !recorded.remove(&token.id)) {
        let roles = roles.iter().map(|role| role.name()).collect();
        let agents = agents.iter().map(String::as_str).collect();
        let mut record = step(CREATED, TokenRecord { id, is_revocation: false, roles, agents });
        record.header.name = name.clone().map(Into::into);
        records.push(record);
    }
    for id in &recorded {
        records.push(step(
            REVOKED,
            TokenRecord { id, is_revocation: true, roles: Vec::new(), agents: Vec::new() },
        ));
    }
    Ok(records)
}
