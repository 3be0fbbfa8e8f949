//! Which logs and how many witnesses a verifier demands: c2sp.org/tlog-policy.

use std::{collections::HashMap, str::FromStr};

use super::{
    checkpoint::Checkpoint,
    cosignature::{Cosignature, WitnessKey},
    error::VerifyError,
    key::VerifierKey,
};

const MAX_DEFINITIONS: usize = 1024;

/// A verifier's policy: the trusted logs, the known witnesses, and the quorum of witnesses that must cosign.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    logs: Vec<VerifierKey>,
    /// The witnesses and groups. A group refers only to members that come before it.
    members: Vec<Member>,
    quorum: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Member {
    Witness(Box<WitnessKey>),
    Group { needed: usize, of: Vec<usize> },
}

impl Policy {
    /// Returns the keys of the logs that the policy trusts.
    pub fn logs(&self) -> &[VerifierKey] {
        &self.logs
    }

    /// Checks the checkpoint's cosignatures, and returns those of the policy's witnesses. It fails if one of those
    /// cosignatures is wrong, or if the quorum is not met. Use [`Checkpoint::verify`] to check the log's own signature.
    pub fn check(&self, checkpoint: &Checkpoint) -> Result<Vec<Cosignature>, VerifyError> {
        let mut found = Vec::new();
        let mut has_cosigned = Vec::<bool>::new();
        for member in &self.members {
            let cosigned = match member {
                Member::Witness(key) => checkpoint.cosignature(key)?.map(|own| found.push(own)).is_some(),
                Member::Group { needed, of } => {
                    of.iter().filter(|&&member| has_cosigned[member]).count() >= *needed
                }
            };
            has_cosigned.push(cosigned);
        }
        if self.quorum.is_none_or(|quorum| has_cosigned[quorum]) {
            Ok(found)
        } else {
            Err(VerifyError::NoQuorum(found.len()))
        }
    }
}

#[derive(Default)]
struct Parser<'a> {
    policy: Policy,
    /// For each name, its index in the policy's members, and whether a group already includes it.
    names: HashMap<&'a str, (usize, bool)>,
    has_quorum: bool,
}

impl<'a> Parser<'a> {
    fn line(&mut self, words: &[&'a str]) -> Result<(), &'static str> {
        let bad_key = |_| "has a key that is mistyped or of an unknown type, or a log's where a witness's belongs or the reverse";
        if self.policy.logs.len() + self.policy.members.len() == MAX_DEFINITIONS {
            return Err("is one too many; a policy defines at most 1,024 logs, witnesses and groups");
        }
        match *words {
            ["log", key] | ["log", key, _] => {
                let key: VerifierKey = key.parse().map_err(bad_key)?;
                if self.policy.logs.iter().any(|log| log.bytes() == key.bytes()) {
                    return Err("repeats a log's key");
                }
                self.policy.logs.push(key);
                Ok(())
            }
            ["witness", name, key] | ["witness", name, key, _] => {
                let key: WitnessKey = key.parse().map_err(bad_key)?;
                let has_key = |member: &Member| matches!(member, Member::Witness(known) if known.bytes() == key.bytes());
                if self.policy.members.iter().any(has_key) {
                    return Err("repeats a witness's key");
                }
                self.define(name, Member::Witness(key.into()))
            }
            ["group", name, threshold, ref members @ ..] => {
                let of = members.iter().map(|member| self.enlist(member)).collect::<Result<Vec<_>, _>>()?;
                let needed = match threshold {
                    "all" => Some(of.len()),
                    "any" => Some(1),
                    number => number.parse().ok(),
                };
                let needed = needed.filter(|needed| (1..=of.len()).contains(needed));
                self.define(
                    name,
                    Member::Group {
                        needed: needed
                            .ok_or("needs `all`, `any`, or a number from 1 to that of its members")?,
                        of,
                    },
                )
            }
            ["quorum", _] if std::mem::replace(&mut self.has_quorum, true) => Err("is a second quorum"),
            ["quorum", "none"] => Ok(()),
            ["quorum", name] => {
                self.named(name).map(|&mut (place, _)| place).map(|place| self.policy.quorum = Some(place))
            }
            _ => Err("is not `log VKEY`, `witness NAME VKEY`, `group NAME N MEMBER...` or `quorum NAME`"),
        }
    }

    fn define(&mut self, name: &'a str, member: Member) -> Result<(), &'static str> {
        if name == "none" || self.names.insert(name, (self.policy.members.len(), false)).is_some() {
            return Err("defines a name that is taken");
        }
        self.policy.members.push(member);
        Ok(())
    }

    fn named(&mut self, name: &str) -> Result<&mut (usize, bool), &'static str> {
        self.names.get_mut(name).ok_or("uses a name that no line before it defines")
    }

    fn enlist(&mut self, name: &str) -> Result<usize, &'static str> {
        let (place, is_enlisted) = self.named(name)?;
        if std::mem::replace(is_enlisted, true) {
            Err("counts a member that is in a group already")
        } else {
            Ok(*place)
        }
    }
}

impl FromStr for Policy {
    type Err = VerifyError;

    /// Parses a policy. It fails if a line is invalid, or if there is no `quorum` line.
    fn from_str(text: &str) -> Result<Self, VerifyError> {
        let mut parser = Parser::default();
        let mut number = 0;
        for line in text.trim_start_matches('\u{feff}').lines() {
            number += 1;
            let words: Vec<_> = line.split([' ', '\t']).filter(|word| !word.is_empty()).collect();
            if words.first().is_some_and(|first| !first.starts_with('#')) {
                parser.line(&words).map_err(|why| VerifyError::BadPolicy(number, why))?;
            }
        }
        let unfinished = VerifyError::BadPolicy(number.max(1), "ends it, and it has no `quorum` line");
        if parser.has_quorum { Ok(parser.policy) } else { Err(unfinished) }
    }
}
