use crate::{
    archive,
    cli::{failure::Outcome, notes::note, operands::Keys, output::Output, place::Place, writing::Who},
    erasure,
    exchange::peers::{self, KnownPeer},
    http::is_url,
    log::AgeOrOff,
    masking::Mask,
    service::Log,
    standby::{self, Leave},
    tokens, witness,
};

/// Print or change a setting of the log
#[derive(clap::Args)]
pub struct Config {
    #[command(subcommand)]
    setting: Option<Setting>,
}

#[derive(clap::Subcommand)]
enum Setting {
    /// Print or set how soon after an append writers seal the log and ask the witnesses to cosign
    SealEvery {
        /// The new sealing interval, such as 1s or 5m, or off to seal only on request, on closing, and when a segment ends
        #[arg(value_name = "AGE|off")]
        value: Option<AgeOrOff>,
    },
    /// Print or set how long after a segment is closed writers compact it automatically
    CompactAfter {
        /// The new delay before compaction, such as 0s, 12h or 30d, or off to never compact automatically
        #[arg(value_name = "AGE|off")]
        value: Option<AgeOrOff>,
    },
    /// Print or set the age below which `erase` and `prune` refuse a node; each change is recorded in the log
    Retain {
        /// The new retention period, such as 180d or 2557d, or off for none
        #[arg(value_name = "AGE|off", value_parser = AgeOrOff::parse_unambiguous)]
        value: Option<AgeOrOff>,
        #[command(flatten)]
        who: Who,
    },
    /// Print or set the RFC 3161 authority that dates the log's checkpoints, once in each hour in which it grows
    Timestamp {
        /// The authority's URL, or off for none
        #[arg(value_name = "URL|off")]
        url: Option<String>,
    },
    /// Print or set whether the server records which token wrote each node, which a verifier of format 1 cannot check
    Writers {
        /// Whether to record writers from now on
        #[arg(value_parser = ["on", "off"])]
        value: Option<String>,
    },
    /// Print or set the location of the log's archive; changing it copies nothing
    Archive {
        /// The archive's location: a folder, or s3://BUCKET/PREFIX
        url: Option<String>,
        /// Forget the earlier archive at URL, which no longer exists, so that erasures stop looking there
        #[arg(long, requires = "url")]
        forget: bool,
    },
    /// Print or set the store that gets every commit before it is signed, so that `promote --from` can take over
    Standby {
        /// The store's location: a folder, or s3://BUCKET/PREFIX; or off for none
        #[arg(value_name = "URL|off")]
        url: Option<String>,
        /// Do not close the present store, since it is lost or was rolled back; a takeover from it would fork the log
        #[arg(long, requires = "url")]
        abandon: bool,
    },
    /// List, add or remove the logs that `sync` adopts from; a token given now is kept in the key folder
    #[command(mut_arg("key", |key| key.help("The peer's verifier key, or a file of them")))]
    Peer {
        /// The peer's name, which prefixes the runs and keys that are adopted from it [default: list the peers]
        name: Option<String>,
        /// The peer's folder, or its servers' URLs with commas between them; a server requires an audit token
        url: Option<String>,
        #[command(flatten)]
        keys: Keys,
        /// Adopt from the peer even if it is encrypted and this log is not
        #[arg(long, requires = "url")]
        allow_unencrypted: bool,
        /// Remove the peer with this name; what was adopted from it stays
        #[arg(long, requires = "name", conflicts_with = "url")]
        remove: bool,
    },
    /// List, add or remove the masking rules, which replace text in new nodes before they are hashed and stored
    Mask {
        /// The masking rule: credentials, emails, cards, or a name for your own pattern [default: list the rules]
        name: Option<String>,
        /// The regular expression to mask; if it has a group called `secret`, only that group is replaced
        #[arg(allow_hyphen_values = true)]
        pattern: Option<String>,
        /// Remove the masking rule with this name
        #[arg(long, requires = "name", conflicts_with = "pattern")]
        remove: bool,
    },
}

