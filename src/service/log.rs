//! The handles through which a Rust program opens a log.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
};

use crate::log::{Env, Location};

#[derive(Clone)]
pub struct Log(Location);

impl Log {
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self(Location::at(dir))
    }
    pub fn nearest(start: &Path) -> Self {
        Self(Location::nearest(start))
    }
    pub fn with_key_dir(self, key_dir: impl Into<PathBuf>) -> Self {
        Self(self.0.with_key_dir(key_dir))
    }
    pub fn with_env(self, env: Env) -> Self {
        Self(self.0.with_env(env))
    }
    pub fn without_compaction(self) -> Self {
        Self(self.0.without_compaction())
    }
}

impl Deref for Log {
    type Target = Location;
    fn deref(&self) -> &Location {
        &self.0
    }
}
