//! Numbers in few characters.

/// Three digits at most, with the unit that they need.
fn scaled(mut value: f64, step: f64, units: [&str; 6]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = usize::from(unit > 0 && value < 9.95);
    format!("{value:.decimals$}{}", units[unit])
}

pub fn count(value: f64) -> String {
    match value {
        _ if value > 0.0 && value < 0.95 => format!("{:.1}", value.max(0.1)),
        9_950.0..99_950.0 => format!("{:.1}k", value / 1000.0),
        _ => scaled(value, 1000.0, ["", "k", "M", "G", "T", "P"]),
    }
}

pub fn size(bytes: f64) -> String {
    scaled(bytes, 1024.0, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

pub fn percent(share: f64) -> String {
    let decimals = usize::from(share < 0.0995);
    format!("{:.decimals$}%", share * 100.0)
}

pub fn span(seconds: f64) -> String {
    match seconds as u64 {
        0 => "<1s".into(),
        whole @ 1..120 => format!("{whole}s"),
        whole @ 120..7200 => format!("{}m", whole / 60),
        whole @ 7200..172_800 => format!("{}h", whole / 3600),
        whole => format!("{}d", whole / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_widens_a_number() {
        let counts = [0.0, 0.01, 0.96, 999.4, 999.5, 9_960.0, 99_960.0, 999_600.0, 2.5e9];
        let shown = ["0", "0.1", "1", "999", "1.0k", "10.0k", "100k", "1.0M", "2.5G"];
        assert_eq!(counts.map(count), shown);
        assert_eq!([999.0, 1000.0, 268_435_456.0].map(size), ["999B", "1.0KiB", "256MiB"]);
        assert_eq!([0.2, 119.9, 120.0, 7200.0, 2e5].map(span), ["<1s", "119s", "2m", "2h", "2d"]);
    }
}
