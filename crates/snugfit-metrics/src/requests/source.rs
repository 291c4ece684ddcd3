//! Where a prompt's tokens came from.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// How a prompt token got into the cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TokenSource {
    /// Computed here.
    LocalCompute,
    /// Found in this engine's prefix cache.
    LocalCacheHit,
    /// Sent by another engine.
    ExternalKvTransfer,
}

impl TokenSource {
    /// Every source.
    pub const ALL: [Self; 3] = [Self::LocalCompute, Self::LocalCacheHit, Self::ExternalKvTransfer];

    /// The value of the `source` label, as vLLM spells it.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::LocalCompute => "local_compute",
            Self::LocalCacheHit => "local_cache_hit",
            Self::ExternalKvTransfer => "external_kv_transfer",
        }
    }
}

impl fmt::Display for TokenSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for TokenSource {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let source = Self::ALL.into_iter().find(|source| source.as_str() == name);
        source.ok_or_else(|| Error::UnknownTokenSource { name: name.to_owned() })
    }
}

/// Prompt tokens by source.
///
/// When cache blocks are invalidated, an engine takes tokens back, and a source can dip below
/// zero. The balance is kept, so later additions make up for it, but it reads as zero: a
/// Prometheus counter cannot go down.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct PromptTokens([i64; TokenSource::ALL.len()]);

impl PromptTokens {
    /// Adds tokens to a source, or takes them back if `tokens` is negative.
    pub const fn add(&mut self, source: TokenSource, tokens: i64) {
        self.0[source as usize] = self.0[source as usize].saturating_add(tokens);
    }

    /// The tokens from `source`, never negative.
    pub fn get(self, source: TokenSource) -> u64 {
        u64::try_from(self.0[source as usize]).unwrap_or(0)
    }

    /// The tokens that did not have to be computed.
    pub fn cached(self) -> u64 {
        self.get(TokenSource::LocalCacheHit) + self.get(TokenSource::ExternalKvTransfer)
    }

    /// The tokens from all sources.
    pub fn total(self) -> u64 {
        self.cached().saturating_add(self.get(TokenSource::LocalCompute))
    }
}
