//! Keys and values that are committed with the events that changed them.
//!
//! They survive traps, new versions and restarts, which the module's own memory does not. When a
//! module returns an error, the changes that it made for that event, delivery or poll are undone.

use crate::Result;
use crate::bindings::weir::plugin::state as host;
use std::cell::{Cell, RefCell};

/// A key, and the value that it had.
type Earlier = (Vec<u8>, Option<Vec<u8>>);

thread_local! {
    /// The earlier value of each key that the current event has changed, oldest first.
    static UNDO: RefCell<Vec<Earlier>> = const { RefCell::new(Vec::new()) };
    static CHANGED: Cell<bool> = const { Cell::new(false) };
}

/// A key's value.
pub fn get(key: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    host::get(key.as_ref())
}

/// Sets a key. It fails if the state would be larger than the sandbox's `max-state`.
pub fn set(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
    remember(key.as_ref());
    Ok(host::set(key.as_ref(), value.as_ref())?)
}

/// Removes a key.
pub fn delete(key: impl AsRef<[u8]>) {
    remember(key.as_ref());
    host::delete(key.as_ref());
}

/// The keys from `start` on, with their values, in byte order.
pub fn scan(start: impl AsRef<[u8]>) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    let mut start = start.as_ref().to_vec();
    let mut limit = 4;
    let pages = std::iter::from_fn(move || {
        let page = host::scan(&start, limit);
        start = [&page.last()?.0[..], &[0]].concat();
        limit = (limit * 4).min(1024);
        Some(page)
    });
    pages.flatten()
}

fn remember(key: &[u8]) {
    CHANGED.set(true);
    UNDO.with_borrow_mut(|undo| undo.push((key.to_vec(), host::get(key))));
}

#[inline]
pub(crate) fn end_event(keep: bool) {
    if !CHANGED.replace(false) {
        return;
    }
    UNDO.with_borrow_mut(|undo| {
        for (key, earlier) in undo.drain(..).rev().filter(|_| !keep) {
            match earlier {
                Some(value) => host::set(&key, &value).expect("it fitted before"),
                None => host::delete(&key),
            }
        }
    });
}
