//! The things that users do to a log.

use stepseal::log::Select;

use crate::dice::Dice;

/// What it takes of two writers, each in a process of its own, is which.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    Append {
        writer: usize,
        count: u64,
        bytes: usize,
    },
    /// Sends the last commit again, as a client does that got no answer.
    Retry(usize),
    Seal(usize),
    CloseSegment(usize),
    /// Which also merges indexes and compacts.
    Close(usize),
    /// Only recovers.
    Open(usize),
    SignPast(usize),
    Compact(Select),
    Archive {
        evict: bool,
    },
    /// Closes this many small segments, of two epochs each.
    Nights(u64),
    /// Compacts or archives a sealed log, and checks that no node and no proof has changed, whatever failed.
    Merge {
        archives: bool,
    },
    Rotate {
        loses_key: bool,
    },
    Backup,
    Restore,
    /// Damages the newest copy, or leaves it merely stale, and repairs it from the log.
    RepairCopy {
        damages: bool,
    },
    /// Makes the replica, or brings it up to date.
    Pull {
        compacts: bool,
    },
    /// Takes one, and proves a run by it.
    Snapshot(usize),
    /// Erases one of the steps, if it is there.
    Erase(u64),
    /// Writes a new version of the one page.
    Page(usize),
    /// Puts the run `r1` under a hold, or releases it.
    Hold(usize),
    /// Adopts from another log, which has grown by a node.
    Adopt(usize),
    /// Copies the log's folder as `cp -r` does.
    CopyFolder,
    /// Tries, in the newest copy, something that only the primary may do.
    Meddle {
        deed: Deed,
        has_own_keys: bool,
    },
    /// Promotes the newest copy or the replica, perhaps after bringing it up to date.
    Promote {
        replica: bool,
        catches_up: bool,
    },
    /// Overwrites the primary's `log.json`, and repairs it.
    DamageSettings,
    Migrate,
    Kill(usize),
    PowerCut,
}

#[derive(Clone, Copy, Debug)]
pub enum Deed {
    Append,
    Prune,
    Archive,
    Rotate,
    ProveRun,
    FinishErasures,
    Compact,
}

impl Deed {
    const ALL: [Self; 7] = [
        Self::Append,
        Self::Prune,
        Self::Archive,
        Self::Rotate,
        Self::ProveRun,
        Self::FinishErasures,
        Self::Compact,
    ];
}

impl Action {
    pub fn random(dice: &mut Dice) -> Self {
        let (writer, coin) = (usize::from(dice.one_in(3)), dice.one_in(2));
        match dice.below(80) {
            0 => Self::Append { writer, count: 3, bytes: 9000 },
            1..14 => {
                Self::Append { writer, count: 1 + dice.below(4) as u64, bytes: dice.pick(&[1, 40, 300]) }
            }
            14..16 => Self::Retry(writer),
            16..20 => Self::Seal(writer),
            20..22 => Self::CloseSegment(writer),
            22..25 => Self::Close(writer),
            25..27 => Self::Open(writer),
            27 => Self::SignPast(writer),
            28..30 => Self::Compact(if coin { Select::All } else { Select::Closed }),
            30..33 => Self::Archive { evict: coin },
            33 => Self::Rotate { loses_key: coin },
            34..36 => Self::Backup,
            36 => Self::Restore,
            37 => Self::RepairCopy { damages: coin },
            38 => Self::Kill(writer),
            39..44 => Self::Pull { compacts: dice.one_in(4) },
            44..47 => Self::Snapshot(writer),
            47..51 => Self::Erase(dice.below(8) as u64),
            51..53 => Self::Page(writer),
            53..55 => Self::Hold(writer),
            55..57 => Self::Adopt(writer),
            57..60 => Self::CopyFolder,
            60..65 => Self::Meddle { deed: dice.pick(&Deed::ALL), has_own_keys: coin },
            65..69 => Self::Promote { replica: dice.one_in(3), catches_up: coin },
            69 => Self::DamageSettings,
            70 => Self::Migrate,
            71..74 => Self::Nights(1 + dice.below(5) as u64),
            74..79 => Self::Merge { archives: coin },
            _ => Self::PowerCut,
        }
    }
}
