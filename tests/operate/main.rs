//! Operating a node: reloads, metrics, the live views, the packages and the manual.
