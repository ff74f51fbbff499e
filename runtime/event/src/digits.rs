//! Decimal digits, eight at a time in a word whose lowest byte comes first. A number's length is
//! hard to foresee, so nothing here branches on it.

pub const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
pub static POWERS: [u64; 16] = {
    let (mut powers, mut index) = ([1; 16], 1);
    while index < 16 {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

/// The value of the digits that the bytes start with, and how many they are.
#[inline(always)]
pub fn read(bytes: [u8; 8]) -> (u64, usize) {
    let values = u64::from_le_bytes(bytes) ^ ZEROS;
    // A carry comes only out of a byte that is no digit, so it cannot hide the first of those.
    let others = (values.wrapping_add(0x7676_7676_7676_7676) | values) & 0x8080_8080_8080_8080;
    let count = others.trailing_zeros() / 8;
    let ones = values.unbounded_shl(64 - 8 * count);
    let twos = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    ((fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff, count as usize)
}

/// The values of the eight digits of a number below 10^8. [`ZEROS`] makes text of them.
#[inline(always)]
pub fn spread(number: u32) -> u64 {
    let fours = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    // These multiply and shift to divide by 100 and by 10, which is exact for parts so small.
    let high = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = high | (fours - high * 100) << 16;
    let high = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    high | (twos - high * 10) << 8
}

/// The text of a number below 10^8, and its length.
#[inline(always)]
pub fn write(number: u32) -> ([u8; 8], usize) {
    let digits = spread(number);
    let leading = (digits | 1 << 56).trailing_zeros() / 8;
    (((digits | ZEROS) >> (8 * leading)).to_le_bytes(), 8 - leading as usize)
}
