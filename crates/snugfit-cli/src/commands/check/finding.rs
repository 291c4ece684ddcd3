//! One list for what the lint finds and what only costs or traffic can show.

use std::fmt;

use serde::Serialize;
use snugfit::bucketing::lint::{self, Severity};

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(super) enum Finding {
    Lint(lint::Finding),
    Other { severity: Severity, line: Option<u32>, message: String, kind: &'static str },
}

impl Finding {
    pub(super) fn fault(kind: &'static str, message: String) -> Self {
        Self::Other { severity: Severity::Fault, line: None, message, kind }
    }

    pub(super) fn advice(kind: &'static str, line: Option<u32>, message: String) -> Self {
        let message = line.map_or_else(String::new, |line| format!("line {line}: ")) + &message;
        Self::Other { severity: Severity::Advice, line, message, kind }
    }

    pub(super) fn severity(&self) -> Severity {
        match self {
            Self::Lint(finding) => finding.severity(),
            Self::Other { severity, .. } => *severity,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lint(finding) => finding.fmt(f),
            Self::Other { message, .. } => f.write_str(message),
        }
    }
}
