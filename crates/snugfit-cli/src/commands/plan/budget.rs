//! The flags that limit the size of a plan.

use std::time::Duration;

use anyhow::{Context, bail};
use jiff::SignedDuration;
use snugfit::planner::Budget;

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Budget (at most one; default: the knee of the curve)")]
pub(super) struct BudgetArgs {
    /// At most this many buckets
    #[arg(long, value_name = "N")]
    max_buckets: Option<usize>,

    /// At most this long to warm up, such as 900, 900s or 15m
    #[arg(long, alias = "max-warmup", value_name = "TIME", value_parser = time)]
    max_warm_up: Option<Duration>,

    /// At most this much device memory for graphs, such as 512MiB or 8GiB
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    max_graph_memory: Option<u64>,

    /// The fewest buckets with at most this overhead
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_overhead: Option<f64>,
}

impl BudgetArgs {
    pub(super) fn given(&self) -> Option<Budget> {
        (self.max_buckets.map(Budget::Buckets))
            .or(self.max_warm_up.map(Budget::WarmUp))
            .or(self.max_graph_memory.map(Budget::GraphMemory))
            .or(self.max_overhead.map(Budget::Overhead))
    }
}

/// How a plan's size was chosen.
pub(super) fn describe(budget: Budget) -> String {
    match budget {
        Budget::Knee => format!(
            "none given, so {budget}: twice the buckets would save about 2 points of overhead"
        ),
        Budget::Overhead(_) => {
            format!("the fewest buckets with {budget} on what they are fitted to")
        }
        _ => format!("at most {budget}"),
    }
}

fn time(text: &str) -> anyhow::Result<Duration> {
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text.parse::<SignedDuration>().ok().and_then(|time| time.try_into().ok()),
    };
    time.context("expected a time such as 900, 900s, 15m or 1.5h")
}

fn bytes(text: &str) -> anyhow::Result<u64> {
    const EXPECTED: &str = "expected a size with its unit, such as 512MiB, 8GiB or 1.5GB";
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let unit = match unit.to_ascii_lowercase().trim_end_matches('b') {
        "k" => 1e3,
        "m" => 1e6,
        "g" => 1e9,
        "ki" => f64::from(1 << 10),
        "mi" => f64::from(1 << 20),
        "gi" => f64::from(1 << 30),
        _ => bail!(EXPECTED),
    };
    let number = number.trim().parse().ok().filter(|number: &f64| *number >= 0.0);
    Ok((number.context(EXPECTED)? * unit) as u64)
}

fn percent(text: &str) -> anyhow::Result<f64> {
    text.trim_end_matches('%').trim().parse().context("expected a percentage such as 5 or 2.5%")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_as_people_type_them() {
        for text in ["900", "900s", "900 s", "15m", "15min", "0.25h"] {
            assert_eq!(time(text).unwrap(), Duration::from_secs(900), "{text}");
        }
        for text in ["512MiB", "512 mib", "512Mi", "0.5GiB"] {
            assert_eq!(bytes(text).unwrap(), 512 << 20, "{text}");
        }
        assert_eq!(bytes("1.5GB").unwrap(), 1_500_000_000);
        assert_eq!(percent("2.5%").unwrap(), 2.5);
    }

    #[test]
    fn amounts_without_a_meaning_are_refused() {
        assert!(["-1", "-1s", "inf", "soon", ""].iter().all(|text| time(text).is_err()));
        assert!(["8", "-1GiB", "GiB", "nanGiB", ""].iter().all(|text| bytes(text).is_err()));
    }
}
