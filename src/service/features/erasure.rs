//! Erasing payloads, and legal holds.

use crate::{
    api::{
        call::Answers,
        erasure::{ChangeHold, CountHeld, Erase, FinishErasures, ListHolds, PreviewErasure},
    },
    erasure::{Erased, Hold, Preview, Selection},
    error::Result,
    log::Receipt,
    service::backend::Backend,
};

/// A handle for erasing payloads and managing legal holds in a [`Service`](crate::Service)'s log. A server requires an
/// admin token, except for listing holds and counting held nodes.
#[derive(Clone, Copy)]
pub struct Erasures<'a>(pub(in crate::service) &'a Backend);

impl Erasures<'_> {
    /// Reports which nodes [`Self::erase`] would affect now, without erasing or showing any payload. It fails as
    /// [`erasure::preview`](crate::erasure::preview) does.
    pub fn preview(&self, what: &Selection) -> Result<Preview> {
        self.0.one(&PreviewErasure { what: what.clone() })
    }

    /// Records who erases these payloads and why, and removes them for good. It fails as
    /// [`erasure::erase`](crate::erasure::erase) does.
    pub fn erase(&self, what: &Selection, reason: &str, by: Option<&str>) -> Result<Erased> {
        self.0.one(&Erase { what: what.clone(), reason: reason.into(), by: by.map(Into::into) })
    }

    /// Finishes earlier erasures, by removing the copies of payloads that they left behind. It fails if some copy still
    /// cannot be removed.
    pub fn finish(&self) -> Result<Erased> {
        self.0.one(&FinishErasures {})
    }

    /// Puts a run under a legal hold. It fails if the run does not exist or is held, or if the reason is empty.
    pub fn hold(&self, run: &str, reason: &str, by: Option<&str>) -> Result<Receipt> {
        self.0.one(&ChangeHold {
            run: run.into(),
            release: false,
            reason: reason.into(),
            by: by.map(Into::into),
        })
    }

    /// Ends a run's legal hold. It fails if the run is not held.
    pub fn release(&self, run: &str, reason: &str, by: Option<&str>) -> Result<Receipt> {
        self.0.one(&ChangeHold {
            run: run.into(),
            release: true,
            reason: reason.into(),
            by: by.map(Into::into),
        })
    }

    /// Returns how many nodes a hold on a run covers: the run's own, their causes, and all that ran within them. It
    /// fails if the run does not exist.
    pub fn count_held(&self, run: &str) -> Result<u64> {
        Ok(self.0.one(&CountHeld { run: run.into() })?.nodes)
    }

    /// Returns the holds in force, oldest first. It fails if their records cannot be read.
    pub fn holds(&self) -> Result<Vec<Hold>> {
        self.0.all(&ListHolds {})
    }
}
