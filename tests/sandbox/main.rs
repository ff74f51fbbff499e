//! Modules in the sandbox: the built-in filters, and guests that misbehave.
