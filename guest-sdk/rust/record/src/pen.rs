//! Appending many small pieces to a vector.

/// Appends to a vector, whose length it sets when it is dropped.
///
/// A vector's own methods load its length again after every store, and call `memcpy` for a length
/// that is not a constant, which in a module is a call to the host. A pen stays in registers, as
/// long as it is lent only to functions that are inlined, and it copies in fixed sizes.
pub struct Pen<'a> {
    out: &'a mut Vec<u8>,
    /// Within the vector's allocation, and all that comes before it is initialised.
    at: *mut u8,
    /// The end of that allocation.
    end: *mut u8,
}

impl<'a> Pen<'a> {
    #[inline(always)]
    pub fn new(out: &'a mut Vec<u8>) -> Pen<'a> {
        let (at, end) = spare(out);
        Pen { out, at, end }
    }

    /// Lends out the vector, with all that has been written.
    #[inline(always)]
    pub fn aside<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        self.settle();
        // Its drop finds the vector again, even if `write` moves it and panics.
        let lent = Lent(self);
        write(lent.0.out)
    }

    /// Writes the bytes.
    #[inline(always)]
    pub fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        self.put_start(&bytes, N);
    }

    /// Writes the first `len` bytes of the chunk, with no branch on `len`.
    #[inline(always)]
    pub fn put_start<const N: usize>(&mut self, chunk: &[u8; N], len: usize) {
        self.put_between([], chunk, len, []);
    }

    /// As [`Pen::put_start`], with bytes before and after.
    #[inline(always)]
    pub fn put_between<const A: usize, const N: usize, const B: usize>(
        &mut self,
        before: [u8; A],
        chunk: &[u8; N],
        len: usize,
        after: [u8; B],
    ) {
        self.reserve(A + N + B);
        let len = len.min(N);
        // SAFETY: there is room for all three, and they leave no gap, as `len` is at most `N`.
        unsafe {
            self.at.cast::<[u8; A]>().write(before);
            self.at.add(A).cast::<[u8; N]>().write(*chunk);
            self.at.add(A + len).cast::<[u8; B]>().write(after);
            self.at = self.at.add(A + len + B);
        }
    }

    /// Writes bytes that are usually few.
    #[inline(always)]
    pub fn append(&mut self, bytes: &[u8]) {
        let len = bytes.len();
        self.reserve(len);
        let (from, to) = (bytes.as_ptr(), self.at);
        // SAFETY: there is room for `len` bytes, and each arm copies exactly those: two pieces,
        // which may overlap, cover any length from one piece's to twice that.
        unsafe {
            match len {
                0 => {}
                1..4 => {
                    copy_ends::<1>(from, to, len);
                    to.add(len / 2).write(from.add(len / 2).read());
                }
                4..8 => copy_ends::<4>(from, to, len),
                8..16 => copy_ends::<8>(from, to, len),
                16..32 => copy_ends::<16>(from, to, len),
                32..=64 => copy_ends::<32>(from, to, len),
                65..=128 => copy_ends::<64>(from, to, len),
                _ => to.copy_from_nonoverlapping(from, len),
            }
            self.at = to.add(len);
        }
    }

    #[inline(always)]
    fn reserve(&mut self, len: usize) {
        #[cold]
        #[inline(never)]
        fn grow(out: &mut Vec<u8>, len: usize) {
            out.reserve(len);
        }
        if self.end.addr() - self.at.addr() < len {
            self.aside(|out| grow(out, len));
        }
    }

    #[inline(always)]
    fn settle(&mut self) {
        // SAFETY: by the invariant of `at`.
        unsafe { self.out.set_len(self.at.addr() - self.out.as_ptr().addr()) }
    }
}

impl Drop for Pen<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.settle();
    }
}

struct Lent<'p, 'a>(&'p mut Pen<'a>);

impl Drop for Lent<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        (self.0.at, self.0.end) = spare(self.0.out);
    }
}

#[inline(always)]
fn spare(out: &mut Vec<u8>) -> (*mut u8, *mut u8) {
    let start = out.as_mut_ptr();
    // SAFETY: both offsets are within the allocation.
    unsafe { (start.add(out.len()), start.add(out.capacity())) }
}

/// Copies the first and the last `N` of `len` bytes.
///
/// # Safety
/// `len` is at least `N`, and both places hold so many bytes.
#[inline(always)]
unsafe fn copy_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: both pieces lie within `len`.
    unsafe {
        to.cast::<[u8; N]>().write(from.cast::<[u8; N]>().read());
        to.add(len - N).cast::<[u8; N]>().write(from.add(len - N).cast::<[u8; N]>().read());
    }
}
