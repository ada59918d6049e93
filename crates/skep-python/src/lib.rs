//! The native half of the `skepdb` package.
