use crate::{
    archive,
    cli::{failure::Outcome, output::Output, writing::Who},
    erasure,
    log::AgeOrOff,
    masking::Mask,
    service::Log,
};

/// Print or change a setting of the log
#[derive(clap::Args)]
pub struct Config {
    #[command(subcommand)]
    setting: Option<Setting>,
}

#[derive(clap::Subcommand)]
enum Setting {
    /// How soon after an append writers seal it and ask the witnesses
    SealEvery {
        /// Such as 1s or 5m, or off to seal only on request and on closing
        #[arg(value_name = "AGE|off")]
        value: Option<AgeOrOff>,
    },
    /// How long after it is closed writers compact a segment by themselves
    CompactAfter {
        /// Such as 0s, 12h or 30d, or off
        #[arg(value_name = "AGE|off")]
        value: Option<AgeOrOff>,
    },
    /// The age before which `erase` and `prune` refuse a node; each change is recorded in the log
    Retain {
        /// Such as 180d or 2557d, or off
        #[arg(value_name = "AGE|off", value_parser = AgeOrOff::parse_unambiguous)]
        value: Option<AgeOrOff>,
        #[command(flatten)]
        who: Who,
    },
    /// Where the log's archive is; changing this copies nothing
    Archive {
        /// A folder, or s3://BUCKET/PREFIX
        url: Option<String>,
        /// It is an earlier archive that is gone, so erasures need not look there
        #[arg(long, requires = "url")]
        forget: bool,
    },
    /// What is replaced in new nodes before they are hashed and stored
    Mask {
        /// credentials, emails or cards, or a name for your own pattern [default: list the rules]
        name: Option<String>,
        /// A regular expression; if it has a group called `secret`, only that is replaced
        #[arg(allow_hyphen_values = true)]
        pattern: Option<String>,
        /// Stop masking this
        #[arg(long, requires = "name", conflicts_with = "pattern")]
        remove: bool,
    },
}

impl Config {
    pub fn run(self, log: &Log, out: &mut Output) -> Outcome {
        let archive =
            || log.archive_state().map(|archive| archive.map_or("none".into(), |archive| archive.url));
        let retention = || Ok::<_, crate::Error>(AgeOrOff(erasure::retention(&*log.reader()?)?));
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
