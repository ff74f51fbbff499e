//! The spellings that are read and written at fixed offsets, against jiff.

mod common;

use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use proptest::prelude::*;
use weir_event::Time;
use weir_event::time::{self, TimeReader};

fn read(text: &str) -> Option<Time> {
    TimeReader::new(time::zone("+02:00").unwrap()).read_text(text, Time::default())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, ..common::seeded() })]

    #[test]
    fn iso_times_are_read_as_jiff_reads_them(
        text in r"(19[67]|20[02]|210)[0-9]-(0[0-9]|1[0-3])-([0-2][0-9]|3[0-2])[T ]([01][0-9]|2[0-4]):([0-5][0-9]|60|0:|/0):([0-5][0-9]|6[01])([.,][0-9]{1,9})?(|Z|[+-]([01][0-9]|2[0-5]):[0-5][0-9])",
    ) {
        let expected = Pieces::parse(&text).ok().and_then(|pieces| {
            let offset = pieces.to_numeric_offset().unwrap_or(Offset::constant(2));
            time::from_timestamp(offset.to_timestamp(pieces.date().to_datetime(pieces.time()?)).ok()?)
        });
        prop_assert_eq!(read(&text), expected, "{}", text);
    }

    #[test]
    fn access_log_times_are_read_as_jiff_reads_them(
        text in r"([0-2][0-9]|3[0-2])/(Jan|Feb|Sep|Dec|dec|Dex)/(19[67]|20[02]|210)[0-9]:([01][0-9]|2[0-4]):([0-5][0-9]|60):[0-5][0-9] [+-]([01][0-9]|2[0-5])[0-5][0-9]",
    ) {
        let parsed = BrokenDownTime::parse("%d/%b/%Y:%H:%M:%S %z", &text);
        let expected = parsed.and_then(|parsed| parsed.to_timestamp()).ok().and_then(time::from_timestamp);
        prop_assert_eq!(read(&text), expected, "{}", text);
    }

    #[test]
    fn times_are_written_as_jiff_writes_them(seconds: u32, nanos in 0..1_000_000_000u32, zeros in 0..10u32) {
        let time = Time::new(seconds.into(), nanos - nanos % 10u32.pow(zeros)).unwrap();
        let mut text = Vec::new();
        time::write(time, &mut text);
        prop_assert_eq!(String::from_utf8(text).unwrap(), time::timestamp(time).to_string());
    }
}
