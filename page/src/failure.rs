//! Why a check did not pass.

use std::fmt::Display;

use stepseal::{cold_evidence::ColdError, html::ReportOutcome, verify::VerifyError};

/// The exit status of the command when a check fails, or a fork is proven.
pub const REFUTED: u32 = 1;
/// The exit status of the command when a check cannot be made.
pub const INCONCLUSIVE: u32 = 2;

#[derive(Clone)]
pub struct Failure {
    pub status: u32,
    pub message: String,
}

impl Failure {
    pub fn inconclusive(why: &dyn Display) -> Self {
        Self { status: INCONCLUSIVE, message: why.to_string() }
    }

    /// Converts an error in the cold file with this name. Damage names its file already.
    pub fn of_cold(error: ColdError, name: &str) -> Self {
        match error {
            ColdError::Verify(error) => Self::from(error).about(name),
            damage => Self { status: REFUTED, message: damage.to_string() },
        }
    }

    pub fn about(self, subject: &str) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    pub fn outcome(&self) -> ReportOutcome<'_> {
        if self.status == REFUTED {
            ReportOutcome::Failed(&self.message)
        } else {
            ReportOutcome::Inconclusive(&self.message)
        }
    }
}

impl From<VerifyError> for Failure {
    fn from(error: VerifyError) -> Self {
        Self {
            status: if error.is_inconclusive() { INCONCLUSIVE } else { REFUTED },
            message: error.to_string(),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::inconclusive(&error)
    }
}
