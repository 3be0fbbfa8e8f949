use crate::{
    archive,
    cli::{failure::Outcome, output::Output, writing::Who},
    erasure,
    log::AgeOrOff,
    masking::Mask,
    service::Log,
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
        /// The new sealing interval, such as 1s or 5m, or off to seal only on request and on closing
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
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let archive =
            || log.archive_state().map(|archive| archive.map_or("none".into(), |archive| archive.url));
        let retention = || Ok::<_, crate::Error>(AgeOrOff(erasure::retention(&*log.reader()?)?));
        let timestamp = || log.timestamp_url().map(|url| url.unwrap_or("off".into()));
        let writers = || log.records_writers().map(|is_on| if is_on { "on" } else { "off" });
        match self.setting {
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
                out.line(format_args!("archive {}", archive()?))?;
                archive::other_urls(log)?
                    .iter()
                    .try_for_each(|url| out.line(format_args!("other-archive {url}")))?;
                print_masks(log, "mask ", out)
            }
        }
    }
}

fn print_masks(log: &Log, label: &str, out: &mut Output) -> Outcome {
    log.masks()?.into_iter().try_for_each(|Mask { name, pattern }| {
        out.line(format_args!(
            "{label}{name}{}",
            pattern.map(|pattern| format!(" {pattern}")).unwrap_or_default()
        ))
    })
}
