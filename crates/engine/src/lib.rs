//! Decides what a deployment does next, without I/O or a clock.
