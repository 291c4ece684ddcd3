//! EasyDeL's switches, for an engine that takes its place. See also [`Naming`](crate::Naming).

/// The variable that turns recording off.
pub const RECORDS_METRICS: &str = "EASYDEL_RECORDS_METRICS";

/// Whether EasyDeL would record metrics, given the value of [`RECORDS_METRICS`].
///
/// If not, record into [`ModelMetrics::default`](crate::ModelMetrics), which is exported nowhere.
pub fn records_metrics(value: Option<&str>) -> bool {
    value.is_none_or(|value| {
        ["true", "yes", "ok", "1", "easy"].iter().any(|word| value.eq_ignore_ascii_case(word))
    })
}

/// The port that EasyDeL would serve metrics on: the one configured, or the one after the API's.
///
/// `None` if that is not a port, which is how a setting of zero or less turns serving off.
pub fn metrics_port(api_port: u16, configured: Option<i32>) -> Option<u16> {
    let port = configured.unwrap_or(i32::from(api_port) + 1);
    u16::try_from(port).ok().filter(|&port| port > 0)
}