impl Config {
    pub fn run(self, place: &Place, out: &mut Output) -> Outcome {
        let log = place.folder()?;
        let archive =
            || log.archive_state().map(|archive| archive.map_or("none".into(), |archive| archive.url));
        let retention = || Ok::<_, crate::Error>(AgeOrOff(erasure::retention(&*log.reader()?)?));
        let timestamp = || log.timestamp_url().map(|url| url.unwrap_or("off".into()));
        let writers = || log.records_writers().map(|is_on| if is_on { "on" } else { "off" });
        let standby = || standby::url(log).map(|url| url.unwrap_or("off".into()));
        match self.setting {
            Some(Setting::Standby { url: Some(url), abandon }) => set_standby(log, &url, abandon),
            Some(Setting::Peer { name: Some(name), url: Some(url), keys, allow_unencrypted, .. }) => {
                let token = place.token_for(&url).filter(|_| is_url(&url));
                let peer = KnownPeer { name, url, keys: keys.required("a peer")?, allow_unencrypted };
                Ok(peers::add(log, peer, token.as_deref())?)
            }
            Some(Setting::Peer { name: Some(name), remove: true, .. }) => Ok(peers::remove(log, &name)?),
            Some(Setting::Peer { name: Some(name), .. }) => print_peers(&[peers::find(log, &name)?], "", out),
            Some(Setting::Peer { name: None, .. }) => print_peers(&peers::list(log)?, "", out),
            Some(Setting::Standby { url: None, .. }) => out.line(standby()?),
            Some(Setting::SealEvery { value: Some(age) }) => Ok(log.set_seal_every(age.0)?),
            Some(Setting::SealEvery { value: None }) => out.line(AgeOrOff(log.seal_every()?)),
            Some(Setting::CompactAfter { value: Some(age) }) => Ok(log.set_compact_after(age.0)?),
            Some(Setting::CompactAfter { value: None }) => out.line(AgeOrOff(log.compact_after()?)),
            Some(Setting::Retain { value: Some(age), who }) => {
                let writer = log.writer()?;
                erasure::set_retention(&writer, age.0, Some(&who.name()))?;
                Ok(writer.close().map(drop)?)
            }
            Some(Setting::Retain { value: None, .. }) => out.line(format_args!("{:#}", retention()?)),
            Some(Setting::Timestamp { url: Some(url) }) => {
                Ok(witness::set_timestamp_url(log, Some(&*url).filter(|&url| url != "off"))?)
            }
            Some(Setting::Timestamp { url: None }) => out.line(timestamp()?),
            Some(Setting::Writers { value: Some(value) }) => Ok(tokens::record_writers(log, value == "on")?),
            Some(Setting::Writers { value: None }) => out.line(writers()?),
            Some(Setting::Archive { url: Some(url), forget: true }) => Ok(archive::forget(log, &url)?),
            Some(Setting::Archive { url: Some(url), .. }) => Ok(archive::set_url(log, &url)?),
            Some(Setting::Archive { url: None, .. }) => out.line(archive()?),
            Some(Setting::Mask { name: Some(name), remove: true, .. }) => Ok(log.remove_mask(&name)?),
            Some(Setting::Mask { name: Some(name), pattern, .. }) => {
                Ok(log.add_mask(Mask { name, pattern })?)
            }
            Some(Setting::Mask { name: None, .. }) => print_masks(log, "", out),
            None => {
                out.line(format_args!("seal-every {}", AgeOrOff(log.seal_every()?)))?;
                out.line(format_args!("compact-after {}", AgeOrOff(log.compact_after()?)))?;
                out.line(format_args!("retain {:#}", retention()?))?;
                out.line(format_args!("timestamp {}", timestamp()?))?;
                out.line(format_args!("writers {}", writers()?))?;
                out.line(format_args!("standby {}", standby()?))?;
                out.line(format_args!("archive {}", archive()?))?;
                archive::other_urls(log)?
                    .iter()
                    .try_for_each(|url| out.line(format_args!("other-archive {url}")))?;
                print_peers(&peers::list(log)?, "peer ", out)?;
                print_masks(log, "mask ", out)
            }
        }
    }
}

fn set_standby(log: &Log, url: &str, abandon: bool) -> Outcome {
    let old = standby::url(log)?;
    let leave = if abandon { Leave::Abandoned } else { Leave::AfterClosing };
    standby::set_url(log, Some(url).filter(|&url| url != "off"), leave)?;
    let new = standby::url(log)?;
    if let Some((new, archive)) = new.as_ref().zip(log.archive_state()?) {
        note(format_args!("The log now seals through {new}, and its closed segments go to {}.", archive.url));
        note("A machine that is to take over needs the signing key: `stepseal key export` writes it out.");
    }
    if let Some(old) = old.filter(|old| abandon && Some(old) != new.as_ref()) {
        note(format_args!(
            "warning: if {old} comes back, delete the objects directly in it. Erasures no longer reach them, and a takeover from them would fork the log."
        ));
    }
    Ok(())
}

fn print_peers(peers: &[KnownPeer], label: &str, out: &mut Output) -> Outcome {
    peers.iter().try_for_each(|KnownPeer { name, url, keys, .. }| {
        let keys: String = keys.iter().map(|key| format!(" {key}")).collect();
        out.line(format_args!("{label}{name} {url}{keys}"))
    })
}

fn print_masks(log: &Log, label: &str, out: &mut Output) -> Outcome {
    log.masks()?.into_iter().try_for_each(|Mask { name, pattern }| {
        out.line(format_args!(
            "{label}{name}{}",
            pattern.map(|pattern| format!(" {pattern}")).unwrap_or_default()
        ))
    })
}
