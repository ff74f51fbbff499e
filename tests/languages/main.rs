//! The SDKs, and the commands that create, build and test modules.
