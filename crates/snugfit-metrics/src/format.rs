//! The two text formats that Prometheus reads.

use prometheus_client::encoding::{prometheus_text, text};

use crate::{Error, Registry};

const OPEN_METRICS: &str = "application/openmetrics-text";

/// How a metrics page is written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// The classic text format, which every scraper and `promtool` read.
    #[default]
    Text,
    /// OpenMetrics 1.0.
    OpenMetrics,
}

impl Format {
    /// The format that an HTTP `Accept` header prefers.
    ///
    /// OpenMetrics has to be asked for by name; anything else gets the classic format.
    ///
    /// ```
    /// use snugfit_metrics::Format;
    ///
    /// assert_eq!(Format::negotiate("application/openmetrics-text, */*;q=0.1"), Format::OpenMetrics);
    /// assert_eq!(Format::negotiate("*/*"), Format::Text);
    /// ```
    pub fn negotiate(accept: &str) -> Self {
        let open_metrics = quality(accept, OPEN_METRICS).unwrap_or(0.0);
        let text = ["text/plain", "text/*", "*/*"].iter().find_map(|name| quality(accept, name));
        if open_metrics > 0.0 && open_metrics >= text.unwrap_or(0.0) {
            Self::OpenMetrics
        } else {
            Self::Text
        }
    }

    /// The `Content-Type` to serve this format with.
    pub const fn content_type(self) -> &'static str {
        match self {
            Self::Text => prometheus_text::CONTENT_TYPE,
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }

    /// Writes every metric of `registry` as one page.
    ///
    /// # Errors
    ///
    /// [`Error::Encode`] if a collector of the caller's fails. This crate's never do.
    pub fn encode(self, registry: &Registry) -> Result<String, Error> {
        let mut page = String::new();
        match self {
            Self::Text => prometheus_text::encode(&mut page, registry),
            Self::OpenMetrics => text::encode(&mut page, registry),
        }
        .map_err(|_| Error::Encode)?;
        Ok(page)
    }
}

/// The highest weight that `accept` gives to `media_type`, in any version.
fn quality(accept: &str, media_type: &str) -> Option<f32> {
    let weights = accept.split(',').filter_map(|range| {
        let mut parts = range.split(';').map(str::trim);
        parts.next().filter(|name| name.eq_ignore_ascii_case(media_type))?;
        let weight = parts.find_map(|part| part.strip_prefix(['q', 'Q'])?.strip_prefix('='));
        weight.map_or(Some(1.0), |weight| weight.parse().ok())
    });
    weights.reduce(f32::max)
}
