//! Counts, durations and costs, for people to read.

/// Formats a number with thousands separators, as in `12,345`.
pub(crate) fn number(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

/// Formats a count with its noun, in the plural if need be, as in `12,345 steps`.
pub(crate) fn many(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// Formats a number of seconds in the unit that suits it, as in `13.6 min`.
pub(crate) fn duration(seconds: f64) -> String {
    match seconds {
        ..0.001 => format!("{:.0} µs", seconds * 1e6),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        ..172_800.0 => format!("{:.1} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

/// Formats a cost with two decimals, or with more if it is small.
pub(crate) fn cost(amount: f64) -> String {
    let decimals = match amount {
        0.0 | 1.0.. => 2,
        0.001.. => 4,
        _ => 6,
    };
    format!("{amount:.decimals$}")
}
